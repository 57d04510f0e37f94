"""Reduces prompts and answers to the few values that show repeats, so that no text is stored."""

import zlib
from typing import AnyStr

_LEAST_LOOP_CHARACTERS = 12
_LEAST_RANDOM_ID_CHARACTERS = 16
_COUNTER_CHARACTERS = 10


def hash_of(text: str) -> int:
    """Return a 63-bit hash that is the same in every process and release."""
    data = text.encode("utf-8", "surrogatepass")
    # Two checksums take a fraction of a cryptographic hash's time, and the clock is running.
    return (zlib.adler32(data) << 31) ^ zlib.crc32(data)


def common_length(first: AnyStr, second: AnyStr) -> int:
    """Return the length of the start that two texts have in common."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def ends_in_a_loop(text: str) -> bool:
    """Return whether the last quarter of the text is a copy of an earlier part."""
    size = max(len(text) // 4, _LEAST_LOOP_CHARACTERS)
    return len(text) >= 2 * size and text.find(text[-size:], 0, -1) >= 0


def is_random_id(answer_id: str) -> bool:
    """Return whether two answers could not have got this id by chance.

    Ollama draws its ids from 999 numbers, and some servers use the time in seconds.
    """
    is_long = len(answer_id) >= _LEAST_RANDOM_ID_CHARACTERS
    return is_long and not answer_id[-_COUNTER_CHARACTERS:].isdigit()
