"""Chunk times that are not token times. The server makes a token every 20 ms from 100 ms on."""

import pytest

from enginebench.analyse.cells import row_of
from enginebench.analyse.checks.client import client
from enginebench.analyse.checks.stream import stream
from enginebench.analyse.evidence import Evidence, Limit
from enginebench.analyse.notes import stream_notes
from enginebench.client.request import Outcome
from enginebench.results.tables import RawTables, raw_table, requests_table
from enginebench.study.schema import Comparison
from enginebench.study.workload import Cell, Workload
from tests.client.streams import DONE, event, framed, receive, text

WORKLOAD = Workload(input_tokens=32, output_tokens=64)
LATENCIES = {"ttft_ms", "tpot_ms"}
counters = pytest.mark.parametrize("count", [None, lambda words: len(words.split())])


def made(token):
    return 100 + 20 * token


def answer(chunks, total, count=None, **details):
    """Each chunk is when it arrived and its text. The stream ends with the last token."""
    usage = {"completion_tokens": total, "completion_tokens_details": details}
    end = text("chat", "", finish="length") + event({"usage": usage}) + DONE
    writes = [(ms, text("chat", words)) for ms, words in chunks]
    return receive(
        framed([*writes, (max(made(total - 1), *(ms for ms, _ in chunks), 0), end)]), count
    )


def released(size, total=64):
    """`size` chunks at a time, each in a write of its own."""
    return [(made(i // size * size + size - 1) + 0.03 * (i % size), " tok") for i in range(total)]


def row_from(outcomes, variant="a", rate=None):
    labels = {"cell": "c", "round": 1, "phase": "measured"}
    window_s = max(outcome.end_s for outcome in outcomes)
    rounds = [labels | {"started": 0, "window_s": window_s, "client_cpu_share": 0.1}]
    tables = RawTables(
        requests_table(outcomes, **labels), raw_table("rounds", rounds), raw_table("telemetry")
    )
    return row_of(variant, 1, Cell("w", WORKLOAD, rate=rate), tables)


def judged(outcome, **limit):
    row = row_from([outcome])
    (finding,) = stream(Evidence([row], limits={"a": Limit(**limit)}))
    return row, finding


@pytest.mark.parametrize(
    "chunks", [released(32), [(made(31), " tok" * 32), (made(63), " tok" * 32)]]
)
def test_text_that_comes_in_bursts_gets_no_latency_verdict(chunks):
    row, finding = judged(answer(chunks, 64))
    assert (finding.status, "bursts of 32" in finding.message) == ("warn", True)
    assert finding.withholds >= LATENCIES
    assert "output_tokens_per_s" not in finding.withholds
    assert row.tpot_ms == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(
    ("chunks", "total"),
    [
        (released(64), 64),
        (released(6, 6), 6),
        ([(made(63), " tok")] * 64, 64),
        ([(made(63), " tok" * 64)], 64),
    ],
)
def test_an_answer_that_comes_all_at_once_has_no_tpot(chunks, total):
    row, finding = judged(answer(chunks, total))
    assert (row.tpot_ms, row.itl_ms) == (None, None)
    assert "all at once" in finding.message
    assert finding.withholds >= LATENCIES


def test_a_start_that_a_parser_holds_back_is_noticed():
    chunks = [(made(19), " tok" * 20), *((made(i), " tok") for i in range(20, 64))]
    row, finding = judged(answer(chunks, 64))
    assert ("began with a burst" in finding.message, row.tpot_ms) == (True, pytest.approx(20))


def test_text_that_is_cut_finer_than_tokens_is_noticed():
    _, finding = judged(answer([(100 + 5 * i, "a") for i in range(256)], 64))
    assert "4.0 chunks for each token" in finding.message


@pytest.mark.parametrize(
    "chunks",
    [
        released(1),
        released(4),
        [(made(i + 3), " tok" * 4) for i in range(0, 64, 4)],
        [(made(i + 1), "中") for i in range(0, 64, 2)],
    ],
)
def test_steps_of_a_few_tokens_stay_honest(chunks):
    row, finding = judged(answer(chunks, 64))
    assert (finding.status, row.tpot_ms) == ("pass", pytest.approx(20, rel=0.01))


def test_a_stall_does_not_turn_the_other_gaps_into_a_burst():
    chunks = [(made(i) + 60_000 * (i > 30), " tok") for i in range(64)]
    assert judged(answer(chunks, 64))[1].status == "pass"


def test_long_steps_pass_where_speculation_is_declared():
    chunks = [(100, " tok"), *((made(i), " tok" * 16) for i in (16, 32, 48, 64))]
    assert judged(answer(chunks, 65), is_speculative=True)[1].status == "pass"


@counters
@pytest.mark.parametrize("details", [{"reasoning_tokens": 30}, {}])
def test_hidden_reasoning_is_in_ttft_and_not_in_tpot(count, details):
    row, finding = judged(answer([(made(i), " tok") for i in range(30, 40)], 40, count, **details))
    assert (row.ttft_ms, row.tpot_ms, row.output_tokens) == pytest.approx((700, 20, 40))
    (note,) = stream_notes([row])
    assert "first token includes the thinking" in note
    assert finding.withholds & LATENCIES == {"ttft_ms"}


@counters
@pytest.mark.parametrize("size", [1, 4])
def test_reasoning_that_is_streamed_is_not_hidden(count, size):
    chunks = [(made(i + size - 1), " tok" * size) for i in range(0, 48, size)]
    row, finding = judged(answer(chunks, 48, count, reasoning_tokens=30))
    assert (finding.status, row.tpot_ms) == ("pass", pytest.approx(20))


@counters
@pytest.mark.parametrize(
    "shown",
    [range(39), range(10), [*range(5), *range(35, 40)], [i for i in range(40) if i % 7 != 3]],
)
def test_special_tokens_count_where_they_were_made(count, shown):
    row, finding = judged(answer([(made(i), " tok") for i in shown], 40, count))
    assert (row.tpot_ms, row.e2e_ms) == pytest.approx((20, made(39)))
    assert (finding.status, row.output_tokens_per_s) == ("pass", pytest.approx(40 / 0.88))


def test_special_tokens_are_not_taken_for_thinking_when_the_batch_shrinks():
    times = [100 + 60 * min(i, 20) + 20 * max(i - 20, 0) for i in range(32)]
    chunks = [(ms, " tok") for i, ms in enumerate(times) if not 22 <= i < 27]
    row, finding = judged(answer(chunks, 32, lambda words: len(words.split())))
    assert (finding.status, row.hidden_tokens, row.thinking_tokens) == ("pass", 5, 0)


def test_tokens_that_there_was_no_time_to_make_win_nothing():
    writes = [(made(i), text("chat", " tok")) for i in range(10)]
    end = event({"usage": {"completion_tokens": 64}}) + DONE
    _, finding = judged(receive(framed([*writes, (made(9), end)])))
    assert "output_tokens_per_s" in finding.withholds


def test_an_answer_that_is_all_hidden_reasoning_succeeds_without_a_ttft():
    outcome = answer([], 40, reasoning_tokens=40)
    assert (outcome.error, outcome.ttft_ms, outcome.thinking_tokens) == (None, None, 40)


def queue(variant, offered, capacity, count=80):
    """One server, first come first served."""
    outcomes, free = [], 0
    for number in range(count):
        due = number / offered
        free = max(free, due) + 1 / capacity
        wait_ms = 1000 * (free - due)
        outcomes.append(
            Outcome(number, 1, 32, 1, 0, due, free, 0, None, wait_ms, wait_ms, output_tokens=1)
        )
    return row_from(outcomes, variant, offered)


def load_findings(*rows):
    return list(client(Evidence(list(rows), [Comparison(baseline="a", candidate="b")])))


def test_a_server_that_falls_behind_is_called_overloaded_and_its_throughput_is_judged():
    findings = load_findings(queue("a", 40, 50), queue("b", 40, 13))
    (warning,) = (finding for finding in findings if finding.status == "warn")
    assert warning.variant == "b"
    assert "overloaded: it served 13.0 requests/s of 40 offered" in warning.message
    assert not any(finding.withholds for finding in findings)


def test_throughput_is_not_judged_where_both_sides_keep_up():
    findings = load_findings(queue("a", 20, 50), queue("b", 20, 25))
    assert {finding.status for finding in findings} == {"pass"}
    assert {metric for f in findings for metric in f.withholds} == {"output_tokens_per_s"}


@pytest.mark.parametrize(("count", "has_p95"), [(19, False), (20, True)])
def test_a_row_has_a_p95_only_from_20_requests(count, has_p95):
    assert (queue("a", 20, 50, count).ttft_p95_ms is not None) == has_p95


@pytest.mark.parametrize(("count", "has_p99"), [(3, False), (99, False), (100, True)])
def test_a_row_has_a_p99_only_from_100_requests(count, has_p99):
    assert (queue("a", 20, 50, count).ttft_p99_ms is not None) == has_p99
