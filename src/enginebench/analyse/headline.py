"""The study's answer in plain sentences."""

from collections.abc import Iterator
from statistics import median

from enginebench.analyse.evidence import Evidence
from enginebench.analyse.metrics import METRICS
from enginebench.analyse.verdicts import Result

_MOST_NAMED = 3


def headline(evidence: Evidence, results: list[Result]) -> list[dict[str, object]]:
    answers: list[dict[str, object]] = []
    for pair in evidence.pairs:
        own = [r for r in results if (r.baseline, r.candidate) == (pair.baseline, pair.candidate)]
        sure = [r for r in own if r.holds_overall]
        winners = {r.candidate if r.verdict == "faster" else r.baseline for r in sure}
        answers.append(
            {
                "baseline": pair.baseline,
                "candidate": pair.candidate,
                "winner": next(iter(winners)) if len(winners) == 1 else None,
                "answer": _answer(pair.baseline, pair.candidate, own, evidence.margin_pct),
                "details": list(_details(own, evidence.margin_pct)),
            }
        )
    return answers


def _answer(baseline: str, candidate: str, results: list[Result], margin_pct: float) -> str:
    better, worse = (
        sum(r.holds_overall and r.verdict == verdict for r in results)
        for verdict in ("faster", "slower")
    )
    total, verdicts = len(results), {result.verdict for result in results}
    if not results:
        return f"{candidate} and {baseline} have no measured cell in common."
    if verdicts == {"invalid"}:
        return f"No verdict on {candidate} against {baseline}: a check failed."
    if better and worse:
        return f"{candidate} beats {baseline} in {better} of {total} comparisons and loses {worse}."
    if better or worse:
        side = "faster" if better else "slower"
        return f"{candidate} is {side} than {baseline} in {better or worse} of {total} comparisons."
    if verdicts == {"equivalent"}:
        return f"{candidate} and {baseline} are equivalent to within ±{margin_pct:g}%."
    return f"This setup cannot tell {candidate} and {baseline} apart."


def _where(results: list[Result]) -> str:
    named = [f"{METRICS[r.metric].words} in {r.cell}" for r in results[:_MOST_NAMED]]
    more = len(results) - len(named)
    return "; ".join(named) + (f"; {more} more" if more else "")


def _details(results: list[Result], margin_pct: float) -> Iterator[str]:
    sure = [result for result in results if result.holds_overall]
    for verdict, word in (("faster", "better"), ("slower", "worse")):
        for metric, (words, _, _) in METRICS.items():
            found = [r for r in sure if (r.verdict, r.metric) == (verdict, metric)]
            found.sort(key=lambda result: -abs(result.change_pct or 0))
            if found:
                listed = "; ".join(f"{_change(r)} in {r.cell}" for r in found[:2])
                more = f"; and in {len(found) - 2} more" if len(found) > 2 else ""
                yield f"{found[0].candidate} has {word} {words}: {listed}{more}."
    if doubtful := [r for r in results if r.verdict in ("faster", "slower") and r not in sure]:
        yield f"With this many comparisons, these gaps could be chance: {_where(doubtful)}."
    if same := [result for result in results if result.verdict == "equivalent"]:
        yield f"Equivalent to within ±{margin_pct:g}%: {_where(same)}."
    if unclear := [result for result in results if result.verdict == "indistinguishable"]:
        yield f"Cannot tell apart: {_where(unclear)}. {_resolution(unclear)}"
    if invalid := [result for result in results if result.verdict == "invalid"]:
        checks = ", ".join(dict.fromkeys(name for r in invalid for name in r.failed_checks))
        yield f"{len(invalid)} of {len(results)} comparisons are invalid. Failed: {checks}."


def _change(result: Result) -> str:
    if result.change_pct is None:
        return f"{result.candidate_value:.3g} against none"
    interval = f"{result.low_pct:+.1f}% to {result.high_pct:+.1f}%"
    return f"{result.change_pct:+.1f}% (95% interval {interval})"


def _resolution(results: list[Result]) -> str:
    visible = [result.detectable_pct for result in results if result.detectable_pct is not None]
    if not visible:
        return "One run shows no noise; it takes two or more of each."
    noise = median(result.noise_pct for result in results if result.noise_pct is not None)
    words = (
        f"With {noise:.1f}% noise per run, this setup sees gaps from about {median(visible):.1f}%"
    )
    if needed := [result.runs_needed for result in results if result.runs_needed]:
        return f"{words}; the clearest observed gap would need {min(needed)} runs of each."
    return f"{words}."
