"""Says, for each pair of variants at each load, in which part of a request the gap lies."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from enginebench.analyse.causes.clues import Contender, clues_for
from enginebench.analyse.causes.report import PART_WORDS, PARTS, Cause, Part, PrefillSource
from enginebench.analyse.causes.split import gap_parts_ms, probed_prefill_ms, timing_of
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.headline import CellWords
from enginebench.analyse.result import Result, Withheld
from enginebench.analyse.row import CellId, Row, mean_of
from enginebench.analyse.statistics import ALPHA
from enginebench.analyse.verdicts import Samples
from enginebench.analyse.wording import milliseconds

_OF_THE_WHOLE_REQUEST = ("output_tokens_per_s", "goodput_per_s", "e2e_ms")
_PARTS_OF: dict[str, tuple[Part, ...]] = {
    "ttft_ms": ("queue", "prefill"),
    "later_ttft_ms": ("queue", "prefill"),
    "tpot_ms": ("decode",),
}
_CANDIDATES_LOSS = {"slower": 1, "faster": -1}
_WORTH_NAMING = 0.25
"""A part that goes the other way is named once it is this share of the main part."""
_ESTIMATED = (
    "The time to read a prompt is estimated from a probe, so the line between the queue and the "
    "prompt is rough. To measure it, run this workload at `concurrency: 1` as well."
)

_Pair = tuple[str, str]


@dataclass(frozen=True)
class _Loss:
    """A part in which one side is surely slower."""

    part: Part
    sign: int
    """1 where the candidate loses the time, and -1 where the baseline does."""


def causes(
    evidence: Evidence, results: Sequence[Result], withheld: Sequence[Withheld] = ()
) -> list[Cause]:
    """Split each gap whose timings the checks trust.

    A capacity search has no split, because each variant was measured at a different load.
    """
    judged: dict[tuple[_Pair, CellId], list[Result]] = {}
    for result in results:
        if result.verdict != "invalid":
            judged.setdefault((result.pair, result.cell), []).append(result)
    untimed = {(one.pair, one.cell) for one in withheld if one.metric in _PARTS_OF}
    timed = {
        key: own
        for key, own in judged.items()
        if key not in untimed and any(result.metric == "ttft_ms" for result in own)
    }
    unequal_answers = {(one.pair, one.cell) for one in withheld if one.check == "lengths"}
    explainer = _Explainer(evidence, timed, unequal_answers)
    found = (explainer.cause(pair, cell, own) for (pair, cell), own in timed.items())
    return [cause for cause in found if cause]


class _Explainer:
    def __init__(
        self,
        evidence: Evidence,
        timed: dict[tuple[_Pair, CellId], list[Result]],
        unequal_answers: Collection[tuple[_Pair, CellId]],
    ) -> None:
        self._evidence = evidence
        self._timed = timed
        self._unequal_answers = unequal_answers
        self._groups = evidence.by_variant()
        self._places = CellWords(evidence)

    def cause(self, pair: _Pair, cell: CellId, results: list[Result]) -> Cause | None:
        if not (sides := self._sides(pair, cell)):
            return None
        source, baseline, candidate = sides
        parts_ms = gap_parts_ms(baseline.timing, candidate.timing)
        cause = Cause(
            baseline=baseline.name,
            candidate=candidate.name,
            **vars(cell),
            parts_ms=parts_ms,
            gap_ms=candidate.timing.whole_ms - baseline.timing.whole_ms,
            baseline_ms=baseline.timing.parts_ms,
            candidate_ms=candidate.timing.parts_ms,
            prefill_from=source,
        )
        losses = [
            loss
            for loss in self._sure_losses(pair, cell, results)
            if loss.sign * parts_ms[loss.part] > 0
        ]
        if not losses:
            return cause
        main = self._main_loss(pair, cell, losses, parts_ms)
        slower, faster = (candidate, baseline) if main.sign > 0 else (baseline, candidate)
        cause.main, cause.slower = main.part, slower.name
        lost_ms = {part: main.sign * amount for part, amount in parts_ms.items()}
        where = self._places.of(cell)
        cause.answer = " ".join(_sentences(main.part, lost_ms, slower, faster, where))
        cause.evidence, cause.try_next = clues_for(self._evidence, main.part, slower, faster)
        if source == "probe" and main.part in _PARTS_OF["ttft_ms"]:
            cause.evidence.append(_ESTIMATED)
        return cause

    def _main_loss(
        self, pair: _Pair, cell: CellId, losses: list[_Loss], parts_ms: dict[Part, float]
    ) -> _Loss:
        """Return the largest loss, unless that is only the price of having no queue.

        A server with four slots makes each token more slowly than a server with one slot, because
        four requests share each step. Neither server computes faster. They differ in whether
        requests queue, so the gap is put down to the queue.
        """
        largest = max(losses, key=lambda loss: abs(parts_ms[loss.part]))
        queue = _Loss("queue", -largest.sign)
        if largest.part != "decode" or queue not in losses:
            return largest
        at_one_user = self._timed.get((pair, CellId(cell.workload, 1, None)), [])
        decodes_slower_alone = any(
            r.metric == "tpot_ms"
            and r.holds_overall
            and _CANDIDATES_LOSS[r.verdict] == largest.sign
            for r in at_one_user
        )
        is_slight = abs(parts_ms["queue"]) < _WORTH_NAMING * abs(parts_ms["decode"])
        return largest if decodes_slower_alone or is_slight else queue

    def _rows(self, pair: _Pair, cell: CellId) -> list[list[Row]]:
        """Return each side's runs that the comparison rests on."""
        samples = self._samples("ttft_ms", pair, cell)
        return [
            [row for row in self._groups[name][cell] if row.run in runs]
            for name, runs in zip(pair, (samples.baseline, samples.candidate), strict=True)
        ]

    def _samples(self, metric: str, pair: _Pair, cell: CellId) -> Samples:
        base, other = (self._groups[name][cell] for name in pair)
        return Samples.of(metric, base, other, self._evidence.shared_design(*pair))

    def _sides(
        self, pair: _Pair, cell: CellId
    ) -> tuple[PrefillSource, Contender, Contender] | None:
        """Time both sides by the best source of the prefill that both of them have."""
        rows = self._rows(pair, cell)
        for source, alone in self._times_alone(pair, cell, rows):
            sides = [
                Contender(name, own, timing)
                for name, own, alone_ms in zip(pair, rows, alone, strict=True)
                if alone_ms is not None and (timing := timing_of(own, alone_ms))
            ]
            if len(sides) == len(pair):
                return source, sides[0], sides[1]
        return None

    def _times_alone(
        self, pair: _Pair, cell: CellId, rows: list[list[Row]]
    ) -> Iterator[tuple[PrefillSource, list[float | None]]]:
        """Yield both sides' times to first token with the server to itself, best source first."""
        one_user = CellId(cell.workload, 1, None)
        if (pair, one_user) in self._timed:
            yield "one_user", [mean_of(own, "ttft_ms") for own in self._rows(pair, one_user)]
        yield "lone_requests", [mean_of(own, "ttft_alone_ms") for own in rows]
        records = map(self._evidence.good_records, pair)
        yield "probe", list(map(probed_prefill_ms, rows, records))

    def _sure_losses(self, pair: _Pair, cell: CellId, results: list[Result]) -> list[_Loss]:
        """Return the parts that could account for a sure gap, each with the side that loses."""
        signs = {r.metric: _CANDIDATES_LOSS[r.verdict] for r in results if r.holds_overall}
        for metric in _OF_THE_WHOLE_REQUEST:
            if metric in signs:
                return [_Loss(part, signs[metric]) for part in PARTS]
        losses = [
            _Loss(part, sign)
            for metric, sign in signs.items()
            for part in _PARTS_OF.get(metric, ())
        ]
        if (pair, cell) in self._unequal_answers:
            # Longer answers make no server slower, so no comparison judges the whole answer's
            # time. A user still waits for it, so the gap is tested here.
            samples, alpha = self._samples("e2e_ms", pair, cell), ALPHA / len(self._timed)
            verdict = samples.verdict(self._evidence.margin_pct, samples.gap(alpha), alpha)
            if verdict in _CANDIDATES_LOSS:
                losses.append(_Loss("length", _CANDIDATES_LOSS[verdict]))
        return losses


def _sentences(
    main: Part, lost_ms: dict[Part, float], slower: Contender, faster: Contender, where: str
) -> Iterator[str]:
    """`lost_ms` is the slower side's extra time in each part."""
    smallest, *_, largest = sorted(lost_ms, key=lost_ms.__getitem__)
    opening = f"{where[1].upper()}{where[2:]}, " if where else ""
    how = "mainly by" if main == largest else "by"
    yield (
        f"{opening}{slower.name} loses time {how} {PART_WORDS[main]}: "
        f"{milliseconds(lost_ms[main])} more for each request than {faster.name}."
    )
    if main != largest:
        yield (
            f"It also measured {milliseconds(lost_ms[largest])} more in {PART_WORDS[largest]}, "
            "but that gap is not sure."
        )
    if -lost_ms[smallest] > _WORTH_NAMING * lost_ms[main]:
        gain = "with a shorter answer" if smallest == "length" else f"in {PART_WORDS[smallest]}"
        yield f"It wins back {milliseconds(-lost_ms[smallest])} {gain}."
    yield (
        f"A whole answer takes {milliseconds(slower.timing.whole_ms)} with {slower.name} and "
        f"{milliseconds(faster.timing.whole_ms)} with {faster.name}."
    )
    if slower.timing.whole_ms < faster.timing.whole_ms:
        yield f"So this is a trade-off: {slower.name} finishes the mean answer sooner."
