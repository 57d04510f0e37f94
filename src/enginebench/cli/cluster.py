"""enginebench run --cluster"""

import argparse
import importlib.util
import json
import shutil
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from enginebench.errors import InputError, StepError
from enginebench.locations import bundled
from enginebench.plan.jobs import Plan
from enginebench.plan.preflight import check_study
from enginebench.printable import plain
from enginebench.resolve.execution import Execution
from enginebench.workflow.cluster import encoded_config, job_key, job_log
from enginebench.workflow.launch import run_snakemake

_SLURM_PLUGIN = "snakemake_executor_plugin_slurm"


def submit(
    executions: list[Execution], overrides: dict[str, Any], arguments: argparse.Namespace
) -> int:
    if arguments.json:
        raise InputError("--json does not go with --cluster. Read each study's summary.json.")
    for execution in executions:
        check_study(Plan(execution))
    profile = _profile(arguments.cluster, is_dry_run=arguments.dry_run)
    results, started = executions[0].folder.parent, time.time()
    names = ("remeasure", "smoke", "no_report")
    flags = [f"--{name.replace('_', '-')}" for name in names if getattr(arguments, name)]
    entries = [f"{key}={json.dumps(value)}" for key, value in overrides.items()]
    flags += ["--", "--config", *entries] if entries else []
    config = [encoded_config([e.study_file for e in executions], flags), "results=."]
    command = ["--profile", str(profile), "--workflow-profile", "none"]
    if not arguments.dry_run and _is_slurm_without_accounting():
        command += ["--slurm-status-command", "squeue"]
    command += ["--snakefile", str(bundled("workflow", "cluster", "Snakefile"))]
    command += ["--directory", str(results), "--config", *config]
    extra = ["--keep-going", *(["-n"] if arguments.dry_run else []), *arguments.snakemake]
    # On an interrupt, Snakemake cancels the jobs that it submitted.
    status = run_snakemake(command, extra, stop_with=signal.SIGINT)
    for execution in executions:
        log = job_log(results, job_key(execution))
        if log.exists() and log.stat().st_mtime >= started:
            print(plain(log.read_text(errors="replace")))
    return status


def _is_slurm_without_accounting() -> bool:
    """Return whether `sacct` cannot answer, in which case Snakemake would never see a job end."""
    if not (importlib.util.find_spec(_SLURM_PLUGIN) and shutil.which("sacct")):
        return False
    asked = subprocess.run(["sacct", "--noheader", "--allocations"], capture_output=True)
    return asked.returncode != 0


def _profile(name: str, *, is_dry_run: bool) -> Path:
    if name != "slurm":
        if not Path(name).exists():
            raise InputError(f'--cluster: "{name}" is neither slurm nor a profile\'s folder.')
        return Path(name).resolve()
    if not importlib.util.find_spec(_SLURM_PLUGIN):
        raise StepError("Slurm needs a plugin: pip install snakemake-executor-plugin-slurm")
    if not (is_dry_run or shutil.which("sbatch")):
        raise StepError("`sbatch` is not on PATH. Run this on the cluster's login node.")
    return bundled("workflow", "profiles", "slurm")
