"""The Hugging Face hub. Only this module uses HF_TOKEN."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hf
from huggingface_hub import errors as hf_errors
from huggingface_hub.utils import disable_progress_bars

from enginebench.errors import InputError, StepError, explain_os_error, is_disk_full, suggest
from enginebench.models.known import KNOWN_CONFIGS
from enginebench.models.tensors import Tensor

_SMALL_FILES = re.compile(r"[^/]+\.(json|txt|model|jinja|tiktoken)")
_WEIGHTS = re.compile(r"(?!consolidated)[^/]+\.safetensors")


@dataclass(frozen=True)
class Listing:
    repository: str
    commit: str
    files: list[str]


def split_name(model: str) -> tuple[str, str | None]:
    """`owner/repository/file.gguf` names one file of a repository."""
    parts = model.split("/", 2)
    return ("/".join(parts[:2]), parts[2]) if len(parts) == 3 else (model, None)


@contextmanager
def _explained(model: str, doing: str) -> Iterator[None]:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    disable_progress_bars()
    try:
        yield
    except hf_errors.GatedRepoError:
        raise InputError(
            f'"{model}" is gated. Accept its terms on huggingface.co, then set HF_TOKEN to a '
            "token of that account."
        ) from None
    except hf_errors.RevisionNotFoundError:
        raise InputError(f'"{model}" has no such revision. Check `revision`.') from None
    except hf_errors.HFValidationError:
        raise InputError(_not_found(model)) from None
    except Exception as error:
        # The hub client raises its own errors, its HTTP library's and the operating system's.
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            raise InputError(_not_found(model)) from None
        if isinstance(error, OSError) and is_disk_full(str(error)):
            raise StepError(explain_os_error(error)) from None
        reason = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise StepError(
            f'Could not {doing} "{model}": {reason}. Check the network, then run the same '
            "command again; finished files are kept."
        ) from None


def _not_found(model: str) -> str:
    names = list(KNOWN_CONFIGS)
    with suppress(OSError):
        for folder in Path(hf.constants.HF_HUB_CACHE).glob("models--*"):
            names.append(folder.name.removeprefix("models--").replace("--", "/"))
    with suppress(Exception):  # a mirror may not offer search, and the hint is a courtesy
        names += [found.id for found in hf.list_models(search=model.split("/")[-1], limit=5)]
    hint = suggest(model, [name for name in names if name != model])
    return (
        f'"{model}" is not a folder, and the hub does not offer it. '
        f"{hint if hint.startswith('Did') else 'Check the name.'} "
        "If it is private, set HF_TOKEN."
    )


def look_up(model: str, revision: str | None, *, weights: bool) -> Listing:
    """The commit and the files to fetch. Proves that they may be downloaded."""
    repository, single = split_name(model)
    with _explained(model, "look up"):
        info = hf.model_info(repository, revision=revision, timeout=20)
    names = [sibling.rfilename for sibling in info.siblings or []]
    files = [name for name in names if _SMALL_FILES.fullmatch(name)]
    if single and single not in names:
        hint = suggest(single, [name for name in names if name.endswith(".gguf")])
        raise InputError(f'"{repository}" has no file "{single}". {hint}')
    if weights:
        large = [single] if single else [name for name in names if _WEIGHTS.fullmatch(name)]
        if not large:
            raise InputError(
                f'"{model}" has no safetensors weights. For GGUF, name the file: '
                f"{repository}/FILE.gguf."
            )
        files += large
    if files:
        with _explained(model, "look up"):
            url = hf.hf_hub_url(repository, files[-1], revision=info.sha)
            hf.get_hf_file_metadata(url, timeout=20)
    return Listing(repository, str(info.sha), files)


def download(listing: Listing, name: str, folder: Path) -> Path:
    with _explained(listing.repository, f"download {name} of"):
        return Path(
            hf.hf_hub_download(listing.repository, name, revision=listing.commit, local_dir=folder)
        )


def remote_tensors(repository: str, revision: str | None) -> list[Tensor]:
    """The tensors of a checkpoint, from its headers alone."""
    with _explained(repository, "read the tensor list of"):
        metadata = hf.get_safetensors_metadata(repository, revision=revision, timeout=20)
    return [
        Tensor(name, math.prod(info.shape), info.data_offsets[1] - info.data_offsets[0])
        for file in metadata.files_metadata.values()
        for name, info in file.tensors.items()
    ]
