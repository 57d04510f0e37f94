"""Fills the caches for a variant that the plan could not foresee, such as a trial of a search."""

from collections.abc import Callable

from enginebench.locks import cache_lock
from enginebench.prepare.compile import compile_engine
from enginebench.progress import Progress
from enginebench.resolve.resolved import ResolvedVariant


def provide(resolve: Callable[[], ResolvedVariant], progress: Progress) -> ResolvedVariant:
    """Return the variant, prepared, or raise StepError or InputError.

    `resolve` must look into the caches anew at each call, since each stage adds to them.
    """
    if (resolved := resolve()).is_prepared:
        return resolved
    with cache_lock(progress.line):
        for part in resolved.parts:  # first, since a model's files tell which tools it needs
            if part.model:
                part.model.fetch(progress.status)
        for part in resolve().parts:
            for recipe in filter(None, [part.recipe, *part.tools.values()]):
                if not part.runtime.find(recipe):
                    part.runtime.build(recipe, progress.status)
        for part in resolve().parts:
            if part.compile_inputs and not part.compile_receipt():
                progress.line("  compiling")
                compile_engine(part, progress.status)
    return resolve()
