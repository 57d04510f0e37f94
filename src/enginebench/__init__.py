"""Compare LLM inference engines, and learn whether the figures can be believed.

The names in `__all__` are the public Python API. Every submodule is internal.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from enginebench.errors import EnginebenchError

if TYPE_CHECKING:
    from enginebench.api import Results, load_results

# An install writes this file from git. Reading it is far quicker than asking importlib.metadata.
_VERSION_FILE = Path(__file__).with_name("version.txt")
__version__ = _VERSION_FILE.read_text().strip() if _VERSION_FILE.exists() else "0.2.0.dev0"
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
