"""Turns requests into the bytes to write, in the words that a server accepts."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import httpx
import orjson

from enginebench import __version__
from enginebench.client.endpoint import ROUTES, Endpoint
from enginebench.client.request import Request, text_of


class Change(Enum):
    """A way to word requests for a server that refuses the usual one. The value is its note."""

    OTHER_PATH = "The API was not where the address suggests, so /v1 was added or left out."
    COMPLETION_TOKENS = "The server wants max_completion_tokens, so that replaced max_tokens."
    NO_IGNORE_EOS = "The server refuses ignore_eos, so it was left out, and answers may end early."
    NO_STREAM_OPTIONS = "The server refuses stream_options, so it was left out."
    NO_CONTINUOUS_USAGE = "The server refuses continuous_usage_stats, so it was left out."
    NO_TEMPERATURE = "The server refuses temperature 0, so it was left out, and answers may vary."


class Encoder:
    def __init__(
        self,
        endpoint: Endpoint,
        route: str,
        extra_body: dict[str, Any],
        changes: frozenset[Change] = frozenset(),
        tool_fields: dict[str, Any] | None = None,
    ) -> None:
        """`tool_fields` are further body fields for the requests that have tools."""
        headers = httpx.Headers(
            {
                "Content-Type": "application/json",
                "Accept": "text/event-stream",
                "Accept-Encoding": "identity",
                "User-Agent": f"enginebench/{__version__}",
            }
        )
        headers.update(endpoint.headers)
        template = httpx.Request("POST", api_url(endpoint, route, changes), headers=headers)
        del template.headers["Content-Length"]
        lines = [b"POST %b HTTP/1.1" % template.url.raw_path]
        lines += [b"%b: %b" % header for header in template.headers.raw]
        self._head = b"\r\n".join(lines)
        self._body_of = body_of(endpoint, route, changes, extra_body, tool_fields)

    def __call__(self, request: Request) -> bytes:
        content = orjson.dumps(self._body_of(request))
        return b"%b\r\nContent-Length: %d\r\n\r\n%b" % (self._head, len(content), content)


def api_url(endpoint: Endpoint, route: str, changes: frozenset[Change]) -> httpx.URL:
    api_path = endpoint.api_paths[-1 if Change.OTHER_PATH in changes else 0]
    return endpoint.at(api_path + ROUTES[route])


def body_of(
    endpoint: Endpoint,
    route: str,
    changes: frozenset[Change],
    extra_body: dict[str, Any],
    tool_fields: dict[str, Any] | None = None,
) -> Callable[[Request], dict[str, Any]]:
    """It can be sent to a worker process."""
    limit = "max_completion_tokens" if Change.COMPLETION_TOKENS in changes else "max_tokens"
    fields = _usual_fields(changes) | endpoint.own_fields.get(route, {}) | extra_body
    return partial(_body, endpoint.model, route, limit, fields, tool_fields or {})


def _body(
    model: str,
    route: str,
    limit: str,
    fields: dict[str, Any],
    tool_fields: dict[str, Any],
    request: Request,
) -> dict[str, Any]:
    prompt = request.prompt
    body: dict[str, Any] = {"model": model}
    if request.tools:  # before the messages, so that the turns of a conversation begin alike
        body |= {"tools": request.tools} | tool_fields
    if route == "chat":
        is_text = isinstance(prompt, str)
        body["messages"] = [{"role": "user", "content": prompt}] if is_text else prompt
    else:
        body["prompt"] = text_of(prompt)
    body[limit] = request.output_tokens
    return {key: value for key, value in (body | fields).items() if value is not None}


def _usual_fields(changes: frozenset[Change]) -> dict[str, Any]:
    options = {"include_usage": True}
    if Change.NO_CONTINUOUS_USAGE not in changes:
        options["continuous_usage_stats"] = False
    return {
        "temperature": None if Change.NO_TEMPERATURE in changes else 0,
        "ignore_eos": None if Change.NO_IGNORE_EOS in changes else True,
        "stream": True,
        "stream_options": None if Change.NO_STREAM_OPTIONS in changes else options,
    }
