"""What is learnt from a model's chat template, and what Ollama is then given."""

import pytest

from enginebench.engines import engine_named
from enginebench.engines.chat_layout import JsonStyle, Opening, layout_of
from enginebench.engines.chat_template import ChatTemplate
from enginebench.engines.ollama_template import go_template
from enginebench.study.schema import Variant
from tests.support import ROOT

TOOLS = (ROOT / "scripts/tools.jinja").read_text()
PLAIN = '{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"{% endfor %}[go]'


def test_tools_calls_and_results_stand_where_the_template_puts_them():
    layout = layout_of(ChatTemplate(TOOLS))
    assert layout.openings[Opening(True, True, "user")] == [
        *("<|im_start|>system\n", "system", "\n\nYou can call these tools:\n", "tools"),
        "<|im_end|>\n<|im_start|>user\n",
    ]
    assert layout.joints["assistant", "name"] == '\n<tool_call>{"name": "'
    assert layout.joints["arguments", "name"] == '}</tool_call>\n<tool_call>{"name": "'
    assert layout.joints["arguments", "result"] == "}</tool_call><|im_end|>\n<|im_start|>tool\n"
    assert (layout.tool_separator, layout.wraps_tools) == ("\n", True)


def test_the_templates_own_json_style_is_kept():
    indented = TOOLS.replace("tool | tojson", "tool.function | tojson(indent=4)")
    layout = layout_of(ChatTemplate(indented))
    assert (layout.tool_style, layout.wraps_tools) == (JsonStyle(4, ","), False)
    assert layout.argument_style == JsonStyle()


def test_ollama_accepts_tools_that_the_files_own_template_ignores():
    tokens = {"tokens": ["<s>"], "bos_token_id": 0, "add_bos_token": True}
    metadata = {f"tokenizer.ggml.{key}": value for key, value in tokens.items()}
    template = go_template(metadata | {"tokenizer.chat_template": PLAIN})
    assert '{{ if .Tools }}{{ "[user]" }}{{ else }}{{ "[user]" }}{{ end }}' in template
    assert '{{ "\\"[tool]" }}' in template
    assert "<s>" not in template
    assert go_template(metadata) is None


def test_ollama_parses_calls_only_where_it_is_deployed():
    metadata, tag = {"tokenizer.chat_template": TOOLS}, "{{ if .ToolCalls }}<tool_call>{{"
    assert tag in go_template(metadata, parses_calls=True)
    assert tag not in go_template(metadata)


def test_an_old_ollama_is_not_asked_for_fields_that_it_lacks():
    metadata = {"tokenizer.chat_template": TOOLS}
    assert "if .Properties" in go_template(metadata, "0.24.0")
    assert "if .Properties" not in go_template(metadata, "0.12.6")


@pytest.mark.parametrize(
    ("engine", "choice"),
    [("vllm", "none"), ("tensorrt-llm", "none"), ("llama.cpp", "none"), ("sglang", None)],
)
def test_each_engine_gets_the_choice_that_keeps_tools_in_its_prompt(engine, choice):
    assert engine_named(engine).tool_fields(Variant()).get("tool_choice") == choice
