"""The study's keys for conversations and depths, and which stored cells they make stale."""

import json
import shutil

import pytest
from pydantic import ValidationError

from enginebench.client.request import Outcome
from enginebench.measure.warming import Warmer
from enginebench.resolve import identity
from enginebench.resolve.execution import begin
from enginebench.study.schema import Study
from enginebench.study.source import read_source
from enginebench.study.workload import Workload
from enginebench.workloads.rounds import RoundRequests, Scale
from enginebench.workloads.text import Writer
from tests.support import DATA

SIZES = {"input_tokens": 16, "output_tokens": 6}


def test_each_depth_becomes_a_workload_that_keeps_its_name_when_read_again(lab):
    lab.study["workloads"] = {"deep": SIZES | {"depth_tokens": [512, 0]}}
    study = Study.model_validate(lab.study)
    assert {name: w.depth for name, w in study.workloads.items()} == {
        "deep depth 0": 0,
        "deep depth 512": 512,
    }
    assert Study.model_validate(study.model_dump()).workloads == study.workloads


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sessions": "f", "route": "completions"}, "need the chat route"),
        ({"sessions": "f", "arrival": "recorded", "concurrency": 2}, "sets the load"),
        ({"sessions": "f", "depth_tokens": 8}, "needs generated"),
        (SIZES | {"think_time_s": 1}, "add sessions or turns"),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, words):
    with pytest.raises(ValidationError, match=words):
        Workload.model_validate(keys)


def test_only_cells_whose_meaning_changed_are_measured_again(lab):
    for name, start in (("common", "Answer in one line. " * 10), ("plain", "Question: ")):
        lines = [json.dumps({"prompt": f"{start}{n}", "output_tokens": 4}) for n in range(3)]
        (lab.folder / name).write_text("\n".join(lines))
    lab.study["workloads"] |= {
        "prefix": SIZES | {"shared_prefix_tokens": 8},
        "common": {"prompts": "common"},
        "plain": {"prompts": "plain"},
        "bailian": {"trace": str(DATA / "traffic/bailian.jsonl")},
        "mooncake": {"trace": str(DATA / "traffic/mooncake.jsonl")},
        "recorded": {"sessions": "plain"},
        "unpaused": {"sessions": "plain", "think_time_s": 0},
    }
    execution = begin(read_source(lab.write()), lab.results)
    cells = execution.study.cells
    assert [cell.name for cell in cells if identity.corrections(execution, cell)] == [
        "prefix",
        "common",
        "bailian",
    ]
    assert len(set(identity.cell_keys(execution))) == len(cells)


def test_an_edit_to_a_file_that_a_manifest_lists_is_another_cell(lab):
    shutil.copytree(DATA / "traffic/agentperf", lab.folder / "log")
    lab.study["workloads"] = {"w": {"sessions": "log/manifest.json"}}
    before = identity.cell_keys(begin(read_source(lab.write()), lab.results))
    trace = lab.folder / "log/traces/a.jsonl"
    trace.write_text(trace.read_text().replace("order", "parcel"))
    assert identity.cell_keys(begin(read_source(lab.write()), lab.results)) != before


def test_the_cache_is_warmed_once_and_again_for_more_users_or_after_a_flush():
    workload = Workload.model_validate(SIZES | {"depth_tokens": 20})
    requests, warmer, waves = (
        RoundRequests(workload, Scale(Writer(None)), "s", "0", 0, 1),
        Warmer(),
        [],
    )

    def send(warming, connections):
        waves.append((len(warming), connections))
        return [Outcome(one.number, 1, None, 4, 0, 0, 0) for one in warming]

    for users in (1, 1, 3, 2):
        warmer.warmed(requests, users, send)
    warmer.forget()
    warmer.warmed(requests, 1, send)
    assert waves == [(1, 1), (1, 1), (3, 3), (1, 1)]
