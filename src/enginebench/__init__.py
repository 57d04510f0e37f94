"""Compare LLM inference engines, and learn whether the figures can be believed.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

from typing import TYPE_CHECKING, Any

from enginebench.errors import EnginebenchError

if TYPE_CHECKING:
    from enginebench.api import Results, load_results

__version__ = "0.1.0"
__all__ = ["EnginebenchError", "Results", "__version__", "load_results", "snakefile"]


def snakefile() -> str:
    """The path of the workflow, for the `module` directive of another Snakefile."""
    from enginebench.locations import bundled

    return str(bundled("Snakefile"))


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `enginebench --help` does not wait for polars.
    if name in ("Results", "load_results"):
        from enginebench import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
