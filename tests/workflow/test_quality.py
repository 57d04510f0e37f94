"""The quality step through the workflow."""

import pytest

import enginebench
from tests.support import statuses


def test_quality_is_added_to_a_finished_study_once_and_measures_no_speed(lab, cli):
    lab.study["variants"]["b"] = lab.server("b", "--parts-at", 4, "--refuse", "top_logprobs")
    lab.study["variants"]["b"]["kv_dtype"] = "fp8"
    lab.drive()
    assert "kv_dtype, and answer quality was not measured" in lab.summary["answer"]
    speed = lab.summary["cells"]
    lab.new_starts()

    lab.study["quality"] = {"count": 20, "output_tokens": 16}
    assert {job["rule"] for job in lab.drive()} == {"quality"}
    assert (lab.new_starts(), lab.summary["cells"]) == (["a", "b", "a"], speed)
    (report,) = lab.summary["quality"]
    assert (report["verdict"], report["kl_divergence"]) == ("differs", None)
    assert (report["floor"]["agreement_pct"], report["floor"]["kl_divergence"]) == (100, 0)
    assert statuses(lab.summary)["outputs"] == "warn"
    results = enginebench.load_results(lab.out)
    assert results.answers.group_by("variant", "start").len()["len"].to_list() == [20] * 3
    assert results.quality["verdict"].to_list() == ["differs"]
    assert "answers of b differ" in cli("compare", lab.out, "--fail-if-differs", status=1)

    lab.study["quality"]["min_agreement_pct"] = 50
    assert (lab.drive(), lab.summary["quality"][0]["verdict"]) == ([], "same")
    assert "Nothing to be done" in lab.snakemake("results/s/summary.json", "-n")


def test_a_server_that_fails_the_step_keeps_its_speed_and_is_asked_again(lab):
    lab.study["quality"] = {"count": 10, "output_tokens": 16}
    lab.fault("b", "no-answers")
    lab.drive()
    assert lab.new_starts() == ["a", "b", "a", "b", "a"]
    assert "invalid" not in {result["verdict"] for result in lab.summary["comparisons"]}
    assert "fail" not in statuses(lab.summary).values()
    assert "the quality step failed for b" in lab.summary["answer"]
    lab.fault("b", None)
    assert [job["why"] for job in lab.drive()] == ["the last attempt failed"]
    assert lab.summary["quality"][0]["verdict"] == "same"


def test_private_prompts_stay_with_the_answers_and_others_show_as_text(lab, cli):
    prompts = "".join(f"<b>merger {n}</b>,tok odd\n" for n in range(8))
    (lab.folder / "own.csv").write_text(f"Prompt,Expected\n{prompts}")
    lab.study["variants"]["b"] = lab.server("b", "--parts-at", 2)
    lab.study["quality"] = {"prompts": "own.csv", "output_tokens": 4, "private": True}
    lab.drive()
    assert lab.summary["quality"][0]["marks"]["verdict"] == "better"
    assert lab.summary["quality"][0]["kl_divergence"] > 0
    assert not [
        p
        for p in lab.out.rglob("*.*")
        if p.suffix != ".parquet" and p.is_file() and b"merger" in p.read_bytes()
    ]
    assert enginebench.load_results(lab.out).answers["prompt"][0] == "<b>merger 0</b>"

    lab.study["quality"]["private"] = False
    assert lab.drive() == []
    cli("report", lab.out)
    page = (lab.out / "report.html").read_text()
    assert "&lt;b&gt;merger 0" in page
    assert "tok tok <mark>odd odd</mark>" in page
    assert "Tokens that agree with a" in (lab.out / "plots/quality.svg").read_text()


@pytest.mark.parametrize(
    ("quality", "words"),
    [
        ({"prompts": "none.csv"}, "quality.prompts: "),
        ({"count": 501}, "500 prompts are shipped"),
        ({"prompts": "own.csv", "marking": "number"}, "what prompt 2 expects holds no number"),
        ({"min_agreement": 90}, 'Did you mean "min_agreement_pct"?'),
    ],
)
def test_a_mistake_is_named_before_anything_starts(lab, cli, quality, words):
    (lab.folder / "own.csv").write_text("prompt,expected\nOne?,1\nWhere?,Paris\n")
    lab.study["quality"] = quality
    assert words in cli("run", lab.write(), "--results", lab.results, status=2)
    assert lab.new_starts() == []


def test_a_file_that_does_not_show_how_it_counts_its_choices_says_so(lab):
    entry = '{"question": "Which?", "choices": ["x", "y", "z"], "answer": %s}\n'
    (lab.folder / "own.jsonl").write_text(entry % 1 + entry % 2 + entry % '"B"')
    lab.study["quality"] = {"prompts": "own.jsonl", "output_tokens": 4}
    lab.drive()
    (note,) = lab.summary["quality"][0]["notes"]
    assert note.startswith("2 of 3 prompts were not marked, since the answers are numbers")
    assert [(one["marked"], one["unread"]) for one in lab.summary["accuracy"]] == [(1, 1)] * 2
