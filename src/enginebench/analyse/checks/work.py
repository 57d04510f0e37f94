"""Did every variant do the same work, and all of it?"""

from collections.abc import Iterator

from enginebench.analyse.checks.finding import Finding, Status
from enginebench.analyse.checks.prompts import (
    LENGTH_TOLERANCE,
    TOOLS_DROPPED,
    has_tools_in_prompt,
    unequal_prompts,
)
from enginebench.analyse.evidence import Evidence
from enginebench.analyse.metrics import LENGTH_DEPENDENT
from enginebench.analyse.row import Row, mean_of, values
from enginebench.client.failures import advice_for


def errors(evidence: Evidence) -> Iterator[Finding]:
    for variant, cells in evidence.by_variant().items():
        findings = [
            Finding("fail", f"run {record.run} failed: {record.error}", variant)
            for record in evidence.records.get(variant, [])
            if record.status != "ok"
        ]
        findings += [
            Finding(*_failures(rows, evidence.max_error_pct), variant, cell)
            for cell, rows in cells.items()
            if any(values(rows, "requests_failed"))
        ]
        yield from findings
        if findings:
            continue
        if any(values(rows, "requests_failed") for rows in cells.values()):
            resent = sum(sum(values(rows, "requests_resent")) for rows in cells.values())
            again = f" {resent:,} met a connection that was closing, and went out again."
            yield Finding("pass", "no request failed." + (again if resent else ""), variant)
        else:
            yield Finding("skipped", "not checked: failed requests were not counted.", variant)


def _failures(rows: list[Row], allowed_pct: float) -> tuple[Status, str]:
    failed = sum(values(rows, "requests_failed"))
    total = failed + sum(values(rows, "requests_ok"))
    words = f"{failed:,} of {total:,} requests failed."
    words += "".join(f" The first: {e.rstrip('.')}." for e in values(rows, "first_error")[:1])
    if failed == total:
        return "fail", f"{words} {_advice(rows)}"
    words += f" That is {100 * failed / total:.3g}%; figures cover the rest only."
    if 100 * failed / total <= allowed_pct:
        return "warn", f"{words} Up to {allowed_pct:g}% may fail."
    return "fail", f"{words} {_advice(rows)} max_error_pct (--max-error-pct) allows a share."


def _advice(rows: list[Row]) -> str:
    return advice_for(next(iter(values(rows, "first_error_kind")), None))


def lengths(evidence: Evidence) -> Iterator[Finding]:
    groups = evidence.by_variant()
    compared = set()
    for pair in evidence.pairs:
        for cell, base in groups.get(pair.baseline, {}).items():
            other = groups.get(pair.candidate, {}).get(cell, [])
            # A round that ends by time, or a search, draws a different sample on each side.
            workload = evidence.study and evidence.study.workloads[cell.workload]
            is_natural = _is_natural(base + other)
            if is_natural and other and (words := _unequal_answers(base, other)):
                yield Finding("warn", words, pair.candidate, cell, pair.baseline, LENGTH_DEPENDENT)
            if other and (words := unequal_prompts(evidence, pair, cell)):
                yield Finding("fail", words, pair.candidate, cell, pair.baseline)
                continue
            if workload and (workload.duration_s or workload.search):
                continue
            fixed = {"input_tokens": "prompts"} | (
                {} if is_natural else {"output_tokens": "outputs"}
            )
            for column, what in fixed.items():
                a, b = mean_of(base, column), mean_of(other, column)
                if not (a and b):
                    continue
                compared |= {pair.baseline, pair.candidate}
                if _differ(a, b):
                    message = (
                        f"{what} average {b:,.0f} tokens against {a:,.0f}, so the two did "
                        "different work. Use the same lengths, tokenizer and template."
                    )
                    yield Finding("fail", message, pair.candidate, cell, pair.baseline)
    for variant, cells in groups.items():
        found = [Finding(*f, variant, cell) for cell, rows in cells.items() for f in _lengths(rows)]
        if has_tools_in_prompt(evidence, variant) is False:
            found.append(Finding("warn", TOOLS_DROPPED, variant))
        every = [row for rows in cells.values() for row in rows]
        yield from found
        if not found and _is_natural(every) and values(every, "output_tokens"):
            yield Finding(
                "pass", "prompts had the length asked for; answers could end early.", variant
            )
        elif not found and values(every, "output_tokens") and values(every, "short_outputs"):
            yield Finding("pass", "every prompt and output had the length asked for.", variant)
        elif not found and variant in compared:
            yield Finding("pass", "mean lengths match those of the other side.", variant)
        elif not found:
            yield Finding("skipped", "not checked: lengths are not known.", variant)


def _differ(a: float, b: float) -> bool:
    return abs(a - b) > max(LENGTH_TOLERANCE * a, 1)


def _is_natural(rows: list[Row]) -> bool:
    return "natural" in values(rows, "stop")


def _unequal_answers(base: list[Row], other: list[Row]) -> str | None:
    a, b = mean_of(base, "output_tokens"), mean_of(other, "output_tokens")
    judged = "only the time to first token and the time per output token are judged."
    if a is None or b is None:
        return f"the answers' lengths are not known, so {judged}"
    if _differ(a, b):
        return f"answers average {b:,.1f} tokens against {a:,.1f}, so {judged}"
    return None


def _lengths(rows: list[Row]) -> Iterator[tuple[Status, str]]:
    total = sum(values(rows, "requests_ok"))
    of_total = f" of {total:,}" if total else ""
    uncounted = sum(values(rows, "requests_without_usage"))
    if uncounted and values(rows, "output_tokens"):
        yield (
            "warn",
            "the server sent no usage, so the tokenizer counted the output, and may be off.",
        )
    elif uncounted:
        yield (
            "warn",
            "the server sent no usage, so tokens are not counted. Name the tokenizer. If the "
            "answers are mostly spaces or one repeated character, no tokenizer can count them.",
        )
    if _is_natural(rows) and total and not values(rows, "ttft_ms"):
        yield "warn", "every answer ended before any text. Use real prompts, or the chat route."
    if (short := sum(values(rows, "short_outputs"))) and not _is_natural(rows):
        # Text that is tokenized again can come out a little shorter than it was generated.
        mean, longest = (
            mean_of(rows, "output_tokens") or 0,
            max(values(rows, "output_tokens_max") or [0]),
        )
        yield (
            "warn" if uncounted and 0.9 * longest < mean and short < total else "fail",
            f"{short:,}{of_total} outputs were shorter than asked for (mean {mean:,.1f} tokens), "
            "which is less work. The server must honour ignore_eos and have room in its context. "
            "If it cannot, set `stop: natural` (--stop natural).",
        )
    if (long := sum(values(rows, "long_outputs"))) and not uncounted:
        yield "warn", f"{long:,}{of_total} outputs were longer than max_tokens allows."
    if (cut := sum(values(rows, "cut_outputs"))) and _is_natural(rows):
        yield (
            "warn",
            f"the server ended {cut:,}{of_total} answers at a limit of its own, before the model "
            "did. Raise its context length (context_length) or its limit on output tokens.",
        )
    if cut := sum(values(rows, "cut_prompts")):
        kept = max(values(rows, "cut_prompt_tokens"), default=0)
        yield (
            "fail",
            f"the server cut {cut:,}{of_total} prompts to {kept:,.0f} tokens or fewer, which is "
            "less work. In a conversation, such a server drops the early turns. Raise its context "
            "length (context_length), or send shorter prompts or fewer turns.",
        )
    elif wrong := sum(values(rows, "wrong_prompts")):
        yield (
            "warn",
            f"the server counted {wrong:,}{of_total} prompts at another length than asked for "
            f"(mean {mean_of(rows, 'input_tokens') or 0:,.1f}), and its count is reported. "
            "Name the tokenizer that it uses, and see that the prompts fit its context length.",
        )
