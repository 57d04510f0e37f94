"""Check what ran: does the running server agree with the study?"""

from collections.abc import Iterator
from typing import Any

from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.differences.settings import agree
from enginebench.analyse.evidence import Evidence
from enginebench.errors import FailureKind
from enginebench.results.record import Observed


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
