"""What the caches hold. All of it can be made again; measurements are never part of it."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from enginebench.disk import RECEIPT, read_json
from enginebench.locations import cache_dir
from enginebench.runtimes.base import read_image
from enginebench.runtimes.docker import DockerRuntime
from enginebench.runtimes.docker_errors import explained
from enginebench.runtimes.docker_images import REPOSITORY

KINDS = ("images", "models", "compiled", "environments", "apptainer")


@dataclass(frozen=True)
class Item:
    kind: str
    name: str
    label: str
    size_bytes: int
    remove: Callable[[], None]

    @property
    def id(self) -> str:
        return f"{self.kind}/{self.name}"


def inventory() -> list[Item]:
    return [*_images(), *(item for kind in KINDS[1:] for item in _folders(kind))]


def _folders(kind: str) -> Iterator[Item]:
    for folder in sorted(path for path in (cache_dir() / kind).glob("*") if path.is_dir()):
        receipt = read_json(folder / RECEIPT) or {}
        label = str(receipt.get("label") or receipt.get("model") or "unfinished")
        size = sum(path.lstat().st_size for path in folder.rglob("*"))
        yield Item(kind, folder.name, label, size, partial(shutil.rmtree, folder))


def _images() -> Iterator[Item]:
    """Those that this cache built, and the bootstrapped base. Makers' images are the user's."""
    docker = DockerRuntime()
    if docker.problem():
        return
    receipts = {path.stem[:8]: path for path in (cache_dir() / "images").glob("*.json")}
    for image in docker.client.api.images():
        for tag in image.get("RepoTags") or ():
            receipt = receipts.get(tag[-8:])
            is_built_here = receipt and read_image(receipt)
            if tag.startswith(f"{REPOSITORY}/") and (is_built_here or "/base:" in tag):
                name = tag.removeprefix(f"{REPOSITORY}/")
                yield Item(
                    "images",
                    name,
                    "Docker image",
                    image["Size"],
                    partial(_untag, docker, tag, receipt),
                )


def _untag(docker: DockerRuntime, tag: str, receipt: Path | None) -> None:
    with explained(f"remove {tag}"):
        docker.client.api.remove_image(tag)
    if receipt:
        receipt.unlink(missing_ok=True)
