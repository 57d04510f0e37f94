"""One request and its answer: raw reads in, an outcome out."""

from array import array

import numpy as np

from enginebench.client.answer import Answer
from enginebench.client.events import count_in, error_message
from enginebench.client.failures import Failure, Kind
from enginebench.client.framing import FramingError
from enginebench.client.likeness import ends_in_a_loop, hash_of, is_random_id
from enginebench.client.quotes import without_request
from enginebench.client.request import Outcome, Request
from enginebench.client.tokens import (
    FEW_TOKENS,
    CountTokens,
    pace_of,
    reasoning_tokens,
    tokens_without_usage,
)

# Finish reasons of an answer that the model did not end. Each comes with a 200 and a [DONE].
FAILED_REASONS = frozenset(
    {
        "abort",  # vLLM, SGLang
        "error",  # vLLM
        "cancelled",  # TensorRT-LLM
        "timeout",  # TensorRT-LLM
        "not_finished",  # TensorRT-LLM, from a server that only reads prompts
        "load",  # Ollama
        "unload",  # Ollama
        "content_filter",  # OpenAI's format
    }
)


class Exchange:
    __slots__ = ("answer", "due", "ended", "failure", "is_resent", "payload", "request", "sent")

    def __init__(self, request: Request, payload: bytes, now: float, due: float | None) -> None:
        self.request, self.payload = request, payload
        self.sent = self.ended = now
        self.due = due
        self.answer = Answer()
        self.is_resent = False
        self.failure: Failure | None = None

    def parse(self) -> None:
        try:
            if self.answer.reads:
                self.answer.parse()
        except FramingError as error:
            self.failure = Failure(Kind.MALFORMED, str(error))

    def outcome(
        self, origin: float, count: CountTokens | None, *, may_be_empty: bool = False
    ) -> Outcome:
        self.parse()
        request, stream = self.request, self.answer.stream
        stream.close(self.ended)
        start = self.sent if self.due is None else self.due
        outcome = Outcome(
            request=request.number,
            turn=request.turn,
            asked_input_tokens=request.input_tokens,
            asked_output_tokens=request.output_tokens,
            shared_tokens=request.shared_tokens,
            start_s=start - origin,
            end_s=self.ended - origin,
            send_delay_ms=None if self.due is None else 1000 * (self.sent - self.due),
            finish_reason=stream.finish_reason,
            least_input_tokens=request.least_input_tokens,
            is_resent=self.is_resent,
            prompt_hash=request.prompt_hash,
            pause_s=request.pause_s,
        )
        if failure := self._failure(may_be_empty):
            outcome.error_kind, outcome.error = failure.kind.value, failure.message
            return outcome
        self._count(outcome, count)
        outcome.is_replayed = self.answer.response.is_from_a_cache
        if not (times := stream.times):
            outcome.hidden_tokens = outcome.thinking_tokens = reasoning_tokens(stream)
            return outcome
        self._note_likeness(outcome)
        ended = times[-1]
        if outcome.output_tokens:
            ended, tpot_s, outcome.hidden_tokens, outcome.thinking_tokens = pace_of(
                stream, outcome.output_tokens, count
            )
            outcome.tpot_ms = tpot_s and 1000 * tpot_s
        outcome.end_s = ended - origin
        outcome.ttft_ms = 1000 * (times[0] - start)
        outcome.e2e_ms = 1000 * (ended - start)
        arrivals = np.frombuffer(times)
        gaps = arrivals[1:] - arrivals[:-1]
        gaps *= 1000.0
        outcome.itl_ms = array("f", gaps.astype(np.float32).tobytes())
        return outcome

    def _note_likeness(self, outcome: Outcome) -> None:
        stream = self.answer.stream
        text = "".join(stream.texts)
        outcome.text_hash = hash_of(text)
        outcome.is_looping = ends_in_a_loop(text)
        if stream.id:
            answer_id = str(stream.id)
            outcome.id_hash = hash_of(answer_id)
            outcome.has_random_id = is_random_id(answer_id)

    def _failure(self, may_be_empty: bool) -> Failure | None:
        stream, status = self.answer.stream, self.answer.response.status
        if status > 200:
            words = self._unquoted(stream.error or error_message(stream.stray))
            return Failure(Kind.of_status(status), f"HTTP {status}: {words}".rstrip(": "))
        if self.failure and not stream.done and not stream.error:
            return self.failure
        if stream.error:
            return Failure(Kind.SERVER_ERROR, self._unquoted(stream.error))
        if stream.finish_reason in FAILED_REASONS:
            words = f'the server gave up on the answer, with finish_reason "{stream.finish_reason}"'
            return Failure(Kind.ABORTED, words)
        if not stream.times and not self._is_rightly_blank(may_be_empty):
            if stream.stray:
                words = self._unquoted(error_message(stream.stray)[:200])
                return Failure(Kind.MALFORMED, f"the answer is not an event stream: {words}")
            return Failure(Kind.EMPTY, "the stream ended without any generated text")
        if not (stream.done or stream.finish_reason):
            return Failure(Kind.DROPPED, f"the stream broke off after {len(stream.times)} chunks")
        return None

    def _unquoted(self, words: str) -> str:
        """Return the server's words without what they quote of a prompt from the user's file."""
        return words if self.request.prompt_hash is None else without_request(words, self.payload)

    def _is_rightly_blank(self, may_be_empty: bool) -> bool:
        """A token or two may be special ones, or half a character; reasoning may use up all."""
        stream = self.answer.stream
        tokens = count_in(stream.usage, "completion_tokens") or 0
        reasoning = reasoning_tokens(stream)
        if tokens - reasoning > FEW_TOKENS:
            return False
        if reasoning or (tokens and stream.finish_reason == "length"):
            return True
        return may_be_empty and bool(stream.finish_reason)

    def _count(self, outcome: Outcome, count: CountTokens | None) -> None:
        usage = self.answer.stream.usage
        outcome.input_tokens = count_in(usage, "prompt_tokens") or None
        outcome.cached_tokens = count_in(usage.get("prompt_tokens_details"), "cached_tokens")
        reported = count_in(usage, "completion_tokens")
        if reported or (reported == 0 and not self.answer.stream.times):
            outcome.output_tokens, outcome.counted_by = reported, "server"
        elif count:
            asked = self.request.output_tokens
            outcome.output_tokens = tokens_without_usage(self.answer.stream, asked, count)
            outcome.input_tokens = outcome.input_tokens or self.request.input_tokens
            outcome.counted_by = "tokenizer"
