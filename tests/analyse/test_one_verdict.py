"""One gap has one verdict and one figure, wherever it is shown."""

import pytest

from enginebench.analyse.evidence import Evidence
from enginebench.analyse.row import Row
from enginebench.analyse.summarise import verdicts_on
from enginebench.study.schema import Comparison, Study


def judged(sides, cells=1, **more):
    rows = [
        Row(name, run, "w", users, output_tokens_per_s=figure)
        for name, figures in sides.items()
        for run, figure in enumerate(figures, 1)
        for users in range(1, cells + 1)
    ]
    pairs = [Comparison(baseline="a", candidate=name) for name in list(sides)[1:]]
    return verdicts_on(Evidence(rows, pairs, **more))


@pytest.mark.parametrize(("cells", "is_sure"), [(1, True), (3, False)])
def test_the_ranking_ties_two_variants_unless_their_comparison_is_sure(cells, is_sure):
    sides = {"a": [100, 102, 104, 106], "b": [95, 97, 99, 101], "c": [80, 81, 82, 83]}
    verdicts = judged(sides, cells)
    assert [rank.tied_with_best for rank in verdicts.ranking] == [True, not is_sure, False]
    assert verdicts.headline[0].winner == ("a" if is_sure else None)
    assert "could be chance" not in verdicts.model_dump_json()


def test_the_gap_that_could_be_seen_is_a_figure_of_the_comparison_that_is_named():
    rows = [
        Row(name, run, "w", 1, output_tokens_per_s=speed + 4 * run, tpot_ms=20 + 2 * run)
        for name, speed in (("a", 100), ("b", 104))
        for run in range(4)
    ]
    verdicts = verdicts_on(Evidence(rows, [Comparison(baseline="a", candidate="b")]))
    (caveat,) = verdicts.headline[0].caveats
    throughput = verdicts.comparisons[0]
    assert f"For throughput at 1 user, runs vary by {throughput.noise_pct:.0f}%" in caveat
    assert f"one side is {throughput.detectable_pct:.0f}% lower" in caveat


@pytest.mark.parametrize("objective", ["ttft_ms", "ttft_p95_ms"])
def test_a_p95_is_judged_only_where_it_is_the_objective(objective):
    study = Study.model_validate(
        {
            "name": "s",
            "model": "m",
            "variants": {name: {"engine": "custom", "command": ["serve"]} for name in "ab"},
            "workloads": {"w": {"input_tokens": 16, "output_tokens": 6, "concurrency": [1]}},
            "objective": {"metric": objective},
        }
    )
    rows = [
        Row(name, run, "w", 1, ttft_ms=50 + run, ttft_p95_ms=tail + run, requests_ok=20)
        for name, tail in (("a", 100), ("b", 200))
        for run in range(4)
    ]
    verdicts = verdicts_on(Evidence(rows, [Comparison(baseline="a", candidate="b")], study=study))
    assert {result.metric for result in verdicts.comparisons} == {"ttft_ms", objective}
    assert verdicts.ranked_by.metric == objective
