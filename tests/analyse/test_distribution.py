import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from enginebench.analyse.distribution import distribution

gaps = st.floats(0, 1e6, width=32) | st.floats(20, 20.125, width=32) | st.just(0.0)


@given(st.lists(st.lists(st.lists(gaps, max_size=30), max_size=4), min_size=1, max_size=3))
def test_pooled_gaps_have_numpys_percentiles(parts):
    column = pl.concat([pl.Series(p, dtype=pl.List(pl.Float32)) for p in parts], rechunk=False)
    pooled = [gap for part in parts for request in part for gap in request]
    figures = list(distribution(column).values())
    if pooled:
        expected = [np.mean(pooled), *np.percentile(pooled, [50, 90, 99])]
        assert figures == pytest.approx(expected, rel=1e-9)
    else:
        assert figures == [None] * 4


def test_missing_timings_are_left_out():
    assert distribution(pl.Series([1.0, None, 3.0])) == pytest.approx(
        {"mean": 2, "p50": 2, "p90": 2.8, "p99": 2.98}
    )
    assert set(distribution(pl.Series([None], dtype=pl.Float64)).values()) == {None}
