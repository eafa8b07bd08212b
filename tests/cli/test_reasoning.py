"""`quern run` with a model that thinks before it answers, and with one that has no chat template."""

import json
import struct

import pytest

from driving import VOCABULARY, Terminal
from test_chat import CTRL_D, Chat

WIDTH = 64
THINK, END_THINK, IM_END = 1, 2, 260
SCRIPT = [*b"?", THINK, *b"hm", END_THINK, *b"\nOK", IM_END]

# A message with "show" in it makes it report the conversation, by failing.
TEMPLATE = """
{%- if 'show' in messages[-1].content %}{{ raise_exception('<<' ~ messages | tojson ~ '>>') }}{% endif -%}
{{- messages | map(attribute='content') | join -}}?{{ '<think>' if opens }}
"""


def edit_json(path, edit):
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))


def follow_script(path):
    """No block adds anything to a token's embedding, and the output matrix maps that to the script's next token."""
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header, weights = json.loads(data[8:start]), bytearray(data[start:])
    for name, tensor in header.items():
        if "o_proj" in name or "down_proj" in name:
            first, end = tensor["data_offsets"]
            weights[first:end] = bytes(end - first)

    table = header["model.embed_tokens.weight"]["data_offsets"][0]
    rows = [weights[table + 4 * WIDTH * token :][: 4 * WIDTH] for token in range(VOCABULARY)]
    output = [struct.pack("<f", 0.001) * WIDTH] * VOCABULARY
    for token, following in zip(SCRIPT, SCRIPT[1:], strict=False):
        output[following] = rows[token]
    offsets = [len(weights), len(weights) + 4 * WIDTH * VOCABULARY]
    header["lm_head.weight"] = {"dtype": "F32", "shape": [VOCABULARY, WIDTH], "data_offsets": offsets}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + weights + b"".join(output))


@pytest.fixture
def thinker(own_folder):
    tags = [{"id": THINK, "content": "<think>"}, {"id": END_THINK, "content": "</think>"}]
    edit_json(own_folder / "tokenizer.json", lambda content: content["added_tokens"].extend(tags))
    (own_folder / "chat_template.jinja").write_text(TEMPLATE)
    follow_script(own_folder / "model.safetensors")
    return "run", own_folder, "--temp", 0


@pytest.mark.parametrize("opens", ["false", "true"])
def test_a_pipe_gets_the_answer_alone(cli, thinker, opens):
    outcome = cli.ok(*thinker, "-p", "Hi", "--chat-template-kwargs", f'{{"opens": {opens}}}')
    assert outcome.text == "OK\n"
    assert "\n[thinking]\nhm\n[end of thinking]\n" in outcome.err


def test_a_raw_reply_stays_whole(cli, thinker):
    assert cli.ok(*thinker, "--raw", "-p", "?").text == "<think>hm</think>\nOK\n"


def test_a_limit_reached_while_thinking_is_explained(cli, thinker):
    outcome = cli.ok(*thinker, "-p", "Hi", "-n", 2)
    assert outcome.text == "\n" and "before any answer" in outcome.err


def test_a_terminal_shows_the_thinking_first(cli, thinker):
    with Terminal(cli, *thinker, "-p", "Hi", "--color", "off") as session:
        session.expect(r"\[thinking\]\r\nhm\r\n\[end of thinking\]\r\nOK\r\nprompt")


@pytest.mark.parametrize(("flags", "kept"), [((), {"reasoning_content": "hm"}), (("--special",), {})])
def test_the_next_turn_has_the_answer_apart_from_the_reasoning(cli, thinker, flags, kept):
    with Chat(cli, *thinker, *flags) as session:
        session.turn("Hi")
        assert session.report()[1] == {"role": "assistant", "content": "OK"} | kept


def test_with_no_template_each_message_is_continued_by_itself(cli, thinker, own_folder):
    (own_folder / "chat_template.jinja").unlink()
    edit_json(own_folder / "tokenizer_config.json", lambda content: content.pop("chat_template", None))
    with Chat(cli, *thinker) as session:
        session.expect("no chat template, so it continues your text")
        assert [session.turn(text)[0] for text in ("Why?", "So?")] == [4, 3]
        session.say(CTRL_D)
        assert session.finish() == 0
