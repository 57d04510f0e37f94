"""Reads what LiteLLM, Langfuse and OpenTelemetry record: single requests with their histories."""

import json
import re
from collections.abc import Iterator
from typing import Any

import orjson

from enginebench.workloads.sessions.chat import answer_in, chat_messages, chat_tools
from enginebench.workloads.sessions.entries import (
    Call,
    Note,
    Part,
    Row,
    decoded,
    moment_of,
    name_of,
    object_of,
    objects_of,
    seconds_of,
    tokens_of,
)

_LITELLM_CUT = re.compile(r"\.\.\. ?\(litellm_truncated")
_LITELLM_CHAT_CALLS = ("completion", "acompletion", "anthropic_messages", "")
_LITELLM_RESPONSES_CALLS = ("responses", "aresponses")
_OTEL_CHAT_OPERATIONS = ("chat", "generate_content")


def _part(call: Call, session: str | None, request: str | None) -> Part | Note:
    """Return a request with what joins it to its conversation.

    These tools make up a session or a trace for each request unless the caller names one. So a
    request also continues the one whose messages it repeats up to its own last answer.
    """
    if not (call.output_tokens or call.answer):
        return Note.FAILED
    if call.start_s is None:
        raise ValueError("the request has no start time, so its turn is unknown. Add the time.")
    encoded = [hash(orjson.dumps(message)) for message in call.messages]
    answers = [i for i, message in enumerate(call.messages) if message["role"] == "assistant"]
    return Part(
        [call],
        session,
        name=hash(tuple(encoded)),
        parent=hash(tuple(encoded[: answers[-1]])) if answers else None,
        order=call.start_s,
        request=request and f"{request} {session} {call.start_s}",
    )


def litellm(row: Row) -> Iterator[Part | Note]:
    """Read a row of the callback log or of the spend log."""
    kind = row.get("call_type") or ""
    if row.get("status") == "failure":
        yield Note.FAILED
    elif kind in _LITELLM_RESPONSES_CALLS:
        raise ValueError("requests to the Responses API cannot be read. Remove these rows.")
    elif kind not in _LITELLM_CHAT_CALLS:
        yield Note.NOT_CHAT
    elif str(row.get("cache_hit")).lower() == "true":
        yield Note.RESPONSE_CACHE
    else:
        session = name_of(row.get("session_id"), row.get("trace_id"))
        yield _part(_litellm_call(row), session, name_of(row.get("request_id"), row.get("id")))


def _litellm_call(row: Row) -> Call:
    request = object_of(row.get("proxy_server_request"), "proxy_server_request")
    request = object_of(request.get("body") or request, "body")
    if not request.get("messages"):
        request = object_of(row.get("model_parameters"), "model_parameters")
        request = request | {"messages": row.get("messages")}
    if "request_id" in row and _LITELLM_CUT.search(json.dumps(request)):
        raise ValueError(
            "LiteLLM cut a long text of this request short (it is marked `litellm_truncated`), so "
            "a replay would be shorter than the traffic. Use the callback log, or raise "
            "MAX_STRING_LENGTH_PROMPT_IN_DB and record again."
        )
    messages = chat_messages(request["messages"], system=request.get("system"))
    if not messages:
        raise ValueError(
            "the row holds no messages. LiteLLM's spend log keeps them only with "
            "`store_prompts_in_spend_logs: true`. Set that and record again."
        )
    if messages[-1]["content"] == "redacted-by-litellm":
        raise ValueError(
            "LiteLLM redacted the messages. Record again without `turn_off_message_logging`."
        )
    return Call(
        messages,
        chat_tools(request.get("tools") or request.get("functions")),
        tokens_of(row, "completion_tokens") or None,
        answer_in(row.get("response")),
        tokens_of(row, "prompt_tokens") or None,
        start_s=moment_of(row, "startTime"),
        end_s=moment_of(row, "endTime"),
    )


def is_langfuse(row: Row) -> bool:
    has_trace = "trace_id" in row or "traceId" in row or "traceid" in row
    return has_trace and "type" in row and any(map(_is_start_time, row))


def _is_start_time(key: str) -> bool:
    return key in ("start_time", "startTime", "starttime")


def langfuse(row: Row) -> Iterator[Part | Note]:
    # The export to storage writes `start_time`, and the API and the web page write `startTime`.
    row = {key.lower().replace("_", ""): value for key, value in row.items()}
    if str(row["type"]).upper() != "GENERATION":
        yield Note.NOT_CHAT
        return
    if row.get("level") == "ERROR":
        yield Note.FAILED
        return
    request = _langfuse_request(row.get("input"))
    logged = objects_of(request.get("messages"), "input")
    # LangChain's callback lists each tool's definition as a message.
    tools = [message["content"] for message in logged if _defines_a_tool(message)]
    logged = [message for message in logged if not _defines_a_tool(message)]
    if not logged:
        raise ValueError(
            "the generation has no messages under `input`. Export the observations with their "
            "input and output, or remove this entry."
        )
    usage = object_of(row.get("usagedetails") or row.get("usage"), "usage_details")
    call = Call(
        chat_messages(logged, "input", request.get("system")),
        chat_tools(request.get("tools") or request.get("functions") or tools),
        _langfuse_tokens(usage, "output", "completion_tokens"),
        answer_in(row.get("output")),
        _langfuse_tokens(usage, "input", "prompt_tokens"),
        start_s=moment_of({"start_time": row["starttime"]}, "start_time"),
        end_s=moment_of({"end_time": row.get("endtime")}, "end_time"),
    )
    yield _part(call, name_of(row.get("sessionid"), row["traceid"]), name_of(row.get("id")))


def _langfuse_request(logged: Any) -> Row:
    is_json = not isinstance(logged, str) or re.match(r'\s*(\[\s*)?(\{\s*)?"|\[\]|\{\}|$', logged)
    request = decoded(logged, "input") if is_json else logged
    if isinstance(request, str):
        return {"messages": [{"role": "user", "content": request}]}
    return request if isinstance(request, dict) else {"messages": request}


def _defines_a_tool(message: Row) -> bool:
    content = message.get("content")
    return isinstance(content, dict) and content.get("type") == "function"


def _langfuse_tokens(usage: Row, side: str, openai_name: str) -> int | None:
    """Add up a side's counts, since Langfuse takes cached and reasoning tokens out of the rest."""
    keys = [key for key in usage if side in key and "cost" not in key.lower()]
    counts = (tokens_of({"usage_details": usage[key]}, "usage_details") or 0 for key in keys)
    return sum(counts) or tokens_of(usage, openai_name) or None


def opentelemetry(row: Row) -> Iterator[Part | Note]:
    for resource in objects_of(row["resourceSpans"], "resourceSpans"):
        for scope in objects_of(resource.get("scopeSpans"), "scopeSpans"):
            yield from map(_span, objects_of(scope.get("spans"), "spans"))


def _span(span: Row) -> Part | Note:
    fields = _attributes(span.get("attributes"))
    if fields.get("gen_ai.operation.name") not in _OTEL_CHAT_OPERATIONS:
        return Note.NOT_CHAT
    if object_of(span.get("status"), "status").get("code") in (2, "STATUS_CODE_ERROR"):
        return Note.FAILED
    name = "gen_ai.input.messages"
    if not (logged := objects_of(fields.get(name), name)):
        raise ValueError(
            f"a chat span has no `{name}`. OpenTelemetry leaves the messages out by default: "
            "record again with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set to keep "
            "them in spans."
        )
    system = fields.get("gen_ai.system_instructions")
    if isinstance(system, str) and re.match(r"\s*\[\s*[{\]]", system):
        system = decoded(system, "gen_ai.system_instructions")
    call = Call(
        chat_messages(logged, name, system),
        chat_tools(fields.get("gen_ai.tool.definitions"), "gen_ai.tool.definitions"),
        tokens_of(fields, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens") or None,
        answer_in(fields.get("gen_ai.output.messages")),
        tokens_of(fields, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens") or None,
        start_s=seconds_of(span, "startTimeUnixNano", 1e9),
        end_s=seconds_of(span, "endTimeUnixNano", 1e9),
    )
    ids = fields.get("gen_ai.conversation.id"), fields.get("session.id"), span.get("traceId")
    return _part(call, name_of(*ids), name_of(span.get("spanId")))


def _attributes(pairs: Any) -> Row:
    return {pair["key"]: _value(pair.get("value")) for pair in objects_of(pairs, "attributes")}


def _value(typed: Any) -> Any:
    """Unwrap a value of OTLP, such as `{"intValue": "12"}`."""
    kind, value = next(iter((typed or {"": None}).items()))
    if kind == "arrayValue":
        return [_value(item) for item in value.get("values", [])]
    if kind == "kvlistValue":
        return _attributes(value.get("values"))
    if kind == "intValue" and str(value).lstrip("-").isdecimal():
        return int(value)
    return value
