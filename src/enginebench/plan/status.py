"""The one place that decides whether a job is stale.

A job is stale when the receipt that it would write now differs from the stored one, or when a file
that the receipt names is missing or altered. Snakemake hears of this through one input of each
rule, the `why` file. `reasons.py` only finds the words for what is decided here.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from enginebench.analyse.stopping import Decision, least_blocks
from enginebench.disk import digest, file_digest, now, read_json, write_json, write_text
from enginebench.plan import format1, reasons
from enginebench.plan.job import PREPARING, SERVING, Job
from enginebench.plan.layout import OUTPUTS
from enginebench.plan.order import block_order
from enginebench.plan.receipts import Receipt, code_version
from enginebench.resolve import identity
from enginebench.resolve.study import ResolvedStudy
from enginebench.results.manifest import UNFINISHED, RunPointer
from enginebench.results.record import Record
from enginebench.results.store import Coverage, Measurement, Store, on_unedited_files
from enginebench.search.tuning import Tuning

Run = tuple[str, int]
NEW_RUNS = "there are new measurements"
_FOLLOWING_THE_ANSWERS = ("manifest", "lock", "analyse", "plot", "report")


class Status:
    def __init__(self, resolved: ResolvedStudy, tunings: dict[str, Tuning]) -> None:
        self._resolved, self._tunings = resolved, tunings
        self._execution, self._study = resolved.execution, resolved.execution.study
        self._folder = resolved.execution.folder
        self._outcomes = [tuning.outcome for tuning in tunings.values() if tuning.outcome]
        self.since = max([self._execution.since, *(one.picked for one in self._outcomes)])
        """Older runs do not count, because a pick must meet the others in interleaved runs."""
        self.first_look = least_blocks(self._study)
        """The first block that ends in a decision."""
        self._asked_of: dict[str, str] = {}
        self.reload()

    def reload(self) -> None:
        """Forget what was read from the store. Call this after a run has been stored."""
        self._store, self._answer_store = Store(self._folder), Store(self._folder, "answers")
        self._coverage: dict[Run, Coverage] = {}
        self._answered: dict[Run, Coverage] = {}
        self._block_digests = [""]

    # Whether a job must run

    def reason(self, job: Job) -> str | None:
        """Return why the job has work to do, or None if its work is stored."""
        match job.rule:
            case "image" | "model" | "compile":
                return self._uncached(job)
            case "tune":
                name = job.variants[0]
                is_cached = self._resolved.variants[name].is_prepared
                return self.unfinished_search(name) or (None if is_cached else reasons.PICK_IS_GONE)
            case "resolve":
                if read_json(self._folder / job.outputs[0]) != self.receipt(job):
                    return "the variant, or what it runs on, changed"
                return None
            case "measure":
                return self._unmeasured(job.variants[0], job.number)
            case "quality":
                return self._unanswered(job.variants[0], job.number)
            case "block":
                is_past_an_open_decision = job.number > self.last_known_block
                return NEW_RUNS if is_past_an_open_decision else self.block_fault(job.number)
        fault = self._derived_fault(job.outputs, self._made_from(job))
        if job.rule == "manifest" and (self._folder / UNFINISHED).exists():
            return fault or "the last command was interrupted"
        return fault

    def pass_on_reasons(self, jobs: list[Job]) -> None:
        """Mark as stale the jobs whose inputs another stale job is about to change."""
        stale = {job.rule for job in jobs if job.reason}
        for job in jobs:
            if job.rule == "lock" and stale & {*PREPARING, "resolve"}:
                job.reason = job.reason or "a variant, or what it runs on, changed"
            if (job.rule == "block" and stale & {"tune", "measure"}) or (
                job.rule in _FOLLOWING_THE_ANSWERS and stale & {"tune", *SERVING}
            ):
                job.reason = NEW_RUNS

    def _uncached(self, job: Job) -> str | None:
        resolved = job.made_for(self._resolved.variants)
        if job.recipe:
            is_built = resolved.image_of(job.recipe)
            return None if is_built else reasons.for_image(resolved, job.recipe)
        if job.rule == "model":
            return None if resolved.checkpoint else "not in the cache"
        return None if resolved.compile_receipt() else reasons.for_compile(resolved)

    def unfinished_search(self, name: str) -> str | None:
        """Return why a tuned variant's search must run, or None if its pick stands."""
        tuning = self._tunings[name]
        if tuning.outcome:
            retried = [trial for trial in tuning.outcome.trials if trial.is_retried]
            return reasons.for_failed_trials(retried) if retried else None
        if tuning.stored_file:
            return f"{tuning.stored_file} is cut short or altered, or its pick has changed"
        if tuning.forced_since:
            return "a forced search did not finish"
        return "not searched yet with these settings"

    def _unmeasured(self, name: str, run: int) -> str | None:
        if self._resolved.unsearched:
            return reasons.AFTER_THE_SEARCH
        if not (coverage := self.coverage(name, run)).missing:
            return None
        return reasons.for_run(self._resolved, name, coverage, self.history[name], self.since)

    def _unanswered(self, name: str, run: int) -> str | None:
        if not (coverage := self.answered(name, run)).missing:
            return None
        was_asked = (self._answer_store.root / self._resolved.keys[name]).is_dir()
        return reasons.for_answers(self._execution, coverage, was_asked=was_asked)

    # The signal to Snakemake

    def why_file(self, job: Job) -> Path:
        name = Path(job.outputs[0].removeprefix("steps/")).with_suffix("")
        return self._execution.work / "why" / name

    def signal(self, job: Job) -> str | None:
        """Make the job's `why` file new if the job is stale, and as old as can be if it is not.

        Return the reason, if the job has run before.
        """
        why, output, reason = self.why_file(job), self._folder / job.outputs[0], job.reason
        has_receipt = job.rule in (*PREPARING, *SERVING)
        if not reason and has_receipt and read_json(output) != self.receipt(job):
            reason = "its work is stored, and only its pointer is out of date"
        if reason:
            write_text(why, f"{now()} {reason}\n")
        elif not why.exists() or why.stat().st_mtime:
            write_text(why, "")
            os.utime(why, (0, 0))
        return reason if output.exists() else None

    # Receipts

    def receipt(self, job: Job) -> dict[str, Any]:
        """Return what a job that prepares, resolves or serves a variant would write now."""
        name, resolved = job.variants[0], job.made_for(self._resolved.variants)
        match job.rule:
            case "resolve":
                return self._resolved.stored(name).model_dump(mode="json")
            case "measure":
                return self.pointer(name, job.number).model_dump()
            case "quality":
                return self.answer_pointer(name, job.number).model_dump()
            case "tune":
                outcome = self._tunings[name].outcome
                content = outcome.pick_key if outcome else None
            case "compile":
                content = digest(resolved.compile_identity)
            case _:
                found = resolved.image_of(job.recipe) if job.recipe else resolved.checkpoint
                content = found.content if found else None
        return Receipt(content=content).model_dump(mode="json")

    def note_derived(self, job: Job) -> None:
        """Write a derived job's receipt: what its files were made from, and their hashes."""
        files = {name: file_digest(self._folder / name) for name in job.outputs}
        receipt = {"wanted": self._made_from(job), "files": files}
        write_json(self._derived_receipt(job.outputs), receipt)

    def _derived_receipt(self, outputs: list[str]) -> Path:
        return self._execution.work / "made" / outputs[0]

    def _derived_fault(self, outputs: list[str], made_from: str) -> str | None:
        if not (receipt := read_json(self._derived_receipt(outputs))):
            return "not made yet"
        if receipt.get("wanted") != made_from:
            return "the study, its measurements or enginebench changed"
        for name in outputs:
            if not (path := self._folder / name).is_file():
                return f"{name} is missing"
            if file_digest(path) != receipt.get("files", {}).get(name):
                return f"{name} was altered"
        return None

    def _made_from(self, job: Job) -> str:
        """Return a hash of everything that shapes a derived job's files."""
        if job.rule == "block":
            return self._block_made_from(job.number)
        parts: list[Any] = [self._asked(job.rule), [one.finished for one in self._outcomes]]
        if job.rule == "lock":
            variants = self._resolved.variants
            parts += [self._resolved.stored(name).model_dump(mode="json") for name in variants]
            parts += [[p.image, p.tool_images] for one in variants.values() for p in one.parts]
            parts += sorted(self._execution.contents.values())
        parts += [self.answer_pointer(*run).model_dump() for run in self.answer_starts]
        return digest([*parts, self._runs_digest(self.last_known_block)])

    def _block_made_from(self, block: int) -> str:
        return digest([self._asked("block"), self._runs_digest(block)])

    def _runs_digest(self, block: int) -> str:
        """Hash the pointers up to this block. Each hash builds on the last, to stay linear."""
        digests = self._block_digests
        while len(digests) <= block:
            runs = self.block(len(digests))
            digests.append(digest([digests[-1], [self.pointer(*r).model_dump() for r in runs]]))
        return digests[block]

    def _asked(self, rule: str) -> str:
        """Hash the study and our code. A title shapes no plot and no decision."""
        if rule not in self._asked_of:
            study = self._study.model_dump(mode="json")
            text = [study["report"].pop("title"), self._execution.shown_text]
            if rule == "block":
                del study["quality"]
            study["variants"] |= dict.fromkeys(self._tunings)  # a pick is not known beforehand
            study["sweeps"] = self._execution.sweeps.model_dump(mode="json")
            order = [list(self._study.variants), list(self._study.workloads)]
            shown = None if rule in ("block", "plot") else text
            self._asked_of[rule] = digest([code_version(), order, study, shown])
        return self._asked_of[rule]

    # Which stored runs count

    @cached_property
    def former_keys(self) -> dict[str, str]:
        """The keys of the variants that have runs in format 1."""
        variants, keys = self._resolved.variants, self._resolved.keys
        former = {n: format1.former_key(v) for n, v in variants.items() if n not in self._tunings}
        return {
            name: key
            for name, key in identity.numbered({n: k for n, k in former.items() if k}).items()
            if (self._store.root / key).is_dir()
            and format1.is_free_for(self._execution, key, keys[name])
        }

    @cached_property
    def _keys_without_account(self) -> dict[str, str]:
        return identity.numbered(self._resolved.digests)

    def _attempts(self, store: Store, name: str, run: int, since: str) -> list[Measurement]:
        resolved, key = self._resolved.variants[name], self._resolved.keys[name]
        attempts = store.attempts(key, run, since)
        if (shared := self._keys_without_account[name]) != key:
            # These runs are from before the key told accounts apart, so only the name can tell.
            older = store.attempts(shared, run, since)
            attempts[:0] = [
                a for a in older if _is_run_of(a.record, name, resolved.variant.api_key_env)
            ]
        if store is self._store and (former := self.former_keys.get(name)):
            older = store.attempts(former, run, since)
            attempts[:0] = [a for a in older if format1.starts_alike(resolved, a.record)]
        return on_unedited_files(attempts, self._execution.invocation_id)

    def coverage(self, name: str, run: int) -> Coverage:
        if (name, run) not in self._coverage:
            attempts = self._attempts(self._store, name, run, self.since)
            allowed_pct = self._study.protocol.max_error_pct
            self._coverage[name, run] = Coverage.of(attempts, self._resolved.cell_keys, allowed_pct)
        return self._coverage[name, run]

    def answered(self, name: str, run: int) -> Coverage:
        if (name, run) not in self._answered:
            attempts = self._attempts(self._answer_store, name, run, self._execution.since)
            self._answered[name, run] = Coverage.of(attempts, [self._resolved.questions_key], 100)
        return self._answered[name, run]

    def pointer(self, name: str, run: int) -> RunPointer:
        return self.coverage(name, run).pointer(self._folder)

    def answer_pointer(self, name: str, run: int) -> RunPointer:
        return self.answered(name, run).pointer(self._folder)

    @cached_property
    def history(self) -> dict[str, list[Record]]:
        """By variant: the earlier records under its present key, or else under its name."""
        records = self._store.records()
        return {
            name: [r for r in records if r.key == key] or [r for r in records if r.variant == name]
            for name, key in self._resolved.keys.items()
        }

    @cached_property
    def answer_starts(self) -> list[Run]:
        """The starts of the quality step. A baseline's second shows how it differs from itself."""
        if not self._study.quality:
            return []
        names = self._study.variants
        baselines = {pair.baseline for pair in self._study.comparisons} or set(names)
        return [(n, run) for run in (1, 2) for n in names if run == 1 or n in baselines]

    # Which decisions still hold

    def written_decision(self, block: int) -> Decision:
        return Decision(**read_json(self._folder / _block_outputs(block)[0]) or {})

    def block(self, number: int) -> list[Run]:
        """Return a block's runs in order. Past the first look, the decision before names them."""
        names = list(self._study.variants)
        if number > self.first_look:
            names = self.written_decision(number - 1).next_variants
        return [(name, number) for name in block_order(self._study.protocol, number, names)]

    def runs_up_to(self, block: int) -> list[Run]:
        return [run for number in range(1, block + 1) for run in self.block(number)]

    def block_fault(self, block: int) -> str | None:
        return self._derived_fault(_block_outputs(block), self._block_made_from(block))

    @cached_property
    def last_known_block(self) -> int:
        """The block where the study stops, or else the first whose decision is still to be made."""
        block = self.first_look
        while not self.block_fault(block) and not self.written_decision(block).stopped_because:
            block += 1
        return block

    def first_open_block(self, jobs: list[Job]) -> int:
        """Return the first block whose decision these jobs may change.

        Snakemake is shown no earlier checkpoint, since it builds its graph again for each one.
        """
        is_forced = self._execution.forced_rules or self._execution.forced_files
        if is_forced or any(job.reason for job in jobs if job.rule in (*PREPARING, "resolve")):
            return self.first_look
        stale = [job.number for job in jobs if job.rule == "measure" and job.reason]
        return max(self.first_look, min([self.last_known_block, *stale]))


def _block_outputs(block: int) -> list[str]:
    return [OUTPUTS["block"][0].format(block=block)]


def _is_run_of(record: Record, name: str, api_key_env: str | None) -> bool:
    stored = record.spec.variant.variant.get("api_key_env") if record.spec else api_key_env
    return (record.variant, stored) == (name, api_key_env)
