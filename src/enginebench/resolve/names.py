"""Turns the names in a study into parts of paths."""

import re

from enginebench.disk import digest


def slug(name: str) -> str:
    """Return a name as part of a path: itself where that is safe, and distinct from any other."""
    safe = re.sub(r"[^\w.+-]+|^\.", "-", name).encode()[:100].decode(errors="ignore")
    return name if safe == name else f"{safe}-{digest(name)[:6]}"
