"""What is said where no variant can be recommended."""

from enginebench.analyse.headline import CellWords
from enginebench.analyse.recommendation.options import Candidate, Options
from enginebench.analyse.row import Row, mean_of, values
from enginebench.analyse.wording import listed, number

_TARGET_WORDS = {
    "ttft_ms": "time to first token",
    "tpot_ms": "time per output token",
    "e2e_ms": "time for a whole answer",
}
_MOST_REASONS = 3


def none_will_do(options: Options) -> tuple[list[str], str | None]:
    """Return the sentences, and the name of the variant that came nearest to the targets."""
    missing = [one for one in options.all if one.missed]
    others = left_out([one for one in options.all if not one.missed])
    if not missing:
        return ["No variant can be recommended.", *others], None
    if others:
        first = "No variant that can be recommended meets the latency targets."
    elif len(missing) == 1:
        first = f"{missing[0].name} does not meet the latency targets."
    else:
        first = f"{'Neither' if len(missing) == 2 else 'No'} variant meets the latency targets."
    nearest = min(missing, key=lambda one: _distance(options, one.missed))
    who = f"The nearest miss is {nearest.name}: it" if len(missing) > 1 or others else "It"
    return [first, *_how_it_missed(options, who, nearest.missed), *others], nearest.name


def left_out(candidates: list[Candidate]) -> list[str]:
    """Say why each variant is left out, once for all the variants that share a reason."""
    groups: dict[str | None, list[str]] = {}
    for one in candidates:
        groups.setdefault(one.option.left_out_because, []).append(one.name)
    return [
        f"{names[0]} is left out, because {because}."
        if len(names) == 1
        else f"Each of {listed(names)} is left out, because {because}."
        for because, names in list(groups.items())[:_MOST_REASONS]
    ]


def _worst_target(options: Options, rows: list[Row]) -> tuple[float, str, float]:
    """Return the highest ratio of a mean latency to its limit, its name, and that limit."""
    targets = options.targets_of(rows[0].workload)
    limits = targets.limits_ms if targets else {}
    ratios = [((mean_of(rows, name) or 0) / ms, name, ms) for name, ms in limits.items()]
    return max(ratios, default=(0, "", 0))


def _distance(options: Options, rows: list[Row]) -> tuple[float, ...]:
    return (
        -(mean_of(rows, "max_load") or 0),
        -(mean_of(rows, "slo_attainment_pct") or 0),
        _worst_target(options, rows)[0],
    )


def _how_it_missed(options: Options, who: str, rows: list[Row]) -> list[str]:
    targets, loads = options.targets_of(rows[0].workload), values(rows, "max_load")
    where = CellWords(options.evidence).of(rows[0].cell)
    if any(loads):
        return [f"{who} met them in only {len(loads) - loads.count(0)} of {len(loads)} runs."]
    if not (targets and (shares := values(rows, "slo_attainment_pct"))):
        return [f"{who} never met them{where}."]
    if min(shares) >= targets.attainment_pct:
        return [f"{who} answered in time{where}, but could not keep up with the load."]
    is_one_share = max(shares) == min(shares)
    run = "" if is_one_share else " in its worst run"
    sentences = [
        f"{who} met them for {int(min(shares))}% of requests{where}{run}, and "
        f"{targets.attainment_pct:g}% must meet them."
    ]
    ratio, name, limit_ms = _worst_target(options, rows)
    if ratio:
        sentences.append(
            f"Its mean {_TARGET_WORDS[name]} was {number(ratio * limit_ms)} ms, and the target "
            f"is {number(limit_ms)} ms."
        )
    return sentences
