"""enginebench doctor"""

import argparse
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from enginebench.cli.common import print_json
from enginebench.hardware.catalogue import find_card
from enginebench.hardware.machine import this_machine
from enginebench.locations import cache_dir
from enginebench.report.tables import Table
from enginebench.report.terminal import show_table
from enginebench.runtimes import runtime_named
from enginebench.runtimes.docker import DockerRuntime

Finding = tuple[str, str, str]
_CUDA_13_DRIVER = 580
_GB_FOR_CPU_STUDY, _GB_FOR_GPU_STUDY = 3, 100


def main(arguments: argparse.Namespace) -> int:
    """Fails only for what would stop the default study; the rest are warnings."""
    docker = DockerRuntime()
    findings = [*_docker(docker), *_gpus(), *_disks(docker)]
    if not runtime_named("apptainer").problem():
        findings.append(("apptainer", "pass", "Apptainer is on PATH."))
    keys = ["name", "status", "message"]
    if arguments.json:
        checks = [dict(zip(keys, finding, strict=True)) for finding in findings]
        print_json({"machine": this_machine(), "checks": checks})
    else:
        show_table(Table("", ["what", *keys[1:]], [list(finding) for finding in findings]))
    return int(any(status == "fail" for _, status, _ in findings))


def _docker(docker: DockerRuntime) -> Iterator[Finding]:
    if problem := docker.problem():
        yield "docker", "warn", f"{problem} CPU engines run without it."
        yield (
            "container-toolkit",
            "skipped",
            "The NVIDIA Container Toolkit is checked through Docker.",
        )
        return
    yield "docker", "pass", f"Docker {docker.info['ServerVersion']} answers."
    problem = docker.problem(needs_gpu=True)
    yield "container-toolkit", "warn" if problem else "pass", problem or "It is installed."


def _gpus() -> Iterator[Finding]:
    machine = this_machine()
    yield "cpu", "pass", f"{machine['cpu']}, {machine['cores']} cores, {machine['memory_gb']} GiB."
    driver, fix = machine["driver"], f"Install driver {_CUDA_13_DRIVER} or later for GPU studies."
    if not driver:
        yield "driver", "warn", f"No NVIDIA driver was found. {fix}"
    elif not driver[:1].isdigit() or int(driver.split(".")[0]) < _CUDA_13_DRIVER:
        yield "driver", "warn", f"NVIDIA driver {driver} is too old for CUDA 13 images. {fix}"
    else:
        yield "driver", "pass", f"NVIDIA driver {driver}."
    for gpu in machine["gpus"]:
        if find_card(gpu["name"]):
            yield f"gpu{gpu['index']}", "pass", f"{gpu['name']} is in the catalogue."
        else:
            message = f"{gpu['name']} is not in the catalogue. State its peaks under `hardware`."
            yield f"gpu{gpu['index']}", "warn", message


def _disks(docker: DockerRuntime) -> Iterator[Finding]:
    places = {"disk": (cache_dir(), "set ENGINEBENCH_CACHE to a larger disk")}
    if not docker.problem():
        places["docker-disk"] = (Path(docker.info["DockerRootDir"]), "move Docker's data-root")
    for name, (path, fix) in places.items():
        free_gb = (
            shutil.disk_usage(next(p for p in (path, *path.parents) if os.access(p, os.F_OK))).free
            / 1e9
        )
        message = f"{free_gb:,.0f} GB free for {path}."
        if free_gb >= _GB_FOR_GPU_STUDY:
            yield name, "pass", message
        else:
            needs = f"A CPU study needs {_GB_FOR_CPU_STUDY} GB, a GPU study {_GB_FOR_GPU_STUDY} GB"
            status = "fail" if free_gb < _GB_FOR_CPU_STUDY else "warn"
            yield name, status, f"{message} {needs}: run `enginebench clean`, or {fix}."
