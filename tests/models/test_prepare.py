from enginebench.models.library import ModelSource
from tests.standins.hub import COMMIT, REPOSITORY


def test_prepare_fetches_a_model_that_no_compile_needs_and_starts_nothing(online, lab, cli):
    lab.study["model"] = REPOSITORY
    lab.study["variants"]["a"]["command"] += ["--model", "{model}"]
    assert "can now run with no network" in cli("prepare", lab.write())
    assert ModelSource(REPOSITORY).find().content == COMMIT
    assert (lab.new_starts(), lab.results.exists()) == ([], False)
