"""The Hugging Face hub. Only this module uses HF_TOKEN."""

import errno
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hf
from huggingface_hub import errors as hf_errors
from huggingface_hub.utils import disable_progress_bars

from enginebench.disk import file_sizes, read_json
from enginebench.errors import EnginebenchError, InputError, StepError, explain_os_error, suggest
from enginebench.models.known import KNOWN_CONFIGS
from enginebench.models.tensors import Tensor, tensors_in

_SMALL_FILES = re.compile(r"[^/]+\.(json|txt|model|jinja|tiktoken)")
_WEIGHTS = re.compile(r"(?!consolidated)[^/]+\.safetensors")
_PYTORCH_WEIGHTS = re.compile(r"pytorch_model[^/]*\.bin")
_TOKENIZERS = {"tokenizer.json", "tokenizer.model", "tokenizer_config.json", "vocab.json"}
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)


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
        if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
            raise StepError(explain_os_error(error)) from None
        reason = (str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise StepError(
            f'Could not {doing} "{model}": {reason}. Check the network and the disk, then run the '
            "same command again; finished files are kept."
        ) from None


def _not_found(model: str) -> str:
    names = list(KNOWN_CONFIGS)
    with suppress(OSError):
        for folder in cache_folder().glob("models--*"):
            names.append(folder.name.removeprefix("models--").replace("--", "/"))
    with suppress(Exception):  # a mirror may not offer search, and the hint is a courtesy
        names += [
            found.id for found in hf.HfApi().list_models(search=model.split("/")[-1], limit=5)
        ]
    hint = suggest(model, [name for name in names if name != model])
    return (
        f'"{model}" is not a folder, and the hub does not offer it. '
        f"{hint if hint.startswith('Did') else 'Check the name.'} "
        "If it is private, set HF_TOKEN."
    )


def cache_folder() -> Path:
    """The user's own Hugging Face cache, which other programs share."""
    return Path(hf.constants.HF_HUB_CACHE)


def look_up(model: str, revision: str | None, *, weights: bool, is_head: bool = False) -> Listing:
    """The commit and the files to fetch. Proves that they can be had."""
    try:
        return _ask_hub(model, revision, weights=weights, is_head=is_head)
    except EnginebenchError:
        if listing := cached(model, revision, weights=weights, is_head=is_head):
            return listing
        raise


def _ask_hub(model: str, revision: str | None, *, weights: bool, is_head: bool) -> Listing:
    repository = split_name(model)[0]
    with _explained(model, "look up"):
        info = hf.HfApi().model_info(repository, revision=revision, timeout=20)
    names = [sibling.rfilename for sibling in info.siblings or []]
    files = _chosen(model, names, weights=weights, is_head=is_head)
    if files:
        with _explained(model, "look up"):
            url = hf.hf_hub_url(repository, files[-1], revision=info.sha)
            hf.get_hf_file_metadata(url, timeout=20)
    return Listing(repository, str(info.sha), files)


def cached(
    model: str, revision: str | None, *, weights: bool, is_head: bool = False
) -> Listing | None:
    """What the user's cache holds of the model, if that is enough to run it. Uses no network."""
    repository, single = split_name(model)
    anchor = single or "config.json"
    with suppress(ValueError, InputError):
        found = hf.try_to_load_from_cache(repository, anchor, revision=revision)
        if not isinstance(found, str):
            return None
        snapshot = Path(found).parents[anchor.count("/")]
        names = file_sizes(snapshot).keys()
        index = read_json(snapshot / "model.safetensors.index.json")
        shards = set(index.get("weight_map", {}).values()) if index else {"model.safetensors"}
        has_weights = shards <= names or (is_head and "pytorch_model.bin" in names)
        has_tokenizer = bool(names & _TOKENIZERS)
        if single or ((has_tokenizer or is_head) and (has_weights or not weights)):
            files = _chosen(model, list(names), weights=weights, is_head=is_head)
            return Listing(repository, snapshot.name, files)
    return None


def _chosen(model: str, names: list[str], *, weights: bool, is_head: bool) -> list[str]:
    repository, single = split_name(model)
    files = [name for name in names if _SMALL_FILES.fullmatch(name)]
    if single and single not in names:
        hint = suggest(single, [name for name in names if name.endswith(".gguf")])
        raise InputError(f'"{repository}" has no file "{single}". {hint}')
    if not weights:
        return files
    large = [single] if single else [name for name in names if _WEIGHTS.fullmatch(name)]
    if is_head and not large:
        large = [name for name in names if _PYTORCH_WEIGHTS.fullmatch(name)]
    if not large:
        raise InputError(
            f'"{model}" has no safetensors weights. For GGUF, name the file: '
            f"{repository}/FILE.gguf."
        )
    return files + large


def download(listing: Listing, name: str, *, again: bool = False) -> Path:
    """The file's content in the user's cache, fetched unless it is there already."""
    with _explained(listing.repository, f"download {name} of"):
        path = hf.hf_hub_download(
            listing.repository, name, revision=listing.commit, force_download=again
        )
    return Path(path).resolve()


def tensors(repository: str, commit: str) -> list[Tensor]:
    """The tensors of a checkpoint, from its headers alone. Empty if it has no safetensors."""
    with _explained(repository, "read the tensor list of"):
        try:
            if cached(repository, commit, weights=True):
                config = hf.hf_hub_download(repository, "config.json", revision=commit)
                metadata = hf.get_local_safetensors_metadata(Path(config).parent)
            else:
                api = hf.HfApi()
                metadata = api.get_safetensors_metadata(repository, revision=commit, timeout=20)
        except hf_errors.NotASafetensorsRepoError:
            return []
    return [tensor for file in metadata.files_metadata.values() for tensor in tensors_in(file)]
