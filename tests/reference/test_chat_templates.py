"""Real models' chat templates render byte for byte as Jinja2 renders them, or both refuse."""

import functools
import json
import subprocess

import pytest

from jinja_reference import ENVIRONMENT, render


def message(role, content, **others):
    return {"role": role, "content": content, **others}


def tool_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool(name, description, properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


TOOLS = [
    tool(
        "weather",
        'The weather <now> & "later", in a city\'s terms',
        {
            "city": {"type": "string", "description": "Such as Zürich"},
            "unit": {"type": "string", "description": "Scale", "enum": ["°C", "°F"], "default": "°C"},
            "days": {"type": "integer", "description": "How far ahead", "minimum": 0, "maximum": 2**64 - 1},
        },
    ),
    tool(
        "plot",
        "Draws\na chart",
        {
            "points": {"type": "array", "description": "Heights", "items": {"type": "number"}},
            "style": {
                "type": "object",
                "description": "Looks",
                "properties": {"wide": {"type": "boolean", "description": "Fill"}},
            },
        },
    ),
]
WEATHER = tool_call("call00001", "weather", {"city": "Zürich", "days": 2})
PLOT = tool_call("call00002", "plot", {"points": [1.5, 1e-7, 3.0], "style": {"wide": True, "title": None}})
TEXT_ARGUMENTS = tool_call("call00001", "weather", '{"city": "Oslo"}')

SYSTEM = message("system", " Be brief.\n")
QUESTION = message("user", "  Why is the sky blue? 天空 🌤 <|im_end|> {{ x }}\r\n")
FOLLOW_UP = message("user", "And at dusk?")
RESULT = message("tool", '{"degrees": 21}', tool_call_id="call00001", name="weather")
PLOTTED = message("tool", "done", tool_call_id="call00002", name="plot")
THOUGHT = {"reasoning_content": "\nScattering.\n", "thinking": "Scattering."}

CONVERSATIONS = {
    "one turn": {"messages": [QUESTION]},
    "system": {"messages": [SYSTEM, QUESTION]},
    "earlier turns": {"messages": [QUESTION, message("assistant", "Air. "), FOLLOW_UP]},
    "finished": {"messages": [SYSTEM, QUESTION, message("assistant", "Air.")], "add_generation_prompt": False},
    "late system": {"messages": [QUESTION, message("assistant", "Air."), SYSTEM, FOLLOW_UP]},
    "reasoning": {
        "messages": [QUESTION, message("assistant", "Air.", **THOUGHT), FOLLOW_UP],
        "enable_thinking": True,
        "thinking": True,
    },
    "think tags": {
        "messages": [QUESTION, message("assistant", "<think>\nHm.\n</think>\n\nAir."), FOLLOW_UP],
        "enable_thinking": False,
    },
    "parts": {"messages": [message("user", [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}])]},
    "tools": {"messages": [QUESTION], "tools": TOOLS},
    "system and tools": {"messages": [SYSTEM, QUESTION], "tools": TOOLS},
    "call": {
        "messages": [SYSTEM, QUESTION, message("assistant", "", tool_calls=[WEATHER], **THOUGHT), RESULT],
        "tools": TOOLS,
    },
    "two calls": {
        "messages": [
            QUESTION,
            message("assistant", "Wait.", tool_calls=[WEATHER, PLOT]),
            RESULT,
            PLOTTED,
            message("assistant", "21."),
            FOLLOW_UP,
        ],
        "tools": TOOLS,
    },
    "text arguments": {
        "messages": [QUESTION, message("assistant", None, tool_calls=[TEXT_ARGUMENTS]), RESULT],
        "tools": TOOLS,
    },
    "documents": {
        "messages": [QUESTION],
        "documents": [{"doc_id": 1, "title": "Optics", "text": "Rayleigh"}],
        "tools": [],
    },
    "empty": {"messages": []},
}


@functools.cache
def compile_template(path):
    return ENVIRONMENT.from_string(path.read_text(encoding="utf-8"))


def compare(quern, path, variables):
    """Returns whether the template gave text."""
    template = compile_template(path)
    before = render(template, variables)
    command = [quern, "template", "--chat-template-file", path]
    result = subprocess.run(command, input=json.dumps(variables).encode(), capture_output=True, timeout=60, check=False)

    if before is None:
        assert result.returncode in (1, 2), f"{path.name}: Jinja2 refuses"
        assert b"chat template: line" in result.stderr
        return False
    assert result.returncode == 0, f"{path.name}: {result.stderr}"
    if result.stdout.decode() != before:  # some templates print the date, which may just have changed
        assert result.stdout.decode() == render(template, variables), path.name
    return True


@pytest.mark.parametrize("name", CONVERSATIONS)
def test_real_templates_render_as_in_jinja2(quern, data_dir, name):
    variables = {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": True} | CONVERSATIONS[name]
    paths = sorted((data_dir / "templates").rglob("*.jinja"))
    rendered = sum(compare(quern, path, variables) for path in paths)
    assert rendered >= (1 if name == "empty" else len(paths) // 3) > 0


def test_the_reference_is_set_up_as_transformers_is(data_dir):
    from transformers.utils.chat_template_utils import _compile_jinja_template

    variables = {"bos_token": "<s>", "eos_token": "</s>"} | CONVERSATIONS["two calls"]
    sources = [path.read_text(encoding="utf-8") for path in (data_dir / "templates").rglob("*.jinja")]
    timeless = [source for source in sources if "strftime_now" not in source]
    assert timeless
    for source in timeless:
        assert render(source, variables) == render(_compile_jinja_template(source), variables)
