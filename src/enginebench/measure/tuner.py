"""Runs one variant's search. A trial that is stored is not run again."""

from enginebench.analyse.checks import run_checks
from enginebench.analyse.gather import gather
from enginebench.analyse.halving import Score, Search, tries_each
from enginebench.analyse.metrics import METRICS
from enginebench.disk import now
from enginebench.errors import EnginebenchError, FailureKind, StepError
from enginebench.measure.run import ServerRun
from enginebench.plan.manifest import manifest_of_run
from enginebench.plan.state import State
from enginebench.plan.tuning import Tuning
from enginebench.prepare.provide import provide
from enginebench.progress import Progress
from enginebench.results.folder import with_runs
from enginebench.results.searches import Outcome, Searches, Trial
from enginebench.results.store import Measurement
from enginebench.runtimes.diagnosis import shows_memory_taken_by_others, shows_no_memory
from enginebench.study.sweeps import Choice, choice_text

_MOST_LISTED = 200


class Tuner:
    def __init__(self, tuning: Tuning, progress: Progress, *, anew: bool) -> None:
        self._tuning, self._name, self._progress = tuning, tuning.name, progress
        self._since, self._searches = now() if anew else "", Searches(tuning.execution.folder)
        self._trials: list[Trial] = []
        self._budget = tuning.most_trials

    def search(self) -> Outcome:
        tuning = self._tuning
        assert tuning.key and tuning.base_key
        (choices, dropped), earlier = tuning.sorted_out, self._searches.found()
        search = Search(choices, self._budget, tuning.execution.study.protocol.seed, self._attempt)
        if (pick := search.pick(self._promising(earlier))) is None:
            first = next((trial.error for trial in self._trials), "") or dropped[0].reason
            raise StepError(f"No setting of {self._name} could run. The first: {first}")
        pick_key, finished = self._state(pick).keys[self._name], now()
        outcome = Outcome(
            key=tuning.key,
            finished=finished,
            base_key=tuning.base_key,
            settings=pick,
            pick_key=pick_key,
            picked=next((one.picked for one in earlier if one.pick_key == pick_key), finished),
            method="halving" if tries_each(self._budget, len(choices)) else "optuna",
            budget=self._budget,
            combinations=tuning.space.size,
            trials=self._trials,
            dropped=dropped[:_MOST_LISTED],
            dropped_count=len(dropped),
        )
        self._searches.add(outcome)
        self._progress.line(f"  picked {choice_text(pick)}")
        return outcome

    def _promising(self, earlier: list[Outcome]) -> list[Choice]:
        """What searches of another space tried, the best first. A new key was at its default."""
        tuning, sign = self._tuning, self._sign
        usual = (
            tuning.untuned.variant.settings.model_dump(mode="json") | tuning.space.untuned_choice
        )
        trials = [t for one in earlier if one.base_key == tuning.base_key for t in one.trials]
        trials = sorted((t for t in trials if t.value), key=lambda t: -sign * (t.value or 0))
        return [{k: t.settings.get(k, usual.get(k)) for k in tuning.space.values} for t in trials]

    @property
    def _sign(self) -> int:
        return 1 if METRICS[self._tuning.metric].higher_is_better else -1

    def _state(self, choice: Choice) -> State:
        return State(self._tuning.trial_of(choice).model_copy(update={"since": self._since}))

    def _attempt(self, choice: Choice, number: int) -> Score | None:
        trial = Trial(settings=choice, number=number)
        self._trials.append(trial)
        heading = f"  trial {len(self._trials)} of {self._budget}: {choice_text(choice)}"
        try:
            provide(self._state(choice).setups[self._name], self._progress)
        except EnginebenchError as error:
            trial.status, trial.error = "failed", self._tuning.execution.redactor()(str(error))
            self._progress.line(f"{heading}\n  Failed: {trial.error}")
            return None
        state = self._state(choice)
        coverage = state.coverage(self._name, number)
        if coverage.missing and not any(map(_can_never_fit, coverage.unusable)):
            self._progress.line(heading)
            cells = state.cells_by_key(state.cell_keys)
            ServerRun(state, self._name, number, cells, self._progress).measure(None)
            state.look_again()
        return self._judged(trial, state)

    def _judged(self, trial: Trial, state: State) -> Score | None:
        """Settings that are quick because they fail a check must not be picked."""
        coverage = state.coverage(self._name, trial.number)
        latest = [*coverage.unusable, *coverage.sources.values()][-1]
        trial.folder = str(latest.folder.relative_to(self._tuning.execution.folder))
        trial.seconds = latest.record.seconds
        if not latest.is_ok:
            trial.status = "infeasible" if _lacked_memory(latest) else "failed"
            trial.error = latest.record.error
            return None
        manifest = manifest_of_run(state, self._name, trial.number)
        evidence = gather(with_runs(state.execution.folder, manifest))
        (row,), (cell,) = evidence.rows, state.cells
        failed = [check for check in run_checks(evidence) if check.status == "fail"]
        if failed or (value := getattr(row, self._tuning.metric)) is None:
            faults = [f"the {c.name} check failed: {c.findings[0].message}" for c in failed]
            trial.status, trial.error = "failed", (faults or ["it gave no figure to judge."])[0]
            return None
        trial.value, trial.output_tokens_per_s = value, row.output_tokens_per_s
        trial.e2e_ms, targets = row.e2e_ms, None if cell.workload.search else cell.workload.slo
        shortfall_pct = targets.attainment_pct - (row.slo_attainment_pct or 0) if targets else 0
        trial.meets_targets = shortfall_pct <= 0 if targets else None
        return Score(self._sign * value, shortfall_pct)


def _said(attempt: Measurement) -> str:
    log = (attempt.folder / "server.log").read_text("utf-8", "replace")
    return f"{log}\n{attempt.record.error}"


def _lacked_memory(attempt: Measurement) -> bool:
    if attempt.damage or attempt.record.failure == FailureKind.NOT_AS_ASKED:
        return False
    return attempt.record.failure == FailureKind.OUT_OF_MEMORY or shows_no_memory(_said(attempt))


def _can_never_fit(attempt: Measurement) -> bool:
    """Return whether a later search should skip this trial instead of starting it again."""
    return _lacked_memory(attempt) and not shows_memory_taken_by_others(_said(attempt))
