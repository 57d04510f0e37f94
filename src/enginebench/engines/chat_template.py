"""Renders a model's Jinja chat template as the engines do."""

import json
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from enginebench.disk import read_json

Json = dict[str, Any]


@dataclass(frozen=True)
class ChatTemplate:
    source: str
    start_token: str = ""
    end_token: str = ""

    @classmethod
    def of_gguf(cls, metadata: Json) -> "ChatTemplate | None":
        tokens = metadata.get("tokenizer.ggml.tokens", [])
        numbers = (metadata.get(f"tokenizer.ggml.{name}_token_id") for name in ("bos", "eos"))
        start, end = ("" if number is None else tokens[number] for number in numbers)
        source = metadata.get("tokenizer.chat_template")
        return cls(source, start, end) if source else None

    @classmethod
    def of_checkpoint(cls, path: Path) -> "ChatTemplate | None":
        """Return the template of a checkpoint's folder or of a GGUF file, if it has one."""
        if path.is_file():
            from enginebench.models.tensors import gguf_contents

            return cls.of_gguf(gguf_contents(path)[0])
        config, own_file = read_json(path / "tokenizer_config.json"), path / "chat_template.jinja"
        config = config or {}
        source = own_file.read_text("utf-8") if own_file.exists() else config.get("chat_template")
        tokens = (config.get(f"{name}_token") or "" for name in ("bos", "eos"))
        start, end = (token["content"] if isinstance(token, dict) else token for token in tokens)
        return cls(source, start, end) if isinstance(source, str) else None

    @cached_property
    def _compiled(self) -> Template:
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # Jinja's own filter sorts keys and escapes HTML, which no engine does.
        environment.filters["tojson"] = _to_json
        return environment.from_string(self.source)

    def render(self, messages: list[Json], tools: list[Json] | None = None) -> str | None:
        """Return the prompt for an OpenAI request, or None if the template refuses the request."""
        try:
            return self._compiled.render(
                messages=list(map(_as_templates_expect, messages)),
                add_generation_prompt=True,
                bos_token=self.start_token,
                eos_token=self.end_token,
                strftime_now=datetime.now().strftime,
                **({"tools": tools} if tools else {}),
            )
        except (TemplateError, LookupError, TypeError, ValueError):
            return None


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _as_templates_expect(message: Json) -> Json:
    """Return a message with text for a null content, and with its calls' arguments decoded."""
    calls = [
        call | {"function": function | {"arguments": json.loads(function["arguments"] or "{}")}}
        for call in message.get("tool_calls") or []
        if (function := call["function"])
    ]
    decoded = {"tool_calls": calls} if calls else {}
    return message | {"content": message.get("content") or ""} | decoded
