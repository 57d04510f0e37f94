"""Hands an execution to the processes that follow, through their environment.

A file would do too, but a study may hold secrets.
"""

import base64
import lzma
import os

from enginebench.resolve.execution import Execution

FROM_THE_COMMAND = "ENGINEBENCH_STUDY_NOW"
"""The variable in which `enginebench run` hands the execution to the Snakefile."""
_PIECE = 100_000  # characters; Linux refuses a variable of more than 128 KiB


def hand_over(execution: Execution, name: str) -> dict[str, str]:
    """Return the variables to set: the number of pieces under `name`, and then each piece."""
    text = base64.b64encode(lzma.compress(execution.model_dump_json().encode(), preset=1)).decode()
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    return {name: str(len(pieces))} | {f"{name}_{n}": piece for n, piece in enumerate(pieces)}


def take_over(name: str) -> Execution:
    text = "".join(os.environ[f"{name}_{number}"] for number in range(int(os.environ[name])))
    return Execution.model_validate_json(lzma.decompress(base64.b64decode(text)))
