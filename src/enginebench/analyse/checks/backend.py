"""Check what ran: does the running server agree with the study?"""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.evidence import Evidence
from enginebench.errors import FailureKind
from enginebench.results.record import Observed

_POOL_TOLERANCE = 0.02
_LARGEST_BLOCK = 256


def agree(key: str, first: Any, second: Any) -> bool:
    if key == "kv_cache_tokens" and first and second:  # engines round the pool to whole blocks
        return bool(abs(first - second) <= max(_POOL_TOLERANCE * first, _LARGEST_BLOCK))
    if key == "version":  # a build adds `+cu129` or `.post1` to what its image's tag says
        first, second = (
            str(v).split("+")[0].split("-")[0].split(".post")[0] for v in (first, second)
        )
        return bool(first == second or not first[:1].isdigit())
    return bool(first == second)


def differing(expected: dict[str, Any], found: dict[str, Any]) -> dict[str, str]:
    """Return a message for each key whose value in the server is not the study's."""
    return {
        key: (
            f"the study asks for {key} {expected[key]}, but the server ran with {found[key]}. "
            "Check its image and args, and its log for a setting that it changed."
        )
        for key in found
        if key in expected and not agree(key, expected[key], found[key])
    }


def judged_records(evidence: Evidence, variant: str) -> list[Observed]:
    """Return the runs that finished, and those that were stopped for what was read back."""
    records = evidence.records.get(variant, [])
    stopped = [record for record in records if record.failure == FailureKind.NOT_AS_ASKED]
    return [*evidence.good_records(variant), *stopped]


def backend(evidence: Evidence) -> Iterator[Finding]:
    for variant in evidence.variants:
        records = judged_records(evidence, variant)
        findings = dict.fromkeys(f for record in records for f in _judge(variant, record))
        yield from findings or [
            Finding("skipped", "unproved: nothing was read back from the server.", variant)
        ]


def _judge(variant: str, record: Observed) -> Iterator[Finding]:
    expected, found = record.expected, dict(record.read_back)
    probe = record.cache_probe
    if probe and expected.get("prefix_cache") is False and not probe.shows_a_cache:
        found.setdefault("prefix_cache", False)  # where no log says, the timing does
    wrong = differing(expected, found)
    yield from (Finding("fail", message, variant) for message in wrong.values())
    if record.exposed:
        message = 'the server listens on every address. Give it "{host}" to keep it on loopback.'
        yield Finding("warn", message, variant)
    if unproved := [key for key in record.to_prove if key not in found]:
        message = f"{', '.join(unproved)} unproved: neither the server nor its log says."
        yield Finding("warn", message, variant)
    elif record.to_prove and not wrong:
        proved = ", ".join(f"{key} {found[key]}" for key in record.to_prove)
        yield Finding("pass", f"read back {proved}.", variant)
