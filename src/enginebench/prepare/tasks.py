"""Turns an engine's command into a task for a runtime."""

from pathlib import Path

from enginebench.engines.base import Launch, Places
from enginebench.plan.identity import Setup
from enginebench.runtimes.base import Task


def task_for(setup: Setup, launch: Launch, places: Places) -> Task:
    for name, text in launch.files.items():
        (places.scratch / name).write_text(text)
    settings = setup.variant.settings
    gpus = [gpu["uuid"] or str(gpu["index"]) for gpu in setup.gpus] if settings.gpus else []
    return Task(
        launch.command,
        places.scratch,
        launch.env,
        readable=_with_link_targets(places.model),
        gpus=tuple(gpus),
        cpus=tuple(settings.cpus or ()),
        memory_limit_gb=settings.memory_limit_gb,
    )


def _with_link_targets(model: Path | None) -> tuple[Path, ...]:
    """A hub snapshot is a folder of links, which would dangle inside a container."""
    if model is None:
        return ()
    links = [path for path in model.iterdir() if path.is_symlink()] if model.is_dir() else []
    outside = {link.resolve() for link in links if link.exists()}
    return (model, *sorted(path for path in outside if not path.is_relative_to(model)))
