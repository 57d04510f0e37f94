import json
import shutil

import pytest

from tests.support import DATA, statuses

HEADER = "variant,run,workload,concurrency,output_tokens_per_s,ttft_ms"
ROWS = [
    f"{name},{run},chat,8,{speed + run * 3.5},{ttft + run * 1.25}"
    for name, speed, ttft in (("old", 1300, 962.8), ("new", 1100, 965.3))
    for run in (1, 2, 3)
]
PLAIN = "\n".join([HEADER, *ROWS])
PEERS = DATA / "peers"


@pytest.fixture
def compare(cli, tmp_path):
    def run(text, *flags, encoding="utf-8", status=0):
        (tmp_path / "runs.csv").write_bytes(text.encode(encoding))
        return cli("compare", tmp_path / "runs.csv", *flags, status=status)

    return run


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN.replace(",", ";").replace(".", ","), "utf-8-sig"),
        (PLAIN.replace(",", "\t").replace("\n", "\r\n"), "utf-16"),
        ("My benchmark, März\n\n" + PLAIN.replace("\n", "\n,,,,,\n"), "cp1252"),
        (
            PLAIN.replace(
                HEADER, "Variant, RUN, Workload, Concurrency, Output tokens per s, TTFT (ms)"
            ),
            "utf-8",
        ),
        (PLAIN.replace("new,2", "NEW,2.0"), "utf-8"),
        (PLAIN.replace("1303.5", '"1,303.5"'), "utf-8"),
        ("\n".join([HEADER, *ROWS, *ROWS]), "utf-8"),  # rounds of a run count once
    ],
    ids=range(7),
)
def test_a_csv_as_people_save_it_gives_the_same_verdicts(compare, text, encoding):
    expected = compare(PLAIN, "--json")["comparisons"]
    assert compare(text, "--json", encoding=encoding)["comparisons"] == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PLAIN.replace("1303.5", "fast"), 'runs.csv:2: output_tokens_per_s is "fast"'),
        (PLAIN.replace("1303.5", "-3"), "runs.csv:2: "),
        (PLAIN.replace("1303.5", "1303,5"), "runs.csv:2: 7 values under 6 columns"),
        (PLAIN.replace("concurrency", "concurency"), 'Did you mean "concurrency"'),
        (PLAIN.replace("new,", "old,"), "one variant"),
        ("variant;run;ttft_ms\na;1;1.234\nb;1;987", "--decimal"),
        (HEADER, "no rows"),
    ],
    ids=range(7),
)
def test_a_csv_that_cannot_be_read_names_the_cause(compare, text, words):
    assert words in compare(text, status=2)


def test_the_gate_fails_on_a_sure_regression_past_the_threshold(compare):
    assert "Gate failed" in compare(PLAIN, "--fail-on-regression", 5, "--markdown", status=1)
    assert compare(PLAIN, "--fail-on-regression", 20, "--json")["gate"]["passed"]


def test_two_files_with_the_same_variants_are_a_before_and_an_after(cli, tmp_path):
    (tmp_path / "main.csv").write_text(PLAIN)
    (tmp_path / "pr.csv").write_text(PLAIN.replace(",130", ",100").replace(",131", ",101"))
    result = cli("compare", tmp_path / "main.csv", tmp_path / "pr.csv", "--json")
    pairs = [(h["baseline"], h["candidate"], h["winner"]) for h in result["headline"]]
    assert pairs == [("main/old", "pr/old", "main/old"), ("main/new", "pr/new", None)]


def test_stored_runs_are_held_against_the_roofline(compare):
    flags = ("--model", "Qwen/Qwen3-8B", "--hardware", "rtx-3090", "--input-tokens", 4096, "--json")
    result = compare("variant,run,ttft_ms\na,1,962.8\na,2,960.1\nb,1,42\nb,2,43", *flags, status=1)
    assert (statuses(result)["roofline"], result["comparisons"][0]["verdict"]) == (
        "fail",
        "invalid",
    )


@pytest.mark.parametrize("name", ["vllm", "vllm-rust", "aiperf", "guidellm"])
def test_other_tools_files_are_mapped_by_formula(cli, name):
    """Each tool wrote its file against a server that writes a token every 10 ms."""
    path = PEERS / f"{name}.json"
    row = cli("compare", f"a={path}", f"b={path}", "--json")["cells"][0]
    assert row["tpot_ms"] == pytest.approx(10.1, abs=0.15)
    assert row["ttft_ms"] == pytest.approx(100, abs=10)
    assert row["output_tokens_per_s"] == pytest.approx(240, abs=10)
    assert (row["concurrency"], row["requests_ok"], row["output_tokens"]) == (4, 8, 16)


def test_file_names_group_runs_into_variants(cli, tmp_path):
    result = json.loads((PEERS / "vllm.json").read_text())
    for name, speed in {"fp16-run1": 100, "fp16-run2": 101, "fp8_1": 150, "fp8_2": 151}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(result | {"output_throughput": speed}))
    first = cli("compare", *sorted(tmp_path.glob("*.json")), "--json")["comparisons"][0]
    assert (first["baseline"], first["candidate"], first["verdict"]) == ("fp16", "fp8", "faster")


def test_the_same_run_twice_is_refused(cli, tmp_path):
    copy = shutil.copy(PEERS / "vllm.json", tmp_path / "copy.json")
    assert "the same run" in cli("compare", f"a={PEERS / 'vllm.json'}", f"a={copy}", status=2)
