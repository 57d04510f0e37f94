"""The mean and percentiles of a column of timings."""

import polars as pl

_PERCENTILES = (50, 90, 95, 99)


def percentile(column: pl.Expr, percent: int) -> pl.Expr:
    """Null where no value of the sample lies beyond it: a p99 needs 100 values, and a p95 20."""
    is_carried = column.count() * (100 - percent) >= 100 if percent > 50 else pl.lit(True)
    return pl.when(is_carried).then(column.quantile(percent / 100, "linear"))


def distribution(column: pl.Series) -> dict[str, float | None]:
    """A column of lists is pooled. Percentiles are interpolated linearly."""
    numbers = column.explode() if column.dtype == pl.List else column
    timings = pl.col(column.name)
    figures = {"mean": timings.mean()} | {f"p{p}": percentile(timings, p) for p in _PERCENTILES}
    # One at a time, since each takes a copy of what may be by far the largest column.
    return {name: numbers.to_frame().select(figure).item() for name, figure in figures.items()}
