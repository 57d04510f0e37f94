"""The real nvidia-ml-py over a stand-in libnvidia-ml."""

import json
import signal
from types import SimpleNamespace

import psutil
import pytest

from enginebench import load_results
from enginebench.measure.gpus import idle_memory_mib, wait_until_free_and_cool
from enginebench.study.schema import Protocol
from tests.support import BOUNDLESS, ENGINEBENCH, message, statuses, wait_for


@pytest.fixture
def lab_with_one(gpu_lab):
    gpu_lab.study["variants"] = {"a": gpu_lab.server("a", "--ttft-ms", 100) | {"gpus": 0}}
    return gpu_lab


def clock_calls(lab):
    return (lab.folder / "clocks").read_text().split()


def test_samples_carry_their_round_and_give_joules_per_token(lab_with_one):
    lab = lab_with_one
    lab.study["hardware"] = "auto"
    lab.study["protocol"] |= {"warmup_rounds": 1, "rounds": 2}
    lab.drive()
    samples = load_results(lab.out).telemetry
    assert {("warmup", 1), ("measured", 2), ("measured", 3)} <= set(
        samples["phase", "round"].rows()
    )
    row = lab.summary["cells"][0]
    assert row["joules_per_token"] == pytest.approx(300 / row["output_tokens_per_s"], rel=0.1)
    assert (row["clock_mhz"], statuses(lab.summary)["thermal"]) == (1695, "pass")
    assert lab.summary["variants"][0]["hardware"]["name"] == "GeForce RTX 3090"


def test_a_reading_that_the_driver_does_not_offer_is_missing_not_zero(lab_with_one):
    lab_with_one.env["NVML_WSL"] = "1"
    lab_with_one.drive()
    samples = load_results(lab_with_one.out).telemetry
    assert (samples["power_w"].count(), samples["temperature_c"].max()) == (0, 45)
    assert lab_with_one.summary["cells"][0]["joules_per_token"] is None
    assert statuses(lab_with_one.summary)["thermal"] == "skipped"


def test_throttling_and_a_gpu_that_never_cools_warn(lab_with_one):
    lab_with_one.env |= {"NVML_REASONS": "0x40", "NVML_TEMPERATURE": "88"}
    lab_with_one.study["protocol"]["cooldown_timeout_s"] = 0.6
    lab_with_one.drive()
    assert "hardware thermal slowdown" in message(lab_with_one.summary, "thermal")
    assert "88 °C" in message(lab_with_one.summary, "thermal")


def test_no_run_waits_for_the_memory_that_a_desktop_holds(lab_with_one):
    lab_with_one.env |= {"NVML_GIB": "12", "NVML_USED_MIB": "1300"}
    lab_with_one.study["protocol"]["cooldown_timeout_s"] = 0.6
    lab_with_one.drive()
    assert statuses(lab_with_one.summary)["thermal"] == "pass"


def test_a_run_waits_for_memory_above_what_was_in_use_when_the_command_began():
    def waited_for(used_mib, sitting):
        sample = {"memory_used_mib": used_mib, "load_pct": 0, "temperature_c": 40}
        facts = {"memory_bytes": 12 << 30}
        gpus = [SimpleNamespace(index=0, sample=lambda: sample, describe=lambda: facts)]
        idle = idle_memory_mib(gpus, sitting)
        return wait_until_free_and_cool(gpus, Protocol(cooldown_timeout_s=0), print, idle)

    assert waited_for(1300, "first") is waited_for(1600, "first") is None
    assert waited_for(3000, "first") == "GPU 0 has 3,000 MiB in use"
    assert waited_for(3000, "second") is None
    assert waited_for(9000, "third") == "GPU 0 has 9,000 MiB in use"  # no desktop is that large


def test_the_deploy_command_names_the_card_that_was_measured(lab_with_one):
    lab = lab_with_one
    lab.env |= {"NVML_COUNT": "2", "CUDA_VISIBLE_DEVICES": "1"}
    lab.study["settings"] = {"lock_clocks_mhz": 1395}
    lab.drive()
    command = lab.summary["variants"][0]["deploy_command"]
    assert command.startswith("sudo nvidia-smi -i GPU-standin-1 --lock-gpu-clocks 1395,1395 && ")
    assert " CUDA_VISIBLE_DEVICES=GPU-standin-1 " in command


def test_another_cards_peaks_are_never_used(lab_with_one):
    lab = lab_with_one
    lab.env["NVML_NAME"] = "NVIDIA GeForce RTX 4090"
    lab.study["hardware"] = "rtx-3090"
    assert "RTX 4090, so" in (error := lab.run(status=1).stderr)
    assert "Set `hardware: auto`" in error
    assert lab.new_starts() == []
    lab.study["hardware"] = {"name": "rtx-3090", **BOUNDLESS}
    assert len(lab.drive()) == 1
    lab.study["hardware"] = "rtx-3090"  # now nothing is left to measure, so nothing is checked
    assert lab.drive() == []
    assert lab.summary["variants"][0]["hardware"]["name"] == "GeForce RTX 4090"


def test_locked_clocks_are_restored_after_a_failure_an_interrupt_and_a_kill(lab_with_one):
    lab = lab_with_one
    lab.study["settings"] = {"lock_clocks_mhz": 1395}
    lab.fault("a", "exit")
    lab.drive()
    assert clock_calls(lab) == ["lock", "reset"]
    lab.fault("a", "never-ready")
    for number in (signal.SIGINT, signal.SIGKILL):
        lab.new_starts()
        command = lab.start()
        wait_for(lab.new_starts)
        killed = (
            psutil.Process(command.pid).children(True)[::-1] if number == signal.SIGKILL else []
        )
        for process in [*killed, command]:
            process.send_signal(number)
        command.communicate(timeout=60)
    assert clock_calls(lab) == ["lock", "reset", "lock", "reset", "lock"]
    lab.fault("a", "exit")
    lab.study["settings"] = {}
    lab.run(status=1)
    assert clock_calls(lab)[5:] == ["reset"]


def test_a_refused_lock_explains_itself(lab_with_one):
    lab_with_one.study["settings"] = {"lock_clocks_mhz": 1395}
    lab_with_one.env["NVML_NO_ROOT"] = "1"
    assert "Locking needs root" in lab_with_one.run(status=1).stderr
    assert lab_with_one.new_starts() == []


def test_doctor_names_an_old_driver_and_a_stopped_docker(gpu_lab):
    gpu_lab.env |= {"NVML_DRIVER": "535.1", "DOCKER_HOST": f"unix://{gpu_lab.folder}/none"}
    result = json.loads(gpu_lab.call([*ENGINEBENCH, "doctor", "--json"]).stdout)
    assert "too old" in message(result, "driver")
    assert "Start it" in message(result, "docker")
    assert statuses(result)["gpu0"] == "pass"
