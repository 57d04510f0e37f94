"""Was speculation tried on text that can show what it gains?"""

from collections.abc import Iterator

from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.repeats import Repeats
from enginebench.analyse.row import Row, mean_of

_GENERATED = (
    "it speculates on generated sentences, which are easier to guess than real text and flatter "
    "speculation. Give the workload your own `prompts`."
)
_UNRECORDED = (
    "not checked: an earlier release stored these runs, and did not record whether prompts or "
    "answers repeat, which flatters speculation. Measure again with --remeasure."
)
_MORE_PROMPTS = (
    "Use a file with more `prompts` than the workload sends, warm-ups included. Each load starts "
    "at the top of the file, so give each load a workload and a file of its own."
)
_NEW_SERVER = (
    "A server at a `url` outlives a run, and every run sends the same prompts from the top of the "
    "file. Give the variant a `command` instead, so that each run starts a new server, and use "
    "more `prompts` than one run sends."
)
_MOST_REPEATED_SHARE = 0.05
"""Real traffic has a few repeats too."""


def speculation(evidence: Evidence) -> Iterator[Finding]:
    for variant, cells in evidence.by_variant().items():
        if not (variant in evidence.limits and evidence.limits[variant].is_speculative):
            continue
        for cell, rows in cells.items():
            repeats = evidence.repeats.get((variant, cell), Repeats())
            if evidence.study:
                has_own_prompts = bool(evidence.study.workloads[cell.workload].prompts)
            elif repeats.requests:
                has_own_prompts = repeats.own_prompts > 0
            else:
                continue  # another tool's file does not say what was sent
            is_natural = rows[0].stop == "natural"
            is_at_url = bool(evidence.study and evidence.study.variants[variant].url)
            if not has_own_prompts:
                yield Finding("warn", _GENERATED, variant, cell)
            elif warnings := list(_flattering(repeats, is_natural, is_at_url)):
                yield from (Finding("warn", words, variant, cell) for words in warnings)
            elif repeats.unrecorded:
                yield Finding("skipped", _UNRECORDED, variant, cell)
            else:
                yield Finding("pass", _accepted(rows), variant, cell)


def _flattering(repeats: Repeats, is_natural: bool, is_at_url: bool) -> Iterator[str]:
    """Yield a warning for each kind of repeat that makes drafts easier than in real traffic."""
    allowed = _MOST_REPEATED_SHARE * repeats.requests
    of_all = f"of {repeats.requests:,}"
    if repeats.repeated_prompts > allowed:
        yield (
            f"{repeats.repeated_prompts:,} {of_all} requests repeat a prompt that the server had "
            "already answered. Drafts can copy the earlier answer, which flatters speculation. "
            f"{_NEW_SERVER if is_at_url else _MORE_PROMPTS}"
        )
    elif repeats.repeated_answers > allowed:
        yield (
            f"{repeats.repeated_answers:,} {of_all} answers repeat an earlier answer word for "
            "word. Drafts can copy the earlier answer, which flatters speculation. Use `prompts` "
            "that differ more."
        )
    if repeats.looping_answers > allowed:
        advice = (
            "Use `route: chat`, other `prompts` or a larger model."
            if is_natural
            else "A model that is held past the end of its answer often loops: set `stop: natural`."
        )
        yield (
            f"{repeats.looping_answers:,} {of_all} answers end in a loop that repeats their own "
            f"text. A loop is easy to guess, which flatters speculation. {advice}"
        )


def _accepted(rows: list[Row]) -> str:
    share, length = mean_of(rows, "acceptance_pct"), mean_of(rows, "tokens_per_step")
    if length is None:
        return "the prompts are real. The server does not say how much it accepted."
    accepted = "nothing was proposed" if share is None else f"{share:.0f}% of drafts were accepted"
    return f"on real prompts {accepted}, for {length:.2f} tokens a step."
