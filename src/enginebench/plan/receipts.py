"""The small files in which a job says what it made. `status.py` judges whether they still hold."""

from functools import cache
from pathlib import Path

from pydantic import BaseModel

from enginebench.disk import digest, file_digest, read_json
from enginebench.errors import FailureKind, StepError

_PACKAGE = Path(__file__).parents[1]
_CODE = (".py", ".toml", ".css", ".jinja")


class Receipt(BaseModel):
    """The output of an image, model, compile or tune job. The thing itself is elsewhere."""

    content: str | None = None
    """A hash of the thing."""
    failure: FailureKind | None = None
    error: str | None = None

    @classmethod
    def of_failure(cls, error: StepError) -> "Receipt":
        return cls(failure=error.kind, error=str(error))

    @classmethod
    def read(cls, path: Path) -> "Receipt | None":
        document = read_json(path)
        return None if document is None else cls.model_validate(document)


@cache
def code_version() -> str:
    """Return a hash that changes with any edit or upgrade of enginebench."""
    files = (path for path in sorted(_PACKAGE.rglob("*.*")) if path.suffix in _CODE)
    return digest(
        [file_digest(path) for path in files if "bundled" not in path.parts[len(_PACKAGE.parts) :]]
    )
