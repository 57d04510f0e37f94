"""Fills the caches with all that a study would fetch or build, so that it can run offline."""

from collections.abc import Callable, Iterable

from enginebench.locks import cache_lock
from enginebench.prepare.compile import compile_engine
from enginebench.resolve.fit import shape_if_known
from enginebench.resolve.resolved import ResolvedVariant
from enginebench.runtimes.base import Say


def fill_caches(resolve: Callable[[], Iterable[ResolvedVariant]], say: Say) -> None:
    """Fetch the models, build the images and compile. Starts no server, and needs no GPU.

    `resolve` must look into the caches anew at each call, since each stage adds to them.
    """

    def parts() -> list[ResolvedVariant]:
        return [part for variant in resolve() for part in variant.parts]

    def quietly(_: str) -> None:
        """Drop a build's progress. A failure's message holds the end of its log."""

    with cache_lock(say):
        # The models come first, since a model's files tell which tools its compile needs.
        for model in dict.fromkeys(part.model for part in parts() if part.model):
            if not model.find():
                say(f"fetch {model.name}" + ("" if model.weights else " (tokenizer only)"))
                model.fetch()
            if not model.weights:
                shape_if_known(model)  # keeps the list of tensors, which the roofline needs
        images = dict.fromkeys(
            (part.runtime, recipe)
            for part in parts()
            for recipe in (part.recipe, *part.tools.values())
            if recipe
        )
        for runtime, recipe in images:
            if not runtime.find(recipe):
                say(f"build {recipe.label}")
                runtime.build(recipe, quietly)
        for part in parts():
            # A compile on a GPU belongs to that card, and needs no network when the study runs.
            is_due = part.compile_inputs and not part.engine.compiles_on_gpu()
            if is_due and not part.compile_receipt():
                say(f"compile for {part.name}")
                compile_engine(part, quietly)
