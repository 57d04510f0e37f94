"""The load at which speculation stops paying."""

from collections.abc import Iterator

from enginebench.analyse.checks.factors import differences
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.metrics import METRICS
from enginebench.analyse.result import Result
from enginebench.analyse.summary import Payoff
from enginebench.analyse.wording import percent
from enginebench.study.schema import Settings

_METRICS = ("output_tokens_per_s", "tpot_ms")
"""At a set rate, or where the answers' lengths differ, only the second is judged."""
_OTHER_CAUSES = {"engine", "version", "backend", "model", *Settings.model_fields}
_OTHER_CAUSES -= {"speculation", "kv_cache_tokens"}


def payoffs(evidence: Evidence, results: list[Result]) -> Iterator[Payoff]:
    for pair in evidence.pairs:
        names = pair.baseline, pair.candidate
        speculating = [name for name in names if evidence.limits[name].is_speculative]
        if len(speculating) != 1 or differences(evidence, pair).keys() & _OTHER_CAUSES:
            continue
        own = [r for r in results if r.pair == names and r.verdict != "invalid"]
        for workload in dict.fromkeys(r.workload for r in own if _load(r)):
            by_load = {
                _load(r): r
                for metric in reversed(_METRICS)
                for r in own
                if (r.workload, r.metric) == (workload, metric) and r.change_pct is not None
            }
            if by_load:
                yield _payoff(speculating[0], [by_load[load] for load in sorted(by_load)])


def _load(result: Result) -> float:
    return result.concurrency or result.rate or 0


def _payoff(variant: str, results: list[Result]) -> Payoff:
    first = results[0]
    gain = "faster" if variant == first.candidate else "slower"
    paying = [r for r in results if r.verdict == gain and r.holds_overall]
    later = [r for r in results if not paying or _load(r) > _load(paying[-1])]
    futile = [
        r for r in later if r.verdict == "equivalent" or (r.holds_overall and r.verdict != gain)
    ]
    if not paying and futile and futile[0] is first:
        words = f"does not pay:{first.cell.load} it {_loss(first)}"
    elif not paying:
        words = "is not shown to pay at any load"
    elif futile:
        stop = f"it stops paying{futile[0].cell.load}, where it {_loss(futile[0])}"
        words = f"pays{paying[-1].cell.load}, and {stop}"
    elif later:
        words = f"pays{paying[-1].cell.load};{later[0].cell.load} and above, no gap is sure"
    else:
        words = f"still pays{paying[-1].cell.load}, the highest load that was measured"
    against = first.baseline if variant == first.candidate else first.candidate
    return Payoff(
        variant=variant,
        against=against,
        workload=first.workload,
        pays_up_to=_load(paying[-1]) if paying else None,
        stops_paying_at=_load(futile[0]) if futile else None,
        answer=f"In {first.workload}, speculation in {variant} {words}.",
    )


def _loss(result: Result) -> str:
    size = percent(abs(result.change_pct or 0), result.low_pct, result.high_pct, "")
    loss = f"loses, with a gap of {size} in {METRICS[result.metric].words}"
    return "gains nothing" if result.verdict == "equivalent" else loss
