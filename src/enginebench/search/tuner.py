"""Runs one variant's search. A trial that is stored is not run again, unless it failed."""

from dataclasses import replace
from pathlib import Path

from enginebench.analyse.checks import run_checks
from enginebench.analyse.metrics import METRICS
from enginebench.disk import digest, now, write_json
from enginebench.errors import EnginebenchError, FailureKind, StepError
from enginebench.prepare.provide import provide
from enginebench.progress import Progress
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.resolver import Resolver
from enginebench.results.searches import Searches, SearchResult, Trial
from enginebench.results.store import Coverage, Measurement
from enginebench.runtimes.diagnosis import shows_memory_taken_by_others, shows_no_memory
from enginebench.search.halving import Halving, Score, tries_each
from enginebench.search.trials import key_of
from enginebench.search.tuning import Tuning
from enginebench.study.sweeps import Choice, choice_text

_MOST_LISTED = 200


class Tuner:
    def __init__(self, tuning: Tuning, progress: Progress, *, anew: bool) -> None:
        self._tuning, self._name, self._progress = tuning, tuning.name, progress
        self._searches = Searches(tuning.execution.folder)
        self._earlier = self._searches.found()
        self._earlier_trials = [
            trial
            for outcome in self._earlier
            if outcome.base_key == tuning.base_key
            for trial in outcome.trials
        ]
        self._is_repair = bool(tuning.stored_file and not tuning.outcome)
        # A forced search that was interrupted goes on from its finished trials.
        since = tuning.forced_since or (now() if anew else "")
        self._runner = replace(tuning.trials, since=since)
        self._trials: list[Trial] = []
        self._failed_compiles: dict[Path, str] = {}
        self._last_started = ""
        self._budget = tuning.most_trials

    def search(self) -> SearchResult:
        tuning, (choices, dropped) = self._tuning, self._tuning.sorted_out
        if self._runner.since:
            write_json(tuning.forced_note, {"since": self._runner.since})
        search = Halving(choices, self._budget, self._runner.protocol.seed, self._attempt)
        if (pick := search.pick(self._promising())) is None:
            tuning.forced_note.unlink(missing_ok=True)
            first = next((trial.error for trial in self._trials), "") or dropped[0].reason
            raise StepError(f"No setting of {self._name} could run. The first: {first}")
        pick_key, finished = str(key_of(self._resolve(pick))), now()
        # The same trials give the same pick, so the runs made since the last trial still count.
        first_picked = self._last_started if self._is_repair else finished
        outcome = SearchResult(
            key=tuning.keys[0],
            finished=finished,
            base_key=tuning.base_key,
            settings=pick,
            pick_key=pick_key,
            picked=next((o.picked for o in self._earlier if o.pick_key == pick_key), first_picked),
            method="halving" if tries_each(self._budget, len(choices)) else "optuna",
            budget=self._budget,
            combinations=tuning.space.size,
            trials=self._trials,
            dropped=dropped[:_MOST_LISTED],
            dropped_count=len(dropped),
        )
        self._searches.add(outcome)
        tuning.forced_note.unlink(missing_ok=True)
        self._progress.line(f"  picked {choice_text(pick)}")
        return outcome

    def _promising(self) -> list[Choice]:
        """Return the settings that searches of another space tried, the best first.

        A key that such a search did not vary was at its default.
        """
        tuning, sign = self._tuning, self._sign
        usual = (
            tuning.untuned.variant.settings.model_dump(mode="json") | tuning.space.untuned_choice
        )
        trials = [trial for trial in self._earlier_trials if trial.value]
        trials.sort(key=lambda trial: -sign * (trial.value or 0))
        return [{k: t.settings.get(k, usual.get(k)) for k in tuning.space.values} for t in trials]

    @property
    def _sign(self) -> int:
        return 1 if METRICS[self._tuning.metric].higher_is_better else -1

    def _resolve(self, choice: Choice) -> ResolvedVariant:
        return self._tuning.resolve(choice, Resolver(self._tuning.execution))

    def _attempt(self, choice: Choice, number: int) -> Score | None:
        trial = Trial(settings=choice, number=number)
        self._trials.append(trial)
        heading = f"  trial {len(self._trials)} of {self._budget}: {choice_text(choice)}"
        failures = [
            earlier
            for earlier in self._earlier_trials
            if earlier.status != "ok"
            and (digest(earlier.settings), earlier.number) == (digest(choice), number)
        ]
        try:
            resolved = self._provided(choice)
        except EnginebenchError as error:
            trial.status, trial.error = "failed", self._tuning.execution.redactor()(str(error))
            trial.is_retried = not failures
            self._progress.line(f"{heading}\n  Failed: {trial.error}")
            return None
        coverage = self._runner.coverage(resolved, number)
        retried = {earlier.folder for earlier in failures if earlier.is_retried}
        is_due = coverage.missing or self._folder_of(_latest(coverage)) in retried
        if is_due and not _can_never_fit(coverage):
            self._progress.line(heading)
            self._runner.measure(resolved, number, self._progress)
            coverage = self._runner.coverage(resolved, number)
        latest = _latest(coverage)
        self._last_started = max(self._last_started, latest.record.started)
        score = self._judged(trial, resolved, latest)
        if not score and not _can_never_fit(coverage):
            trial.is_retried = not failures or shows_memory_taken_by_others(_said(latest))
        return score

    def _provided(self, choice: Choice) -> ResolvedVariant:
        """Fill the caches for a trial. A compile that has failed in this search is not repeated."""
        folder = self._resolve(choice).compiled_folder
        if folder and folder in self._failed_compiles:
            raise StepError(self._failed_compiles[folder])
        try:
            return provide(lambda: self._resolve(choice), self._progress)
        except StepError as error:
            if folder and not self._resolve(choice).compile_receipt():
                self._failed_compiles[folder] = str(error)
            raise

    def _folder_of(self, attempt: Measurement) -> str:
        return str(attempt.folder.relative_to(self._tuning.execution.folder))

    def _judged(self, trial: Trial, resolved: ResolvedVariant, latest: Measurement) -> Score | None:
        """Score a trial. Settings that are quick because they fail a check get no score."""
        trial.folder, trial.seconds = self._folder_of(latest), latest.record.seconds
        if not latest.is_ok:
            trial.status = "infeasible" if _lacked_memory(latest) else "failed"
            trial.error = latest.record.error
            return None
        evidence = self._runner.evidence(resolved, latest)
        (row,), workload = evidence.rows, self._runner.cell.workload
        failed = [check for check in run_checks(evidence) if check.status == "fail"]
        if failed or (value := getattr(row, self._tuning.metric)) is None:
            faults = [f"the {c.name} check failed: {c.findings[0].message}" for c in failed]
            trial.status, trial.error = "failed", (faults or ["it gave no figure to judge."])[0]
            return None
        trial.value, trial.output_tokens_per_s = value, row.output_tokens_per_s
        trial.e2e_ms, targets = row.e2e_ms, None if workload.search else workload.slo
        shortfall_pct = targets.attainment_pct - (row.slo_attainment_pct or 0) if targets else 0
        trial.meets_targets = shortfall_pct <= 0 if targets else None
        return Score(self._sign * value, shortfall_pct)


def _latest(coverage: Coverage) -> Measurement:
    return [*coverage.unusable, *coverage.sources.values()][-1]


def _said(attempt: Measurement) -> str:
    if attempt.damage:
        return ""
    log = (attempt.folder / "server.log").read_text("utf-8", "replace")
    return f"{log}\n{attempt.record.error}"


def _lacked_memory(attempt: Measurement) -> bool:
    if attempt.damage or attempt.record.failure == FailureKind.NOT_AS_ASKED:
        return False
    return attempt.record.failure == FailureKind.OUT_OF_MEMORY or shows_no_memory(_said(attempt))


def _can_never_fit(coverage: Coverage) -> bool:
    """Return whether a trial ran out of memory in two commands, with no other program to blame."""
    commands = {
        attempt.record.sitting
        for attempt in coverage.unusable
        if _lacked_memory(attempt) and not shows_memory_taken_by_others(_said(attempt))
    }
    return len(commands) > 1
