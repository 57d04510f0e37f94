"""What the summary, the page and the terminal say first."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from enginebench.analyse.checks import CHECKS
from enginebench.analyse.checks.finding import Finding
from enginebench.analyse.summarise import summarise
from enginebench.analyse.wording import percent, to_precision
from enginebench.errors import StepError
from enginebench.report.files import read_summary, write_summary
from enginebench.report.outputs import TABLES
from enginebench.report.page import render
from enginebench.report.terminal import show_verdicts
from tests.report.made_up import made_up

LENGTHS = {"input_tokens": 16, "output_tokens": 6}


def page_of(results):
    return render(summarise(results), results)


def first_screen(page):
    return page[page.index("<main>") : page.index("<table>")]


def test_a_summary_is_read_back_as_it_was_written_beside_every_table(tmp_path):
    summary = summarise(made_up(tmp_path, {"a": 1, "b": 2}))
    write_summary(summary, tmp_path)
    assert read_summary(tmp_path) == summary
    assert json.loads((tmp_path / "summary.json").read_text())["format"] == 1
    written = {path.name for path in tmp_path.glob("tables/*")}
    assert written == {f"{name}.{kind}" for name in TABLES for kind in ("csv", "md")}
    (tmp_path / "summary.json").write_text("{}")
    with pytest.raises(StepError, match="cut short or altered"):
        read_summary(tmp_path)


def test_the_page_and_the_terminal_import_no_plotting_and_no_analysis():
    code = (
        "import sys, enginebench.report.page, enginebench.report.terminal;"
        "import enginebench.analyse.stopping; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "jinja2" in loaded
    assert not {"matplotlib", "plotnine", "pandas", "polars", "scipy"} & set(loaded.split())


def test_two_variants_get_a_sentence_that_can_be_forwarded(tmp_path, capsys):
    workloads = {"chat": LENGTHS | {"concurrency": 4}}
    summary = summarise(made_up(tmp_path, {"old": 1, "new": 1.25}, 4, 0.03, workloads=workloads))
    result = summary.comparisons[0]
    change, low, high = (round(-x) for x in (result.change_pct, result.high_pct, result.low_pct))
    assert summary.answer == (
        f"new is {change}% slower than old under a burst of 4 requests ({low}% to {high}%)."
    )
    show_verdicts(summary)
    assert summary.answer in capsys.readouterr().out


def test_many_variants_get_one_ranking_by_the_objective_with_ties_as_ties(tmp_path):
    slowness = {"a": 1.5, "b": 1, "c": 1.005, "d": 1.505, "e": 3}
    objective = {"concurrency": 1, "metric": "tpot_ms"}
    results = made_up(tmp_path, slowness, runs=4, noise=0.003, objective=objective)
    summary = summarise(results)
    assert {r.variant: r.place for r in summary.ranking} == {"b": 1, "c": 1, "a": 3, "d": 3, "e": 5}
    assert [r.tied_with_best for r in summary.ranking] == [True, True, False, False, False]
    assert all(r.low < r.value < r.high for r in summary.ranking)
    assert summary.ranking[-1].value == pytest.approx(3 * 25.5, rel=0.03)
    assert "are tied for the best time per output token at 1 user" in summary.answer
    page = render(summary, results)
    table = page[page.index("<table>") : page.index("</table>")]
    assert all(words in table for words in ("3, tied", "memory GB", "weights GB", "16.4"))


def test_a_search_leads_with_the_users_that_each_variant_serves(tmp_path):
    workloads = {"chat": LENGTHS | {"slo": {"ttft_ms": 900}, "search": {"max": 80}}}
    summary = summarise(made_up(tmp_path, {"a": 1, "b": 0.5}, noise=0, workloads=workloads))
    assert summary.answer.startswith(
        "Within the latency targets, a serves 40 users and b serves at least 80 users."
    )


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("interrupted", "Partial report"),
        ("decided", "because the answer was sure"),
        ("max_runs", "stopped at max_runs, after 4 runs"),
        ("budget", "stopped at budget_minutes"),
    ],
)
def test_the_first_screen_says_why_the_study_stopped(tmp_path, reason, words):
    keys = {"protocol": {"runs": "auto"}, "manifest": {"stopped_because": reason}}
    assert words in first_screen(page_of(made_up(tmp_path, {"a": 1, "b": 2}, 4, **keys)))


def test_a_build_warning_stands_on_the_first_screen(tmp_path, monkeypatch):
    monkeypatch.setitem(CHECKS, "build", lambda _: [Finding("warn", "AVX2 is unused.", "a")])
    build = {"name": "b9222", "vector_units": []}
    page = page_of(made_up(tmp_path, {"a": 1}, record={"a": {"build": build}}))
    assert "a: AVX2 is unused." in first_screen(page)
    assert "Build b9222, on the CPU, using no vector units." in page


def test_what_a_server_was_only_said_to_run_is_not_shown_as_proved(tmp_path):
    variants = {"a": {"engine": "custom", "command": ["serve"], "quantization": "q8_0"}}
    record = {"a": {"adaptations": ["It refuses ignore_eos."]}}
    page = page_of(made_up(tmp_path, {"a": 1}, variants=variants, record=record))
    assert "q8_0 (stated, not proved)" in page
    assert page.count("a: It refuses ignore_eos.") == 1


def test_a_study_interrupted_before_its_first_run_still_has_a_page(tmp_path):
    results = replace(made_up(tmp_path, {"a": 1, "b": 1}, runs=1), runs=[])
    assert "no figure" in page_of(results)


def test_a_table_too_long_for_the_page_says_where_the_rest_is(tmp_path):
    results = made_up(tmp_path, {f"v{n}": 1 + n / 10 for n in range(32)}, runs=1)
    summary = summarise(results)
    for name in ("cells", "comparisons"):
        entries = getattr(summary, name)
        entries += [replace(entry, workload=f"w{n}") for n in range(49) for entry in entries]
    page = render(summary, results)
    assert "the first 400 of 3,200 rows. All are in tables/figures.csv" in page
    assert len(page) < 2_000_000


def test_digits_match_the_precision():
    assert [to_precision(1234.56, width) for width in (300, 30, 3, 0.003)] == [
        *("1,200", "1,230", "1,235", "1,235")
    ]
    assert [to_precision(20.843, width) for width in (5, 0.5, 0.05)] == ["21", "20.8", "20.84"]
    assert [percent(12.34, 5, 20), percent(12.34, 12, 12.7)] == ["+12%", "+12.3%"]
