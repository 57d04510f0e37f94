"""Whether a study with `runs: auto` goes on, and with which variants.

A decision follows from the stored runs alone, so a resumed study ends as an unbroken one does.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from enginebench.analyse.metrics import METRICS
from enginebench.analyse.objective import deciding_alpha, objective_problems
from enginebench.analyse.result import Result
from enginebench.analyse.sequential import first_useful_look
from enginebench.analyse.wording import duration, listed, percent
from enginebench.study.schema import Study

if TYPE_CHECKING:
    from enginebench.analyse.evidence import Evidence
    from enginebench.results.folder import ResultsFolder
    from enginebench.results.manifest import StoppedBecause

__all__ = [
    "Decision",
    "decide",
    "decide_on",
    "least_blocks",
    "least_to_be_sure",
    "objective_problems",
]


@dataclass(frozen=True)
class Decision:
    stopped_because: "StoppedBecause | None"
    next_variants: list[str]
    """In the study's order. Empty once it has stopped."""
    progress: str


def least_to_be_sure(study: Study) -> int:
    """The blocks after which even the plainest gap is first proved."""
    alpha = deciding_alpha(study, len(study.comparisons))
    return min(first_useful_look(alpha), study.protocol.max_runs)


def least_blocks(study: Study) -> int:
    """The blocks that run before the first decision. A budget can end a study after any block."""
    protocol = study.protocol
    if protocol.runs != "auto":
        return protocol.runs
    return 1 if protocol.budget_minutes else least_to_be_sure(study)


def decide(results: "ResultsFolder", block: int) -> Decision:
    """`results` holds the runs up to this finished block, and none after it."""
    from enginebench.analyse.gather import gather

    return decide_on(gather(results), block)


def decide_on(evidence: "Evidence", block: int) -> Decision:
    # Imported here, so that checking a study does not wait for polars and scipy.
    from enginebench.analyse.checks import run_checks
    from enginebench.analyse.verdicts import judge

    assert evidence.study
    protocol = evidence.study.protocol
    deciding = [result for result in judge(evidence, run_checks(evidence)) if result.decides]
    unsettled = [result for result in deciding if not result.is_settled]
    variants = _wanted(evidence, unsettled, block)
    state = f"After block {block}: {_state(deciding, unsettled)}"
    if not variants and (failing := _failing(evidence)):
        again = "The same command measures those runs again, and then goes on."
        return Decision(
            "failed", [], f"{state} Stopped, since runs of {listed(failing)} failed. {again}"
        )
    if not variants:
        return Decision("decided", [], f"{state} No further run is needed.")
    if block >= protocol.max_runs:
        return Decision("max_runs", [], f"{state} Stopped at max_runs.")
    spent_s = sum(record.seconds for own in evidence.records.values() for record in own)
    block_s = sum(_seconds_per_run(evidence, name) for name in variants)
    most_s = block_s * (protocol.max_runs - block)
    if protocol.budget_minutes:
        left_s = 60 * protocol.budget_minutes - spent_s
        if block_s > left_s:
            return Decision("budget", [], f"{state} Another block would pass budget_minutes.")
        most_s = min(most_s, left_s)
    needed = [result.runs_needed or protocol.max_runs for result in unsettled]
    likely_s = block_s * (max([*needed, least_to_be_sure(evidence.study), block + 1]) - block)
    left = f"At most {duration(most_s)} left."
    if likely_s < most_s:
        left = f"About {duration(likely_s)} left, and at most {duration(most_s)}."
    return Decision(None, variants, f"{state} {left}")


def _failing(evidence: "Evidence") -> list[str]:
    """Name the variants with a failed run. No further run makes their comparisons valid."""
    from enginebench.analyse.checks.work import errors

    crashed = [n for n, own in evidence.records.items() if any(r.status != "ok" for r in own)]
    refused = [finding.variant for finding in errors(evidence) if finding.status == "fail"]
    return [name for name in dict.fromkeys([*crashed, *refused]) if name]


def _wanted(evidence: "Evidence", unsettled: list[Result], block: int) -> list[str]:
    assert evidence.study
    wanted = {name for result in unsettled for name in result.pair}
    if block < least_to_be_sure(evidence.study):  # one that is compared with none gets these too
        compared = {name for pair in evidence.pairs for name in (pair.baseline, pair.candidate)}
        wanted |= {row.variant for row in evidence.rows if row.run == block} - compared
    return [name for name in evidence.study.variants if name in wanted]


def _seconds_per_run(evidence: "Evidence", variant: str) -> float:
    records = evidence.records.get(variant, [])
    return sum(record.seconds for record in records) / max(len({r.run for r in records}), 1)


def _state(deciding: list[Result], unsettled: list[Result]) -> str:
    if not (valid := [result for result in deciding if result.verdict != "invalid"]):
        return "no comparison can be judged."
    widest = max(unsettled or valid, key=lambda r: (r.high_pct or 0) - (r.low_pct or 0))
    words = f"{widest.candidate} against {widest.baseline}, {METRICS[widest.metric].words}"
    ends = widest.low_pct, widest.high_pct
    if widest.change_pct is not None:
        words += f" {percent(widest.change_pct, *ends)}"
    if widest.low_pct is None or widest.high_pct is None:
        words += " (no interval yet)"
    else:
        words += f" ({percent(widest.low_pct, *ends)} to {percent(widest.high_pct, *ends)})"
    if len(deciding) == 1:
        return f"{words}."
    settled = len(deciding) - len(unsettled)
    return f"{settled} of {len(deciding)} comparisons settled; {words} in {widest.cell}."
