"""Simulated searches, made and confirmed by the product's own code. Needs no server.

python -m benchmarks.tuning [SEARCHES]
"""

import math
import random
import sys
from statistics import fmean
from typing import NamedTuple

from benchmarks.stopping import NOISE, one_study, study_of
from enginebench.analyse.evidence import Design
from enginebench.report.exports import markdown_table
from enginebench.report.table import Table
from enginebench.search.halving import Halving, Score, default_budget
from enginebench.study.sweeps import Choice, combinations


class Found(NamedTuple):
    within_2_pct: float
    """The share of picks that are truly within 2% of the best, in percent."""
    loss_pct: float
    """How far the mean pick is below the best."""
    trials: float


def _search(truth: dict[int, float], choices: list[Choice], rng: random.Random) -> tuple[int, int]:
    """The pick and its trials. `truth` holds logarithms, by place among the choices."""
    places, trials = {id(choice): place for place, choice in enumerate(choices)}, 0

    def attempt(choice: Choice, _: int) -> Score:
        nonlocal trials
        trials += 1
        return Score(math.exp(truth[places[id(choice)]] + rng.gauss(0, NOISE)))

    pick = Halving(choices, default_budget(len(choices)), rng.randrange(10**6), attempt).pick()
    return places[id(pick)], trials


def _found(searches: list[tuple[dict[int, float], int, int]]) -> Found:
    losses = [-100 * math.expm1(truth[pick] - max(truth.values())) for truth, pick, _ in searches]
    near = 100 * fmean(loss <= 2 for loss in losses)
    return Found(near, fmean(losses), fmean(trials for *_, trials in searches))


def unrelated(searches: int, settings: int) -> Found:
    """Each setting's true speed is drawn on its own, with a standard deviation of 10%."""
    rng, choices = random.Random(0), list(combinations({"x": list(range(settings))}))
    truths = ({n: rng.gauss(0, 0.1) for n in range(settings)} for _ in range(searches))
    return _found([(truth, *_search(truth, choices, rng)) for truth in truths])


def smooth(searches: int) -> Found:
    """Four keys of six values. Each has one best value, and costs 4% a step away from it."""
    rng, choices = random.Random(0), list(combinations({k: [*range(6)] for k in "abcd"}))
    done = []
    for _ in range(searches):
        best = {key: rng.randrange(6) for key in "abcd"}
        steps = (sum(abs(choice[key] - best[key]) for key in best) for choice in choices)
        truth = {place: -0.04 * distance for place, distance in enumerate(steps)}
        done.append((truth, *_search(truth, choices, rng)))
    return _found(done)


def confirmed_among_equals(searches: int, settings: int, runs: int | str) -> float:
    """The share of searches, in percent, whose pick then beats its untuned settings."""
    rng, choices = random.Random(0), list(combinations({"x": list(range(settings))}))
    truth, study = dict.fromkeys(range(settings), 0.0), study_of(runs)
    gains = 0
    for _ in range(searches):
        speeds = {"a": truth[0], "b": truth[_search(truth, choices, rng)[0]]}

        def speed(name: str, speeds: dict[str, float] = speeds) -> float:
            return math.exp(speeds[name] + rng.gauss(0, NOISE))

        result = one_study(study, Design(is_open_ended=runs == "auto"), rng, speed)
        gains += result.verdict == "faster" and result.holds_overall
    return 100 * gains / searches


def main(searches: int) -> None:
    rows: list[list[object]] = []
    for settings in (16, 64):
        found = unrelated(searches, settings)
        confirmed = (confirmed_among_equals(searches, settings, runs) for runs in (4, "auto"))
        rows.append([str(settings), *found, 25 * found.trials / settings, *confirmed])
    found = smooth(searches // 20)
    rows.append(["1,296, smooth", *found, 25 * found.trials / 6**4, None, None])
    columns = ["settings", "picks within 2%, %", "mean loss, %", "trials", "% of a four-run grid"]
    columns += ["false gains with 4 runs, %", "with auto"]
    print(markdown_table(Table("", columns, rows)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
