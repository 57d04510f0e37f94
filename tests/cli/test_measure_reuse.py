"""What `measure` says of conversations and of the prefix cache."""

import pytest

from tests.standins.server import serving

FLAGS = ("--model", "served", "--route", "chat", "--turns", 3, "--requests", 2, "--warmup", 0)
SIZES = ("--input-tokens", 300, "--output-tokens", 4)


@pytest.mark.parametrize(
    ("server_flags", "words"),
    [
        (("--cache", "reported"), ("in later turns", "by the server's count", "cache, reuse")),
        (("--ttft-ms", 60), ("WARN reuse", "the prefix cache is likely off")),
    ],
)
def test_measure_shows_the_turns_and_judges_the_reuse(cli, server_flags, words):
    with serving(*server_flags) as server:
        output = cli("measure", "--url", server.url, *FLAGS, *SIZES)
    for part in words:
        assert part in output
