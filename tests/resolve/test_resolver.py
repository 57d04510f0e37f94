"""A study that is begun from a lock resolves to the pinned materials."""

from enginebench.resolve.execution import begin, begin_expanded
from enginebench.resolve.resolver import Resolver
from enginebench.runtimes.pins import Package, Pins
from enginebench.study.source import read_source
from enginebench.workflow.handover import hand_over, take_over


def test_pins_reach_each_recipe_and_a_commit_the_draft_in_every_process(lab, monkeypatch):
    speculation = {"method": "draft", "model": "some/draft"}
    lab.study["variants"] = {
        "o": {"engine": "ollama"},
        "v": {"engine": "vllm", "speculation": speculation},
    }
    first = begin(read_source(lab.write()), lab.results)
    free = Resolver(first).resolve("o")
    recipes = [free.recipe, *free.tools.values()]
    pins = {r.key: Pins((Package("conda-forge", r.engine, "1.0", "h0"),)) for r in recipes}
    assert len(pins) > 1
    pinned = begin_expanded(
        first.study,
        lab.results,
        study_file=first.study_file,
        text=first.text,
        shown_text=first.shown_text,
        sweeps=first.sweeps,
        pins=pins,
        commits={"some/draft@": "abc123"},
    )
    for name, value in hand_over(pinned, "HANDED").items():
        monkeypatch.setenv(name, value)
    resolver = Resolver(take_over("HANDED"))
    ollama = resolver.resolve("o")
    assert {r.unpinned.key: r.pins for r in (ollama.recipe, *ollama.tools.values())} == pins
    assert resolver.resolve("v").draft.model.revision == "abc123"
