"""enginebench compare"""

import argparse
from collections.abc import Iterator
from textwrap import shorten

from enginebench.analyse import wording
from enginebench.analyse.cells import add_roofline_shares
from enginebench.analyse.differences.difference import SideDifference
from enginebench.analyse.differences.folders import between_variants
from enginebench.analyse.evidence import Evidence, Limit
from enginebench.analyse.gate import gate, with_answers
from enginebench.analyse.summarise import verdicts_on
from enginebench.cli.common import hardware_flag, peaks_of, print_json, roofline_of
from enginebench.errors import InputError
from enginebench.importers.collect import collect
from enginebench.printable import plain
from enginebench.report.exports import escape_markdown, markdown_verdicts
from enginebench.report.tables import exit_status
from enginebench.report.terminal import show_verdicts

_MOST_DIFFERENCES = 40
_Differences = dict[tuple[str, str], list[SideDifference]]


def main(arguments: argparse.Namespace) -> int:
    threshold_pct = arguments.fail_on_regression
    if arguments.fail_if_unsure and threshold_pct is None and not arguments.fail_if_differs:
        raise InputError("--fail-if-unsure is a part of the gate. Add --fail-on-regression PCT.")
    evidence, notes = collect(arguments.files, arguments.decimal)
    if arguments.margin is not None:
        evidence.margin_pct = arguments.margin
    _apply_limits(evidence, arguments)
    verdicts, unmatched = verdicts_on(evidence), _unmatched(evidence)
    verdicts.notes = notes + unmatched
    has_other_use = arguments.model or evidence.study
    is_empty = not (verdicts.comparisons or verdicts.withheld)
    if is_empty and (threshold_pct is not None or not has_other_use):
        raise InputError(_nothing_to_compare(evidence))
    outcome = None
    if threshold_pct is not None:
        outcome = gate(
            verdicts,
            threshold_pct,
            unmatched=len(unmatched),
            fail_if_unsure=arguments.fail_if_unsure,
        )
    if arguments.fail_if_differs:
        outcome = with_answers(outcome, verdicts, fail_if_unsure=arguments.fail_if_unsure)
    pairs = [(pair.baseline, pair.candidate) for pair in evidence.pairs]
    differences = {pair: between_variants(evidence, *pair) for pair in pairs}
    if arguments.json:
        listed = [
            {"baseline": baseline, "candidate": candidate} | one.model_dump(mode="json")
            for (baseline, candidate), found in differences.items()
            for one in found
        ]
        more = {"differences": listed} | ({"gate": outcome.model_dump()} if outcome else {})
        print_json(verdicts.as_json() | more)
    elif arguments.markdown:
        print(markdown_verdicts(verdicts, outcome), end="")
        for title, lines in _to_read(differences):
            print(f"\n### {escape_markdown(title)}\n")
            print("\n".join(f"- {escape_markdown(line)}" for line in lines))
    else:
        show_verdicts(verdicts)
        for title, lines in _to_read(differences):
            print(plain("\n  ".join([title, *lines])), end="\n\n")
        if outcome:
            print(plain(outcome.message))
    return int(bool(outcome and not outcome.passed) or exit_status(verdicts))


def _to_read(differences: _Differences) -> Iterator[tuple[str, list[str]]]:
    """Yield a title and lines for each pair. Pairs with the same differences share one list."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for (baseline, candidate), found in differences.items():
        # Two images can differ in hundreds of packages, which must not crowd out the rest.
        ordered = sorted(found, key=lambda one: one.key.startswith("package."))
        lines = [shorten(one.message, 400) for one in ordered[:_MOST_DIFFERENCES]]
        if (more := len(found) - len(lines)) > 0:
            lines.append(f"{more:,} more are in the output of --json.")
        alike.setdefault(tuple(lines), []).append(f"{baseline} against {candidate}")
    for shared, pairs in alike.items():
        yield f"Differences, {wording.listed(pairs)}", list(shared) or ["Nothing differs."]


def _apply_limits(evidence: Evidence, arguments: argparse.Namespace) -> None:
    if bool(arguments.model) != bool(arguments.hardware):
        raise InputError("The roofline needs both --model and --hardware. Add the other one.")
    if (arguments.quantization or arguments.kv_dtype) and not arguments.model:
        raise InputError(
            "--quantization and --kv-dtype shape the roofline. Add --model and --hardware."
        )
    if arguments.model:
        roofline = roofline_of(
            arguments.model,
            peaks_of(hardware_flag(arguments.hardware)),
            arguments.tensor_parallel,
            arguments.quantization,
            arguments.kv_dtype,
        )
        limit = Limit(roofline, is_speculative=arguments.speculative)
        evidence.limits = dict.fromkeys(evidence.variants, limit)
    for row in evidence.rows:
        row.input_tokens = row.input_tokens or arguments.input_tokens
        row.output_tokens = row.output_tokens or arguments.output_tokens
        add_roofline_shares(row, evidence.limits.get(row.variant, Limit()))


def _nothing_to_compare(evidence: Evidence) -> str:
    groups = evidence.by_variant()
    if len(groups) < 2:
        return (
            f'Every run belongs to one variant, "{next(iter(groups), "")}". Add a second, or name '
            "each file's variant: old=a.json new=b.json."
        )
    listed = "; ".join(f"{name} has {', '.join(map(str, cells))}" for name, cells in groups.items())
    return f"The variants have no cell with a figure in common: {listed}."


def _unmatched(evidence: Evidence) -> list[str]:
    groups = evidence.by_variant()
    return [
        f"{cell} is not compared: only one of {pair.baseline} and {pair.candidate} has it."
        for pair in evidence.pairs
        for cell in sorted(groups[pair.baseline].keys() ^ groups[pair.candidate].keys(), key=str)
    ]
