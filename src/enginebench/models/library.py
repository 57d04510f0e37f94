"""Finds a model's files and shape, on disk or in the cache, and fetches what is missing."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from enginebench.disk import RECEIPT, digest, file_sizes, read_entry, read_json, write_json
from enginebench.errors import EnginebenchError, InputError
from enginebench.locations import cache_dir
from enginebench.models.config import UnknownShape, read_config
from enginebench.models.known import known_config
from enginebench.models.shape import Shape, checkpoint_shape, shape_on_disk, weight_files
from enginebench.models.tensors import Tensor
from enginebench.textfiles import missing_file

_MODEL_FILE = re.compile(r".*\.(safetensors|gguf|json|model|jinja|bin)")
_WHOLE_FILE_BYTES = 32 << 20
_HEADERS = ".tensors.json"
"""The tensors that the hub listed, kept because a large model has hundreds of files to ask."""


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    """A folder, or a GGUF file."""
    content: str
    """The hub's commit, or a fingerprint of local files."""


@dataclass(frozen=True)
class _Receipt:
    commit: str
    weights: bool
    files: dict[str, int]
    """Each file's size."""


@dataclass(frozen=True)
class ModelSource:
    name: str
    revision: str | None = None
    weights: bool = True
    """False for the tokenizer and config alone."""
    is_head: bool = False
    """True for an EAGLE-3 head, which has no tokenizer and may have only `.bin` weights."""

    @property
    def is_local(self) -> bool:
        return self.name.startswith("/")

    @property
    def folder(self) -> Path:
        """Ours: a receipt, and a link for each file to its content in the user's hub cache.

        Each link takes one step, so that a container needs only the folder and the targets.
        """
        slug = re.sub(r"[^\w.-]+", "-", self.name)[-60:]
        own, unpinned = (
            cache_dir() / "models" / f"{slug}-{digest([self.name, revision])[:8]}"
            for revision in (self.revision, None)
        )
        # A study that pins the very commit which an unpinned study fetched uses the same files.
        receipt = read_entry(unpinned / RECEIPT, _Receipt) if self.revision else None
        is_shared = receipt and receipt.commit == self.revision and not own.exists()
        return unpinned if is_shared else own

    def _receipt(self) -> _Receipt | None:
        return read_entry(self.folder / RECEIPT, _Receipt)

    def _first_revision(self) -> str | None:
        """Return the commit of the first fetch, so that later files and repairs match it."""
        receipt = self._receipt()
        return receipt.commit if receipt else self.revision

    def find(self) -> Checkpoint | None:
        """The checkpoint, if all of it is here. Uses no network."""
        if self.is_local:
            path = Path(self.name)
            return Checkpoint(path, _fingerprint(path)) if path.exists() else None
        receipt = self._receipt()
        if not receipt or (self.weights and not receipt.weights):
            return None
        if not receipt.files.items() <= file_sizes(self.folder).items():
            return None
        single = self.name.split("/", 2)[2:]
        return Checkpoint(self.folder.joinpath(*single), receipt.commit)

    def check(self) -> None:
        """Raise unless `fetch` can be expected to work."""
        if found := self.find():
            kinds = {path.suffix for path in (found.path, *found.path.glob("*"))}
            if self.weights and not kinds & {".safetensors", ".gguf", ".bin", ".onnx", ".pt"}:
                raise InputError(f"{found.path}: it holds no weights. Name a whole checkpoint.")
            return
        if self.is_local:
            raise InputError(missing_file(Path(self.name)).replace("such file", "such model"))
        from enginebench.models import hub

        hub.look_up(self.name, self._first_revision(), weights=self.weights, is_head=self.is_head)

    def unavailable(self) -> list[str]:
        """Say why this revision can be had neither from the caches nor from the hub, if so."""
        try:
            self.check()
        except EnginebenchError as error:
            at = f" at commit {self.revision}" if self.revision else ""
            return [f"The model {self.name}{at} cannot be had: {error}"]
        return []

    def fetch(self, say: Callable[[str], None] = lambda _: None) -> Checkpoint:
        if found := self.find():
            return found
        if self.is_local:
            self.check()
        from enginebench.models import hub

        earlier, revision = self._receipt(), self._first_revision()
        listing = hub.look_up(self.name, revision, weights=self.weights, is_head=self.is_head)
        recorded, present = earlier.files if earlier else {}, file_sizes(self.folder)
        for number, name in enumerate(listing.files, 1):
            if name in present and present[name] == recorded.get(name):
                continue
            say(f"{name} ({number} of {len(listing.files)})")
            content = hub.download(listing, name)
            if content.stat().st_size != recorded.get(name, content.stat().st_size):
                content = hub.download(listing, name, again=True)
            link = self.folder / name
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(content)
        receipt = {"model": self.name, "commit": listing.commit, "weights": self.weights}
        write_json(self.folder / RECEIPT, receipt | {"files": file_sizes(self.folder)})
        return self.fetch()

    def download_folder(self) -> Path | None:
        """Where `fetch` would write the weights; None if they are on this machine already."""
        if self.is_local or self.find():
            return None
        from enginebench.models import hub

        revision = self._first_revision()
        is_cached = hub.cached(self.name, revision, weights=self.weights, is_head=self.is_head)
        return None if is_cached else hub.cache_folder()

    def config(self) -> dict[str, Any] | None:
        """config.json, where it can be had with no network."""
        found = self.find()
        return read_json(found.path / "config.json") if found else known_config(self.name)

    def offline_shape(self) -> Shape | None:
        """The shape where it can be had with no network."""
        if found := self.find():
            with suppress(InputError):
                if tensors := self._kept_tensors(found):
                    return self._shape_from(found, tensors)
                return shape_on_disk(found.path)
        config = known_config(self.name)
        return checkpoint_shape(config, [], self.name) if config else None

    def shape(self) -> Shape:
        """The shape, asking the hub for the config and tensor headers if need be."""
        if self.is_local:
            return shape_on_disk(self.fetch().path)
        found = self.find()
        if found and (found.path.is_file() or weight_files(found.path)):
            return shape_on_disk(found.path)
        if known_config(self.name) and (shape := self.offline_shape()):
            return shape
        if self.name.endswith(".gguf"):
            raise InputError(f"{self.name}: download this GGUF file, and name the local copy.")
        small = ModelSource(self.name, self.revision, weights=False).fetch()
        try:
            tensors = self._kept_tensors(small) or self._fetch_tensors(small)
        except EnginebenchError:
            with suppress(UnknownShape):
                return self._shape_from(small, [])
            raise
        return self._shape_from(small, tensors)

    def _shape_from(self, small: Checkpoint, tensors: list[Tensor]) -> Shape:
        return checkpoint_shape(read_config(small.path / "config.json") or {}, tensors, self.name)

    def _kept_tensors(self, small: Checkpoint) -> list[Tensor]:
        kept = read_entry(self.folder / _HEADERS, dict[str, list[tuple[str, int, int, str]]]) or {}
        return [Tensor(*fields) for fields in kept.get(small.content, [])]

    def _fetch_tensors(self, small: Checkpoint) -> list[Tensor]:
        from enginebench.models import hub

        tensors = hub.tensors(self.name, small.content)
        write_json(self.folder / _HEADERS, {small.content: list(map(astuple, tensors))})
        return tensors


def _fingerprint(path: Path) -> str:
    """Sizes and samples of the model's files: quick, and the same after a copy or a touch."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    total = hashlib.sha256()
    for file in files:
        if file.is_file() and _MODEL_FILE.fullmatch(file.name):
            size = file.stat().st_size
            total.update(f"{file.name} {size}".encode())
            with file.open("rb") as handle:
                if size <= _WHOLE_FILE_BYTES:
                    total.update(handle.read())
                    continue
                for offset in range(0, size, size // 512):
                    handle.seek(offset)
                    total.update(handle.read(4096))
    return total.hexdigest()[:16]
