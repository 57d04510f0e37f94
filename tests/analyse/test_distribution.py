import numpy as np
import polars as pl
import pytest

from enginebench.analyse.distribution import distribution


def test_the_gaps_of_all_requests_are_pooled():
    gaps = np.random.default_rng(0).gamma(2, 10, 300).astype("f").tolist()
    column = pl.Series([gaps[:7], [], gaps[7:]], dtype=pl.List(pl.Float32))
    expected = [np.mean(gaps), *np.percentile(gaps, [50, 90, 95, 99])]
    assert list(distribution(column).values()) == pytest.approx(expected)


def test_missing_timings_are_left_out():
    assert distribution(pl.Series([1.0, None, 3.0]))["mean"] == 2
    assert set(distribution(pl.Series([None], dtype=pl.Float64)).values()) == {None}


@pytest.mark.parametrize(
    ("count", "missing"),
    [(3, {"p90", "p95", "p99"}), (19, {"p95", "p99"}), (20, {"p99"}), (99, {"p99"}), (100, set())],
)
def test_a_percentile_that_the_sample_cannot_carry_is_missing(count, missing):
    figures = distribution(pl.Series(range(count), dtype=pl.Float64))
    assert {name for name, value in figures.items() if value is None} == missing
