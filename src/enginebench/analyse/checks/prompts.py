"""Did two servers make the same prompts of the same requests? `lengths` reports the answer."""

import polars as pl

from enginebench.analyse.cuts import whole_prompt_tokens
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.row import CellId
from enginebench.study.schema import Comparison

LENGTH_TOLERANCE = 0.02
_ONE_PROMPT_TOLERANCE = 0.1
# The words that we add to a prompt differ from round to round, and so may their tokens.
_LEAST_DIFFERENCE_TOKENS = 16
TOOLS_DROPPED = (
    "the server accepted the tools and left them out of the prompt, which is less work than "
    "your traffic asks for. Use a model whose chat template shows tools."
)


def prompt_counts(requests: pl.DataFrame) -> pl.DataFrame:
    """Return the server's count of each prompt that came from the user's file."""
    return requests.select("prompt_hash", tokens=whole_prompt_tokens()).drop_nulls()


def has_tools_in_prompt(evidence: Evidence, variant: str) -> bool | None:
    """Return None where no tools were sent, or where nothing shows what became of them."""
    said = {record.tools_in_prompt for record in evidence.good_records(variant)} - {None}
    return all(said) if said else None


def unequal_prompts(evidence: Evidence, pair: Comparison, cell: CellId) -> str | None:
    """Say how the two sides' prompts differ in a cell, or return None if they do not."""
    names = pair.baseline, pair.candidate
    by_tools = {has_tools_in_prompt(evidence, name): name for name in names}
    workload = evidence.study and evidence.study.workloads[cell.workload]
    if workload and workload.sessions and by_tools.keys() == {True, False}:
        return (
            f"{by_tools[True]} put the tools in the prompt and {by_tools[False]} left them out, "
            "so the two did different work. Give both a chat template that shows tools."
        )
    sides = [evidence.prompt_counts.get((name, cell), []) for name in names]
    if not all(sides):
        return None
    first, second = (pl.concat(runs).group_by("prompt_hash").mean() for runs in sides)
    both = first.join(second, "prompt_hash", suffix="_other")
    return _unequal_counts(both) if both.height else None


def _unequal_counts(both: pl.DataFrame) -> str | None:
    base, other = pl.col("tokens"), pl.col("tokens_other")
    allowed = (_ONE_PROMPT_TOLERANCE * base).clip(_LEAST_DIFFERENCE_TOKENS)
    far_apart = both.filter((other - base).abs() > allowed)
    a, b = (far_apart if far_apart.height else both).select(base.mean(), other.mean()).row(0)
    if far_apart.is_empty() and abs(a - b) <= max(LENGTH_TOLERANCE * a, _LEAST_DIFFERENCE_TOKENS):
        return None
    return (
        f"for {far_apart.height or both.height:,} of {both.height:,} requests that both were sent, "
        f"the prompts average {b:,.0f} tokens against {a:,.0f}, so the two did different work. "
        "Use the same tokenizer and chat template, and see that both put the tools in the prompt."
    )
