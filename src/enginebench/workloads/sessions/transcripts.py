"""Reads the files that hold whole conversations or a benchmark's turns.

These are OpenAI's `messages` lines, ShareGPT, and the files of AIPerf and agentperf-local.
"""

from collections.abc import Iterator

from enginebench.workloads.sessions.chat import chat_messages, chat_tools, said_in
from enginebench.workloads.sessions.entries import (
    Call,
    Note,
    Part,
    Row,
    name_of,
    objects_of,
    seconds_of,
    tokens_of,
)
from enginebench.workloads.sessions.model import Message

_LENGTH_KEYS = ("output_length", "output_tokens", "max_completion_tokens", "max_tokens")


def openai(row: Row) -> Iterator[Part | Note]:
    key = "messages" if "messages" in row else "conversation"
    return _whole_conversation(row, chat_messages(row[key], key, row.get("system")))


def sharegpt(row: Row) -> Iterator[Part | Note]:
    messages = chat_messages(row["conversations"], "conversations", row.get("system"))
    # ShareGPT cuts long chats into entries, so one may open with the answer to a lost question.
    while messages and messages[0]["role"] == "assistant":
        del messages[0]
    if len(messages) < 2:
        return iter([Note.FAILED])
    return _whole_conversation(row, messages)


def _whole_conversation(row: Row, messages: list[Message]) -> Iterator[Part | Note]:
    """Make a turn of each answer, with all the messages before the answer as its history."""
    tools = chat_tools(row.get("tools") or row.get("functions"))
    calls = []
    for index, message in enumerate(messages[1:], 1):
        if message["role"] == "assistant" and _awaits_answer(messages[index - 1]):
            if answer := said_in(message):
                calls.append(Call(messages[:index], tools, answer=answer))
            else:
                yield Note.FAILED
    length = tokens_of(row, *_LENGTH_KEYS)
    is_open = bool(messages) and _awaits_answer(messages[-1])
    if is_open and (length or not calls):
        calls.append(Call(messages, tools, length or None))
    elif is_open or not calls:
        yield Note.FAILED
    if calls:
        yield Part(calls, label=name_of(row.get("id"), row.get("session_id")))


def _awaits_answer(message: Message) -> bool:
    return message["role"] in ("user", "tool")


def aiperf_turns(row: Row) -> Iterator[Part | Note]:
    """Read AIPerf's multi-turn format, in which a turn holds only the user's new text."""
    calls = [_new_text(turn) for turn in objects_of(row["turns"], "turns")]
    yield from (Note.NO_LENGTH for call in calls[:-1] if not call.output_tokens)
    yield Part(calls, name_of(row.get("session_id"))) if calls else Note.FAILED


def _new_text(turn: Row) -> Call:
    if any(turn.get(kind) or turn.get(f"{kind}s") for kind in ("image", "audio", "video")):
        raise ValueError("a turn holds an image, audio or video, and only text can be sent.")
    texts = [
        text
        for item in turn.get("texts") or [turn.get("text", turn.get("text_input"))]
        for text in (item.get("contents", []) if isinstance(item, dict) else [item])
    ]
    if not any(texts):
        raise ValueError("a turn has no `text`. Add it, or remove the turn.")
    messages = chat_messages([{"role": turn.get("role") or "user", "content": texts}])
    return _timed(turn)._replace(messages=messages, is_new_text_only=True)


def _timed(row: Row) -> Call:
    return Call(
        output_tokens=tokens_of(row, *_LENGTH_KEYS) or None,
        start_s=seconds_of(row, "timestamp", 1000),
        pause_s=seconds_of(row, "delay", 1000),
    )


def aiperf_row(row: Row) -> Iterator[Part | Note]:
    """Read AIPerf's form of a Mooncake row, which has text in place of block ids."""
    if "messages" in row:
        call = _timed(row)._replace(messages=_history(row), tools=chat_tools(row.get("tools")))
    else:
        call = _new_text(row)
    yield Part([call], name_of(row.get("session_id")))


def agentperf(row: Row) -> Iterator[Part | Note]:
    call = Call(
        _history(row),
        chat_tools(row.get("tools")),
        tokens_of(row, "target_output_tokens", "recorded_completion_tokens") or None,
        input_tokens=tokens_of(row, "recorded_prompt_tokens") or None,
        pause_after_s=seconds_of(row, "simulated_tool_delay_ms_after", 1000),
    )
    session = name_of(row.get("conversation_id"), row.get("task_id"))
    yield Part([call], session, order=tokens_of(row, "conversation_idx") or 0)


def _history(row: Row) -> list[Message]:
    if not (messages := chat_messages(row.get("messages"))):
        raise ValueError("`messages` is empty. Add the turn's history, or remove this entry.")
    return messages
