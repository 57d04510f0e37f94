"""The cached compile."""

import shutil
import time
from dataclasses import replace

from enginebench.disk import RECEIPT, file_sizes, staged, write_json
from enginebench.engines.base import Launch, Places, RunTool
from enginebench.errors import StepError
from enginebench.locations import scratch_dir
from enginebench.plan.identity import fingerprints
from enginebench.plan.setup import Setup
from enginebench.prepare.tasks import task_for, write_files
from enginebench.runtimes.base import Say
from enginebench.runtimes.waiting import run_to_end


def compile_engine(setup: Setup, say: Say) -> None:
    """Only the final rename makes a compile count, so one that is interrupted never does."""
    folder, identity = setup.compiled_folder, setup.compile_identity
    if not (folder and identity and setup.checkpoint):
        raise StepError(f"The image or weights of {setup.name} are gone. Run the command again.")
    shutil.rmtree(folder, ignore_errors=True)
    started = time.monotonic()
    with staged(folder) as partial, scratch_dir() as scratch:
        places = Places(setup.checkpoint.path, scratch, partial)
        setup.engine.compile(setup.variant, places, _tool_runner(setup, places, say))
        if not (files := file_sizes(partial)):
            raise StepError(f"Compiling for {setup.name} ended without writing an engine.")
        receipt = {
            "label": f"{setup.variant.model} for {setup.variant.engine}, variant {setup.name}",
            "engine": setup.variant.engine,
            "identity": fingerprints(identity),
            "seconds": time.monotonic() - started,
            "files": files,
        }
        write_json(partial / RECEIPT, receipt)


def rehearse(setup: Setup, say: Say) -> None:
    """Tries the compile's first part on the model's small files, before the weights are fetched."""
    if setup.model and setup.compile_inputs and all(setup.tool_images.values()):
        small_files = replace(setup.model, weights=False).fetch(say)
        with scratch_dir() as scratch:
            places = Places(small_files.path, scratch)
            setup.engine.rehearse(setup.variant, places, _tool_runner(setup, places, say))


def _tool_runner(setup: Setup, places: Places, say: Say) -> RunTool:
    def run(tool: str, launch: Launch) -> None:
        write_files(launch, places)
        task = task_for(setup, launch, places)
        task = replace(task, writable=(places.compiled,) if places.compiled else ())
        if not setup.engine.compiles_on_gpu():  # nor is it bound to the server's cores and memory
            task = replace(task, gpus=(), cpus=(), memory_limit_gb=None)
        setup.runtime.require_gpus(setup.tool_images[tool], task)
        starting = setup.runtime.start(setup.tool_images[tool], task)
        run_to_end(f"Compiling for {setup.name}", starting, say)

    return run
