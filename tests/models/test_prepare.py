from argparse import Namespace

from enginebench.cli import prepare
from enginebench.models.library import ModelSource
from tests.standins.hub import COMMIT, REPOSITORY


def test_prepare_fetches_a_model_that_no_compile_needs_and_starts_nothing(online, lab):
    lab.study["model"] = REPOSITORY
    lab.study["variants"]["a"]["command"] += ["--model", "{model}"]
    assert prepare.main(Namespace(studies=[lab.write()])) == 0
    assert ModelSource(REPOSITORY).find().content == COMMIT
    assert (lab.new_starts(), lab.results.exists()) == ([], False)
