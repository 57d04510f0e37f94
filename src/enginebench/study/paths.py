"""Paths and addresses as they are typed in a study or a flag."""

import os
from pathlib import Path

from enginebench.textfiles import missing_file


def user_path(text: str, folder: Path) -> Path:
    """A path as typed in a study: `~` is the home folder, and it starts from the study's."""
    try:
        return (folder / Path(text.strip()).expanduser()).resolve()
    except RuntimeError:  # `~nobody`: leave it to be reported as missing
        return folder / text


def locate_model(text: str, folder: Path) -> str:
    """An absolute path for a model on disk; a hub name as it stands."""
    text = text.strip()
    if len(max(text.encode().split(b"/"), key=len)) > 255:  # no file has such a name
        return text
    path = user_path(text, folder)
    looks_local = text.startswith((".", "/", "~")) or (
        text.endswith(".gguf") and text.count("/") < 2
    )
    if path.suffix != Path(text).suffix and path.is_file():  # a link into a blob store
        return str((folder / Path(text).expanduser()).absolute())
    return str(path) if looks_local or path.exists() else text


def is_image_file(image: str | None) -> bool:
    """Return whether an image is named by a path, such as ./engine.sif, and not by a registry."""
    name = (image or "").strip()
    return "://" not in name and (name.endswith(".sif") or name.startswith((".", "/", "~")))


def locate_image(image: str | None, folder: Path) -> str | None:
    """Return an absolute path for an image file, and a registry's name as it stands."""
    if image and is_image_file(image) and not image.startswith("/"):
        return str(user_path(image, folder))
    return image


def image_problem(image: str | None, runtime: str) -> str | None:
    """Return why the runtime cannot start a located image file, if it cannot."""
    if not (image and is_image_file(image)):
        return None
    if runtime == "docker":
        return (
            "Docker cannot start an image file. For a .sif file, set `runtime: apptainer`. "
            "Load a saved Docker image with `docker load`, and give its name here."
        )
    # Path.is_file raises for too long a name.
    return None if os.path.isfile(image) else missing_file(Path(image))  # noqa: PTH113


def url_problem(url: str) -> str | None:
    import httpx  # slow, and most studies have no url

    try:
        parsed = httpx.URL(url)
        is_address = parsed.scheme in ("http", "https") and (parsed.port or 0) < 65536
        if is_address and parsed.host and "%" not in parsed.host and url.split() == [url]:
            return None
    except (httpx.InvalidURL, ValueError):
        pass
    return f'"{url}" is not an address. Write it like http://127.0.0.1:8000.'
