"""Lists the jobs of a study, in order. `status.py` gives each job its reason to run."""

from functools import cached_property
from typing import Any

from enginebench.disk import digest
from enginebench.plan import estimates
from enginebench.plan.job import PREPARING, Job
from enginebench.plan.status import Status
from enginebench.resolve.execution import Execution
from enginebench.resolve.names import slug
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.resolve.resolver import Resolver
from enginebench.resolve.study import ResolvedStudy
from enginebench.search.tuning import Tuning

_DERIVED = {
    "lock": ("write the lock", 0.2),
    "manifest": ("list the measurements", 0.2),
    "analyse": ("analyse", 2),
    "plot": ("draw the plots", 12),
    "report": ("write the report", 1),
}


class Plan:
    """A study as the caches and the store hold it now. Making a plan changes nothing."""

    def __init__(self, execution: Execution) -> None:
        resolver = Resolver(execution)
        self.tunings = {name: Tuning(execution, name, resolver) for name in execution.sweeps.spaces}
        self.variants = {
            name: self.tunings[name].pick if name in self.tunings else resolver.resolve(name)
            for name in execution.study.variants
        }
        picked = {name: resolved.variant for name, resolved in self.variants.items()}
        self.study = execution.study.model_copy(update={"variants": picked})
        self.execution = execution.model_copy(update={"study": self.study})
        unsearched = [name for name, tuning in self.tunings.items() if not tuning.outcome]
        self.resolved = ResolvedStudy(self.execution, self.variants, unsearched)
        self.status = Status(self.resolved, self.tunings)
        self._shared: dict[str, Job] = {}

    def jobs(self) -> list[Job]:
        """Return the jobs in the order in which they run, as far as that is known beforehand."""
        block = self.status.last_known_block
        runs = [self.run_job(*run) for run in self.status.runs_up_to(block)]
        if self.execution.is_smoke:  # each variant is tried as soon as it is prepared
            ordered = [
                j for run in runs for j in (*run.needs, self.resolving[run.variants[0]], run)
            ]
            work = list({id(job): job for job in ordered}.values())
        else:
            work = [*self.preparing, *self.resolving.values(), *runs]
        answers = [self.quality_job(*run) for run in self.status.answer_starts]
        rules = [
            "manifest",
            "lock",
            "analyse",
            *(("plot", "report") if self.execution.draws else ()),
        ]
        jobs = [*work, self.block_job(block), *answers, *map(self.derived_job, rules)]
        self.status.pass_on_reasons(jobs)
        return jobs

    def _judged(self, job: Job) -> Job:
        job.reason = self.status.reason(job)
        return job

    @cached_property
    def needs(self) -> dict[str, list[Job]]:
        """By variant: its image, model, compile and tune jobs. Variants share equal jobs."""
        needs = {
            name: list({id(j): j for part in resolved.parts for j in self._needs_of(part)}.values())
            for name, resolved in self.variants.items()
            if name not in self.tunings
        }
        for name, tuning in self.tunings.items():
            # A search compiles for its own trials and its pick, which are not known beforehand.
            shared = [job for job in needs[tuning.space.untuned] if job.rule != "compile"]
            for job in shared:
                job.variants.append(name)
            tune = Job(
                "tune", {"variant": slug(name)}, f"tune {name}", variants=[name], needs=shared
            )
            if not tuning.outcome:
                tune.seconds = estimates.search_cost(tuning).seconds
            needs[name] = [*shared, self._judged(tune)]
        return needs

    def _needs_of(self, part: ResolvedVariant) -> list[Job]:
        images = {}
        for recipe in filter(None, [part.recipe, *part.tools.values()]):
            name = slug("-".join(filter(None, (recipe.engine, recipe.version))))
            job = Job("image", {"image": name}, f"build {recipe.label}", recipe=recipe)
            job.seconds = estimates.image_s(recipe)
            images[recipe.key] = self._share(part, job, [recipe.key, part.runtime_name])
        models = []
        if (model := part.model) and not model.is_local:
            label = f"fetch {model.name}" + ("" if model.weights else " (tokenizer only)")
            job = Job("model", {"model": slug(model.name.rpartition("/")[2])}, label)
            job.seconds = 0 if part.checkpoint else estimates.model_s(model)
            models.append(self._share(part, job, [model.name, model.revision, model.weights]))
        if not part.compile_inputs:
            return [*images.values(), *models]
        job = Job("compile", {"compile": slug(part.name)}, f"compile for {part.name}")
        job.needs = [*(images[recipe.key] for recipe in part.tools.values()), *models]
        job.seconds = part.engine.compile_guess_s
        made_from = [part.compile_inputs, part.variant.model, part.compile_gpus]
        compiled = self._share(part, job, [*made_from, [need.outputs for need in job.needs]])
        return [*images.values(), *models, compiled]

    def _share(self, part: ResolvedVariant, job: Job, made_from: list[Any]) -> Job:
        """Return the job that is made from the same things, if another variant has it already."""
        key = digest([job.rule, made_from])
        if key not in self._shared:
            if any(job.outputs == other.outputs for other in self._shared.values()):
                job.wildcards[job.rule] += f"-{key[:6]}"
            job.variants, job.is_for_draft = [part.name], part.is_draft
            self._shared[key] = self._judged(job)
        elif part.name not in self._shared[key].variants:
            self._shared[key].variants.append(part.name)
        return self._shared[key]

    @cached_property
    def preparing(self) -> list[Job]:
        jobs = {id(job): job for own in self.needs.values() for job in own}
        return sorted(jobs.values(), key=lambda job: PREPARING.index(job.rule))

    @cached_property
    def resolving(self) -> dict[str, Job]:
        """By variant: the job that writes down what the variant runs on."""
        jobs = {
            name: Job(
                "resolve", {"name": slug(name)}, f"resolve {name}", variants=[name], needs=own
            )
            for name, own in self.needs.items()
        }
        return {name: self._judged(jobs[name]) for name in self.variants}

    def _serving_job(self, rule: str, label: str, name: str, run: int) -> Job:
        wildcards = {"variant": slug(name), "run": str(run)}
        job = Job(rule, wildcards, label, variants=[name], number=run, needs=self.needs[name])
        return self._judged(job)

    def quality_job(self, name: str, run: int) -> Job:
        label = f"ask {name} for its answers" + (", again" if run > 1 else "")
        job = self._serving_job("quality", label, name, run)
        job.seconds = estimates.answers_s(self.study, self.variants[name]) if job.reason else 0
        return job

    def run_job(self, name: str, run: int) -> Job:
        runs, resolved = self.study.protocol.runs, self.resolved
        label = f"measure {name}, run {run}" + ("" if runs == "auto" else f" of {runs}")
        job = self._serving_job("measure", label, name, run)
        if job.reason:
            missing = self.status.coverage(name, run).missing
            cells = resolved.cells_by_key(resolved.cell_keys if resolved.unsearched else missing)
            history = self.status.history[name]
            job.seconds = estimates.run_s(self.study, self.variants[name], cells, history)
        return job

    def block_job(self, block: int) -> Job:
        is_open = self.study.protocol.runs == "auto"
        label = "decide whether to go on" if is_open else "close the runs"
        return self._judged(Job("block", {"block": str(block)}, label, seconds=0.2, number=block))

    def derived_job(self, rule: str) -> Job:
        label, seconds = _DERIVED[rule]
        return self._judged(Job(rule, {}, label, seconds=seconds))
