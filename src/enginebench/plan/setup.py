"""A variant, with what it needs and what of that is here."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from enginebench.disk import RECEIPT, digest, file_sizes, read_json
from enginebench.engines import engine_of
from enginebench.engines.base import Engine, Launch, Places
from enginebench.engines.custom import fill
from enginebench.hardware.nvml import GpuFacts
from enginebench.locations import cache_dir
from enginebench.models.library import Checkpoint, ModelSource
from enginebench.models.shape import Shape
from enginebench.plan.execution import Execution
from enginebench.plan.fit import gpus_of
from enginebench.runtimes import runtime_named
from enginebench.runtimes.base import Image, Recipe, Runtime
from enginebench.study.schema import Variant


@dataclass(frozen=True)
class Setup:
    execution: Execution
    name: str
    instead: Variant | None = None
    """In place of the study's variant of that name."""
    is_head: bool = False
    """Whether its model is an EAGLE-3 head, which runs only on top of the served model."""

    @property
    def variant(self) -> Variant:
        return self.instead or self.execution.study.variants[self.name]

    @cached_property
    def draft(self) -> "Setup | None":
        """The model that drafts for it, which is fetched and compiled as its own is."""
        variant = self.variant
        speculation = variant.settings.speculation
        if variant.kind != "built-in" or not (speculation and speculation.model):
            return None
        own: dict[str, Any] = {"speculation": None}
        own |= {"quantization": None} if speculation.model.endswith(".gguf") else {}
        settings = variant.settings.model_copy(update=own)
        update = {"model": speculation.model, "revision": None, "settings": settings}
        is_head = speculation.method == "eagle3"
        return replace(self, instead=variant.model_copy(update=update), is_head=is_head)

    @property
    def parts(self) -> list["Setup"]:
        return [self, self.draft] if self.draft else [self]

    @property
    def is_prepared(self) -> bool:
        return all(
            (part.image or not part.recipe)
            and (part.checkpoint or not part.model)
            and (not part.compile_inputs or part.compile_receipt())
            for part in self.parts
        )

    @property
    def engine(self) -> Engine:
        return engine_of(self.variant)

    @cached_property
    def recipe(self) -> Recipe | None:
        variant = self.variant
        if variant.kind == "running" or not (recipe := self.engine.recipe(variant)):
            return None
        if variant.base_image and not variant.image:
            recipe = replace(recipe, base=variant.base_image, needs_only_python=False)
        if variant.build:
            folder, skipped = Path(variant.build), self.execution.written_to
            content = self.execution.contents[folder / "Dockerfile"]
            recipe = replace(recipe, folder=folder, content=content, is_users=True, skipped=skipped)
        return recipe

    @property
    def runtime(self) -> Runtime:
        return runtime_named(self.execution.runtime if self.recipe else "process")

    @cached_property
    def image(self) -> Image | None:
        return self.runtime.find(self.recipe) if self.recipe else None

    @cached_property
    def model(self) -> ModelSource | None:
        """None for a running server whose `model` is only a label."""
        variant = self.variant
        if variant.kind == "running" and "/" not in str(variant.model):
            return None
        weights = variant.kind != "running" and self.engine.needs_weights(variant)
        return ModelSource(str(variant.model), variant.revision, weights, self.is_head)

    @cached_property
    def checkpoint(self) -> Checkpoint | None:
        if self.model and self.model.is_local:
            path = Path(self.model.name)
            return Checkpoint(path, self.execution.contents[path]) if path.exists() else None
        return self.model.find() if self.model else None

    @cached_property
    def shape(self) -> Shape | None:
        """The checkpoint's, where it can be had with no network."""
        return self.model.offline_shape() if self.model else None

    @property
    def gpus(self) -> list[GpuFacts]:
        return gpus_of(self.variant)

    @cached_property
    def compile_inputs(self) -> dict[str, Any] | None:
        return None if self.variant.kind == "running" else self.engine.compile_inputs(self.variant)

    @cached_property
    def tools(self) -> dict[str, Recipe]:
        """The images that its compile runs in."""
        named = self.engine.compile_tools(self.variant) if self.compile_inputs else {}
        return {name: recipe for name, tool in named.items() if (recipe := tool or self.recipe)}

    @cached_property
    def tool_images(self) -> dict[str, Image | None]:
        return {
            name: self.image if recipe == self.recipe else self.runtime.find(recipe)
            for name, recipe in self.tools.items()
        }

    @property
    def compile_gpus(self) -> list[list[str | None]]:
        gpus = self.gpus if self.engine.compiles_on_gpu() else []
        return [[gpu["name"], gpu["compute_capability"]] for gpu in gpus]

    @property
    def compile_identity(self) -> dict[str, Any] | None:
        if not (self.compile_inputs and self.checkpoint and all(self.tool_images.values())):
            return None
        tools = {name: image and image.content for name, image in self.tool_images.items()}
        made_from = {"weights": self.checkpoint.content, "gpus": self.compile_gpus}
        return self.compile_inputs | tools | made_from

    @property
    def compiled_folder(self) -> Path | None:
        identity = self.compile_identity
        return cache_dir() / "compiled" / digest(identity) if identity else None

    def compile_receipt(self) -> dict[str, Any] | None:
        """None unless the compile finished and all of its files are still there."""
        folder = self.compiled_folder
        receipt = read_json(folder / RECEIPT) if folder else None
        return receipt if folder and receipt and receipt["files"] == file_sizes(folder) else None

    @property
    def weights(self) -> Path | None:
        """What the server is given as its model."""
        return (
            self.checkpoint.path if self.checkpoint and self.model and self.model.weights else None
        )

    @property
    def anywhere(self) -> Places:
        """Placeholders for all that differs between two starts of the same server."""
        compiled = Path("{compiled}") if self.compile_inputs else None
        draft = Path("{draft}") if self.draft else None
        return Places(Path("{model}"), Path("{scratch}"), compiled, "{host}", "{port}", draft)

    def places(self, scratch: Path, host: str, port: int | str) -> Places:
        drafting = self.draft.places(scratch, host, port) if self.draft else None
        draft = self.engine.served_weights(drafting) if drafting else None
        return Places(self.weights, scratch, self.compiled_folder, host, port, draft)

    def launch(self, places: Places) -> Launch:
        """With the study's `args` and `env`; `${NAME}` is not filled in yet."""
        variant, engine = self.variant, self.engine
        own = engine.launch(variant, places, self.shape if engine.launch_reads_shape else None)
        args = [fill(word, variant, places) for word in variant.args]
        env = {name: fill(value, variant, places) for name, value in variant.env.items()}
        return Launch([*own.command, *args], own.env | env, own.files)


def setups(execution: Execution) -> dict[str, Setup]:
    return {name: Setup(execution, name) for name in execution.study.variants}
