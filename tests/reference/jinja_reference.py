"""Jinja2, set up as transformers sets it up for chat templates, without the slow import of transformers."""

import json
from datetime import datetime
from typing import Any, NoReturn

import jinja2
import jinja2.ext
from jinja2.sandbox import ImmutableSandboxedEnvironment

DEFAULTS = {"tools": None, "documents": None, "add_generation_prompt": False}


class Generation(jinja2.ext.Extension):
    tags = {"generation"}  # noqa: RUF012 (Jinja2's interface)

    def parse(self, parser: Any) -> jinja2.nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("print_body"), [], [], body, lineno=line)

    def print_body(self, caller: Any) -> str:
        return caller()


def raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


ENVIRONMENT = ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = to_json
ENVIRONMENT.globals.update(
    raise_exception=raise_exception, strftime_now=lambda pattern: datetime.now().strftime(pattern)
)


def render(template: str | jinja2.Template, variables: dict[str, Any]) -> str | None:
    """The text, or None if Jinja2 raises."""
    try:
        compiled = ENVIRONMENT.from_string(template) if isinstance(template, str) else template
        return compiled.render(DEFAULTS | variables)
    except Exception:
        return None
