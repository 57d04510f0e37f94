"""The bytes that the clock server streams: an event and an HTTP chunk for each token.

As from a real engine, the text differs from token to token and the id from answer to answer.
"""

import json
import random
from itertools import accumulate

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"

_ID = "cmpl-0123456789abcdef"
_WORDS = (" the", " of", " river", " measured", "ing", ",", ".", "\n", ' "', " café", "中", " 42")
_CYCLE = 251


def _chunk(data: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


def _event(**fields: object) -> bytes:
    base = {"id": _ID, "object": "text_completion", "created": 1, "model": "m"}
    return _chunk(json.dumps(base | fields, separators=(",", ":"), ensure_ascii=False).encode())


def _token(text: str, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "text": text, "logprobs": None, "finish_reason": finish_reason}
    return _event(choices=[choice])


_TOKENS = [_token(word) for word in random.Random(0).choices(_WORDS, k=_CYCLE)]
_STARTS = [0, *accumulate(map(len, _TOKENS))]
_ALL_TOKENS, _LAST_TOKEN = b"".join(_TOKENS), _token(".", "length")


class Answer:
    def __init__(self, number: int, prompt_tokens: int, tokens: int) -> None:
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": tokens}
        usage["total_tokens"] = prompt_tokens + tokens
        ending = _LAST_TOKEN + _event(choices=[], usage=usage) + _chunk(b"[DONE]") + b"0\r\n\r\n"
        ids = _ID.encode(), b"cmpl-%016x" % number
        self.tokens = tokens
        self._cycle = _ALL_TOKENS[: _STARTS[min(tokens, _CYCLE)]].replace(*ids)
        self._ending = ending.replace(*ids)

    def part(self, start: int, stop: int) -> bytes:
        """These tokens, and after the last one all that ends the answer."""
        if stop == self.tokens:
            return self.part(start, stop - 1) + self._ending
        first = start % _CYCLE
        cycles, last = divmod(first + stop - start, _CYCLE)
        if not cycles:
            return self._cycle[_STARTS[first] : _STARTS[last]]
        whole = [self._cycle] * (cycles - 1)
        return b"".join([self._cycle[_STARTS[first] :], *whole, self._cycle[: _STARTS[last]]])
