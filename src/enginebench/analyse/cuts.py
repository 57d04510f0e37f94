"""Finds the prompts of which the server dropped a part, to fit its context length."""

import polars as pl

from enginebench.workloads.text import LEAD_TOKENS

_CUT_BELOW = 0.8  # of a prompt's length; another tokenizer explains a smaller shortfall


def whole_prompt_tokens() -> pl.Expr:
    """Return the length of each prompt, also where the server plainly left cached tokens out."""
    counted, cached = pl.col("input_tokens"), pl.col("cached_tokens")
    return counted + (cached * (cached > counted)).fill_null(0)


def is_prompt_cut() -> pl.Expr:
    """Return an expression over the requests table. It is null where a length is unknown."""
    c = pl.col
    counted, asked = c("input_tokens"), c("asked_input_tokens")
    # Some servers leave what a cache served out of their count.
    with_shared = counted + c("shared_tokens") * asked.is_not_null()
    is_short = with_shared + LEAD_TOKENS < _CUT_BELOW * pl.coalesce(asked, "least_input_tokens")
    # A later turn's least length builds on the server's own count, so it needs no allowance.
    has_not_grown = whole_prompt_tokens() <= c("least_input_tokens")
    return pl.when(c("turn") > 1, asked.is_null()).then(has_not_grown).otherwise(is_short)
