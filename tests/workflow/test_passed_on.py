"""The words for Snakemake mean what they mean to Snakemake, and any allowed study reaches it."""

import random

import pytest

from enginebench.errors import InputError
from enginebench.workflow.passed_on import is_a_question, split_config
from tests.support import SNAKEMAKE


@pytest.mark.parametrize(
    ("words", "is_question"),
    [
        (["-np"], True),
        (["-pn"], True),
        (["--dry-r"], True),
        (["--lt"], True),
        (["--report", "x.zip"], True),
        (["--report", "x.zip", "--report-after-run"], False),
        (["-p", "--forcerun", "measure"], False),
    ],
)
def test_a_question_is_known_in_every_spelling(words, is_question):
    assert is_a_question(words) == is_question


def test_config_is_taken_out_and_an_unknown_flag_is_named():
    assert split_config(["-C", "name=x", "-p"]) == ({"name": "x"}, ["-p"])
    with pytest.raises(InputError, match="--no-such-flag"):
        is_a_question(["--no-such-flag"])


def test_in_a_module_only_our_own_rule_is_taken_for_measure(lab):
    (lab.folder / "Snakefile").write_text(
        "import enginebench\n"
        "module bench:\n"
        "    snakefile: enginebench.snakefile()\n"
        '    config: {"study": "study.yaml"}\n'
        "use rule * from bench as bench_*\n"
        "rule tape_measure:\n"
        '    output: touch("tape")\n'
    )
    lab.drive()

    def dry_run(forced):
        done = lab.call([*SNAKEMAKE, "results/s/summary.json", "-n", "--forcerun", forced])
        return done.stdout + done.stderr

    assert "--remeasure" not in dry_run("tape_measure")
    assert "--remeasure" in dry_run("bench_measure")


def test_a_study_near_the_limit_on_its_length_runs(lab):
    lab.study["variants"] = {"a": lab.server("a")}
    draw = random.Random(0)
    lab.study["report"] = {
        "title": "".join(chr(draw.randint(0x4E00, 0x9FA5)) for _ in range(47_000))
    }
    lab.run()
    assert lab.new_starts() == ["a"]
