"""A server that did not start as the study asks is stopped before it is measured."""

from tests.support import message


def test_a_changed_setting_or_a_fall_back_to_the_cpu_costs_no_rounds_and_is_not_ranked(gpu_lab):
    lab = gpu_lab
    lab.study["variants"] = {
        "good": {"engine": "vllm"},
        "slots": {"engine": "vllm", "env": {"STANDIN_SLOTS": "1"}},
        "cpu": {"engine": "vllm", "env": {"STANDIN_DEVICE": "cpu"}},
    }
    lab.drive()
    failures = {run["variant"]: run["failure"] for run in lab.summary["runs"]}
    assert failures == {"good": None, "slots": "not-as-asked", "cpu": "not-as-asked"}
    assert {cell["variant"] for cell in lab.summary["cells"]} == {"good"}
    assert "max_batch_size 64, but the server ran with 1" in message(lab.summary, "backend")
    assert "none of the model on the GPU" in message(lab.summary, "build")


def test_such_a_server_is_started_only_twice(gpu_lab):
    gpu_lab.study["variants"] = {"slots": {"engine": "vllm", "env": {"STANDIN_SLOTS": "1"}}}
    gpu_lab.study["protocol"]["runs"] = 3
    gpu_lab.drive()
    failures = [run["failure"] for run in gpu_lab.summary["runs"]]
    assert failures == ["not-as-asked", "not-as-asked", "given-up"]
