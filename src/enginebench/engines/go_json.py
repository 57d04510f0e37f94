"""Go templates that write tools and their arguments as JSON, the way a Jinja template does.

Ollama's own `json` function leaves out the spaces and escapes `<`, `>` and `&`. Both change the
prompt's tokens, so these templates walk the value themselves.
"""

import json

from enginebench.engines.chat_layout import JsonStyle

_DEEPEST_INDENT = 8
_PROPERTY_KEYS = ("type", "description", "enum", "items", "anyOf")
_NESTING_KEYS = ("properties", "required")


def literal(text: str) -> str:
    """Return an action that writes `text`, whatever braces or quotes the text holds."""
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if text else ""


def define(name: str, body: str) -> str:
    return f'{{{{ define "{name}" }}}}{body}{{{{ end }}}}'


class GoJson:
    def __init__(self, style: JsonStyle) -> None:
        self._style = style
        # A Go template takes one argument, so indented JSON needs a template for each depth.
        self._deepest = _DEEPEST_INDENT if style.indent else 0

    def definitions(self, *, has_nested_schemas: bool) -> str:
        """Return the named templates that `value` and `tool` call.

        An older Ollama keeps no `properties` inside a property, and fails if asked for them.
        """
        keys = _PROPERTY_KEYS + _NESTING_KEYS if has_nested_schemas else _PROPERTY_KEYS
        depths = range(self._deepest + 1)
        return "".join(define(self._name(d), self._any_value(d, keys)) for d in depths)

    def value(self, expression: str, depth: int = 0) -> str:
        return f'{{{{ template "{self._name(depth)}" {expression} }}}}'

    def mapping(self, expression: str, depth: int = 0) -> str:
        """Write a Go map, which is nil where the request had an empty object."""
        whole = self.value(expression, depth)
        return f"{{{{ if {expression} }}}}{whole}{{{{ else }}}}{literal('{}')}{{{{ end }}}}"

    def tool(self, *, is_wrapped: bool) -> str:
        """Write the tool at the dot, with its keys in the order that OpenAI documents."""
        depth, schema = int(is_wrapped), ".Function.Parameters"
        parameters = self._object(
            depth + 1,
            self._field("type", f"{schema}.Type", depth + 2),
            ("properties", "true", self.mapping(f"{schema}.Properties", depth + 2)),
            self._field("required", f"{schema}.Required", depth + 2),
            self._field("$defs", f"{schema}.Defs", depth + 2),
        )
        function = self._object(
            depth,
            self._field("name", ".Function.Name", depth + 1),
            self._field("description", ".Function.Description", depth + 1),
            ("parameters", "true", parameters),
        )
        if not is_wrapped:
            return function
        return self._object(0, self._field("type", ".Type", 1), ("function", "true", function))

    def _name(self, depth: int) -> str:
        return f"json{self._style.indent or 0}_{len(self._style.colon)}_{min(depth, self._deepest)}"

    def _line(self, depth: int) -> str:
        return "\n" + " " * self._style.indent * depth if self._style.indent else ""

    def _comma(self, depth: int) -> str:
        """Begin an item: `$comma` is empty before the first item, and a comma from then on."""
        return (
            f'{{{{ $comma }}}}{{{{ $comma = "{self._style.comma}" }}}}{literal(self._line(depth))}'
        )

    def _enclosed(self, brackets: str, depth: int, items: str) -> str:
        # `if true` gives each level a `$comma` of its own.
        inside = f'{{{{ if true }}}}{{{{ $comma := "" }}}}{items}{{{{ end }}}}'
        return literal(brackets[0]) + inside + literal(self._line(depth) + brackets[1])

    def _field(self, key: str, expression: str, depth: int) -> tuple[str, str, str]:
        return key, expression, self.value(expression, depth)

    def _object(self, depth: int, *fields: tuple[str, str, str]) -> str:
        """Each field is a key, the condition for showing it, and the actions that write it."""
        items = "".join(
            f"{{{{ if {condition} }}}}{self._comma(depth + 1)}"
            f"{literal(json.dumps(key) + self._style.colon)}{actions}{{{{ end }}}}"
            for key, condition, actions in fields
        )
        return self._enclosed("{}", depth, items)

    def _any_value(self, depth: int, property_keys: tuple[str, ...]) -> str:
        comma, item = self._comma(depth + 1), self.value("$item", depth + 1)
        key = '{{ printf "%q" $key }}' + literal(self._style.colon)
        items = f"{{{{ range $item := . }}}}{comma}{item}{{{{ end }}}}"
        pairs = f"{{{{ range $key, $item := . }}}}{comma}{key}{item}{{{{ end }}}}"
        fields = (self._field(k, f".{k[0].upper()}{k[1:]}", depth + 1) for k in property_keys)
        cases = {
            'eq $type "string"': '{{ printf "%q" . }}',
            'or (not .) (eq $type "float64" "bool")': "{{ json . }}",
            'eq $type "api.ToolProperty"': self._object(depth, *fields),
            'eq $type "*api.ToolPropertiesMap"': self.value(".ToMap", depth),
            'and (eq $type "api.PropertyType") (eq (len .) 1)': "{{ json . }}",
            'or (eq $type "api.PropertyType") (eq (slice $type 0 2) "[]")': self._enclosed(
                "[]", depth, items
            ),
        }
        return '{{ $type := printf "%T" . }}' + choice(cases, self._enclosed("{}", depth, pairs))


def choice(cases: dict[str, str], otherwise: str = "") -> str:
    """Return actions that run the first case whose condition holds."""
    if not cases:
        return otherwise
    branches = "else ".join(f"if {condition} }}}}{body}{{{{ " for condition, body in cases.items())
    return f"{{{{ {branches}else }}}}{otherwise}{{{{ end }}}}"
