"""llama-bench's tables: its CSV is read, and its other formats are refused with advice."""

import json
import shutil

import pytest

from enginebench.importers.collect import collect
from tests.support import DATA

MADE_UP = DATA / "peers/made-up"
CSV = (MADE_UP / "llama-bench.csv").read_text()


def rows_of(*paths):
    return collect(list(map(str, paths)), None)[0].rows


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "ggml_cuda_init: found 1 CUDA devices:\n" + CSV,
        CSV.replace('"', "").replace(",", ";").replace(".000000", ",000").replace("\n", "\r\n"),
        CSV.replace('"2000000000"', "2.00E+09").replace("4000000000", "4,000,000,000"),
    ],
    ids=["plain", "with its log", "decimal commas", "large numbers"],
)
def test_its_csv_is_read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    prefill, decode = rows_of(tmp_path / "a.csv")
    assert (prefill.workload, prefill.ttft_ms) == ("pp512", 2000)
    assert (decode.workload, decode.tpot_ms, decode.output_tokens_per_s) == ("tg128", 31.25, 32)


def test_appended_commands_in_a_folder_are_runs(cli, tmp_path):
    for name, speed in (("old", 32), ("new", 64)):
        runs = (
            CSV.replace("32.0", f"{speed}.{n}").replace("T10:00", f"T1{n}:{speed // 2}")
            for n in range(3)
        )
        (tmp_path / f"{name}.csv").write_text("".join(runs))
    results = cli("compare", tmp_path, "--json")["comparisons"]
    (speed,) = (result for result in results if result["metric"] == "output_tokens_per_s")
    assert (speed["candidate"], speed["verdict"], speed["baseline_runs"]) == ("old", "slower", 3)


def test_a_csv_and_a_json_of_one_setup_are_runs_of_one_variant(tmp_path):
    test = json.loads((DATA / "peers/llama-bench.json").read_text())[0]
    (tmp_path / "a-run1.json").write_text(json.dumps(test))
    cells = {k: int(v) if isinstance(v, bool) else v for k, v in test.items() if "samples" not in k}
    values = ",".join(f'"{value}"' for value in cells.values())
    (tmp_path / "a-run2.csv").write_text(f"{','.join(cells)}\n{values}\n")
    assert [(row.variant, row.run) for row in rows_of(tmp_path)] == [("a", 1), ("a", 2)]


def test_a_bad_number_is_named_with_its_line(cli, tmp_path):
    (tmp_path / "a.csv").write_text(CSV.replace("4000000000", "#####"))
    assert 'a.csv:3: avg_ns is "#####"' in cli("compare", tmp_path / "a.csv", status=2)


def test_a_row_of_totals_is_not_taken_for_a_test(cli, tmp_path):
    (tmp_path / "a.csv").write_text(CSV + "Total,200,,,,,,4096,4,0,512,128,0,,6000000000,0,288,0\n")
    assert "a.csv:4: test_time is empty" in cli("compare", tmp_path / "a.csv", status=2)


def test_its_markdown_and_sql_are_refused_with_advice(cli, tmp_path):
    table = shutil.copy(MADE_UP / "llama-bench.md", tmp_path)
    (tmp_path / "a.sql").write_text("CREATE TABLE IF NOT EXISTS llama_bench (\n  n_gen INTEGER\n);")
    for path in (table, tmp_path / "a.sql", tmp_path):
        assert "Run llama-bench with `-o jsonl`" in cli("compare", path, status=2)
