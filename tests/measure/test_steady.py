"""Users who are out of step, within one unbroken load."""

import polars as pl
import pytest

from benchmarks.capacity import CASES
from enginebench.client.window import Tally, Window
from enginebench.measure.steady import steady_window
from enginebench.study.workload import Cell, Workload
from tests.standins.server import serving


def measure(cli, server, *flags):
    lengths = ("--input-tokens", 16, "--output-tokens", 8)
    return cli("measure", "--url", server.url, "--model", "m", *lengths, "--json", *flags)


def test_32_steady_users_get_the_figures_of_a_very_long_run_and_not_those_of_a_burst():
    cell = Cell("w", Workload(input_tokens=512, output_tokens=128, steady=True), 32)
    held = CASES["chat"].hold(cell, steady_window(cell, 0, 1))
    assert held.counted.height == 4 * 32
    assert held.per_s("window_tokens") == pytest.approx(672, rel=0.02)
    assert held.counted["tpot_ms"].mean() == pytest.approx(46.4, rel=0.02)
    assert held.counted["ttft_ms"].mean() < 250  # a burst waits for 2,800


@pytest.mark.parametrize("processes", [1, 2])
def test_every_user_keeps_sending_from_before_the_window_until_after_it(cli, tmp_path, processes):
    flags = ("--concurrency", 4, "--steady", "--processes", processes, "--save", tmp_path)
    with serving("--tpot-ms", 5) as server:
        result = measure(cli, server, *flags)
    requests = pl.read_parquet(tmp_path / "requests.parquet").sort("request")
    (window,) = pl.read_parquet(tmp_path / "rounds.parquet").rows(named=True)
    counted = requests.filter(phase="measured")
    assert requests["output_tokens"][:5].to_list() == [2, 4, 6, 8, 8]
    assert counted["request"].to_list() == list(range(7, 23))
    assert requests.height > 23
    assert result["requests"] == {"ok": 16, "failed": 0}
    assert window["window_s"] == pytest.approx(counted["end_s"].max() - counted["start_s"].min())
    assert window["window_tokens"] > 16 * 8  # the other requests' tokens arrive in the window too
    assert result["output_tokens_per_s"] == window["window_tokens"] / window["window_s"]


def test_a_conversation_is_counted_with_all_of_its_turns(cli):
    with serving() as server:
        result = measure(
            cli, server, "--concurrency", 2, "--steady", "--turns", 3, "--route", "chat"
        )
    assert result["requests"] == {"ok": 4 * 2 * 3, "failed": 0}


def test_a_timed_window_opens_after_its_warm_up_and_lasts_its_time():
    tally = Tally(Window(ramp_requests=1, requests=0, ramp_s=2, least_s=3))
    for second in range(10):
        if not tally.admits(second, second):
            break
        tally.ended(second)
    assert (tally.counted, second) == ({3, 4, 5}, 6)


def test_a_study_says_users_or_burst_whichever_it_measured(lab, cli):
    lengths = {"input_tokens": 16, "output_tokens": 6, "concurrency": 2}
    lab.study["workloads"] = {"people": lengths | {"steady": True}, "wave": lengths}
    lab.study["protocol"] = {"runs": 1, "warmup_rounds": 1, "rounds": 3}
    lab.drive()
    rows = {row["workload"]: (row["steady"], row["requests_ok"]) for row in lab.summary["cells"]}
    assert rows == {"people": (True, 3 * 8), "wave": (False, 3 * 2)}
    figures = (lab.out / "tables/figures.md").read_text()
    assert "people at 2 users" in figures
    assert "wave under a burst of 2 requests" in figures
    assert "wave at concurrency 2" in (lab.out / "tables/figures.csv").read_text()
    again = cli("compare", lab.out / "runs.csv", "--json", status=0)
    assert [row["steady"] for row in again["cells"]] == [True, False] * 2


def test_steady_is_refused_beside_a_rate(cli):
    flags = ("--input-tokens", 8, "--output-tokens", 8, "--rate", 2, "--requests", 4, "--steady")
    error = cli("measure", "--url", "http://127.0.0.1:1", "--model", "m", *flags, status=2)
    assert "steady is for a number of users" in error
