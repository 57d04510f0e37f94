"""What a Snakemake user expects of any workflow."""

import json
import re
import shutil
import zipfile

from tests.support import ROOT, SNAKEMAKE

SUMMARY, REPORT = "results/s/summary.json", "results/s/report.html"


def rules_in(output):
    return re.findall(r"^(?:local)?(?:rule|checkpoint) (\w+):", output, re.MULTILINE)


def test_the_report_is_a_file_that_snakemake_makes_lists_packs_and_deletes(lab):
    assert "Report: " in lab.snakemake(REPORT)
    assert lab.new_starts() == ["a", "b"]
    assert "Nothing to be done" in lab.snakemake("-n")
    listed = dict(re.findall(r"^(\S+)\t.*\t([\w ]+)$", lab.snakemake("--summary"), re.MULTILINE))
    assert {listed[name] for name in (REPORT, SUMMARY, "results/s/plots/gaps.svg")} == {"no update"}

    lab.snakemake("--report", "packed.zip")
    with zipfile.ZipFile(lab.folder / "packed.zip") as packed:
        assert [name for name in packed.namelist() if name.endswith("gaps.png")]

    lab.study["report"] = {"title": "Another title"}
    drawn = (lab.out / "plots/gaps.svg").stat().st_mtime
    assert rules_in(lab.snakemake()) == ["manifest", "lock", "analyse", "report", "all"]
    assert "Another title" in (lab.out / "report.html").read_text()
    assert (lab.out / "plots/gaps.svg").stat().st_mtime == drawn

    figures = lab.summary["cells"]
    lab.snakemake("--delete-all-output")
    assert not [
        path for path in (*lab.out.glob("steps/**/*.json"), *lab.out.glob("*.*")) if path.is_file()
    ]
    lab.snakemake(SUMMARY)
    assert (lab.new_starts(), lab.summary["cells"]) == ([], figures)


def test_a_dry_run_gives_true_reasons_and_an_undone_edit_leaves_nothing_to_do(lab):
    lab.snakemake(SUMMARY)
    lab.study["variants"]["b"]["args"] = ["--tpot-ms", "2"]
    plan = lab.snakemake(SUMMARY, "-n")
    assert re.findall(r"wildcards: variant=(\w)", plan) == ["b"]
    assert "measure b, run 1 of 1: changed: args" in plan
    del lab.study["variants"]["b"]["args"]
    assert "Nothing to be done" in lab.snakemake(SUMMARY, "-n")

    next(lab.out.glob("measurements/*/*/server.log")).unlink()
    plan = lab.snakemake(SUMMARY, "-n")
    assert rules_in(plan).count("measure") == 1
    assert "server.log is missing" in plan


def test_snakemake_and_the_command_never_take_the_others_results_for_their_own(lab):
    lab.snakemake(SUMMARY)
    first = lab.summary["cells"]
    assert "up to date" in lab.run().stderr
    lab.study["variants"]["b"]["args"] = ["--tpot-ms", "2"]
    lab.drive()
    del lab.study["variants"]["b"]["args"]
    lab.snakemake(SUMMARY)  # by its own notes, nothing has changed
    assert (lab.summary["cells"], lab.new_starts()) == (first, ["a", "b", "b"])


def test_until_stops_early_and_forcerun_measures_again(lab):
    output = lab.snakemake("--until", "measure")
    assert (lab.new_starts(), (lab.out / "summary.json").exists()) == (["a", "b"], False)
    assert "cannot tell" not in output
    lab.run("--", "--forcerun", "measure")
    assert lab.new_starts() == ["a", "b"]
    lab.snakemake(SUMMARY, "--forcerun", "results/s/steps/runs/b/1.json")
    assert lab.new_starts() == ["b"]
    assert len(list(lab.out.glob("measurements/*/run-*"))) == 5


def test_until_compile_also_builds_what_no_compile_needs(lab):
    lab.study["model"] = "HuggingFaceTB/SmolLM2-135M-Instruct"
    lab.study["variants"] = {"a": {"engine": "ollama"}}
    plan = lab.snakemake("-n", "--until", "compile")
    assert set(rules_in(plan)) == {"image", "model", "compile"}
    assert "steps/images/ollama" in plan


def test_the_graph_names_the_variants(lab):
    lab.study["variants"]["an/odd name"] = lab.server("c")
    names = re.findall(r"variant: ([\w-]+)", lab.snakemake("--dag"))
    assert sorted(name[:11] for name in names) == ["a", "an-odd-name", "b"]


def test_config_is_merged_by_key(lab, cli):
    lab.study["protocol"] |= {"order": "alternating", "runs": 1}
    plan = lab.snakemake("-n", "--config", "protocol={runs: 2}")
    ranked = re.findall(r"wildcards: variant=(\w).*\n(?: .*\n)*? +priority: (\d+)", plan)
    assert [name for name, _ in sorted(ranked, key=lambda job: -int(job[1]))] == list("abab")
    jobs = json.loads(lab.run("-n", "--json", "--", "--config", "protocol={runs: 2}").stdout)[
        "jobs"
    ]
    assert [job["label"].split()[1][0] for job in jobs if job["rule"] == "measure"] == list("abab")


def test_a_checkout_runs_its_own_config_and_not_the_installed_packages(lab):
    for name in ("Snakefile", "workflow"):
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, lab.folder / name)
    (lab.folder / "config").mkdir()
    lab.study["model"] = "../model"
    lab.write().rename(lab.folder / "config/config.yaml")
    done = lab.call([*SNAKEMAKE, "-n"])
    assert "results/s/report.html" in done.stdout + done.stderr


def test_the_manual_shows_every_edge_of_the_rule_graph(lab):
    lab.study |= {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "variants": {"a": {"engine": "ollama", "tune": {"threads": [1, 2]}}},
        "quality": True,
    }
    graph = lab.snakemake("--rulegraph")
    names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
    edges = {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}
    drawn = re.findall(r"(\w+) -[-.]-?> (\w+)", (ROOT / "docs/architecture.md").read_text())
    assert {edge for edge in edges if edge[1] != "all"} <= set(drawn)
    assert {name for edge in drawn for name in edge} == set(names.values()) - {"all"}
