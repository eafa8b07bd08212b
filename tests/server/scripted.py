"""A tiny llama whose weights are worked out so that it says given texts, token by token.

Each attention head looks a fixed number of tokens back, and the output matrix maps what they see to the next token. A
token of a script is told by the nearest one before it that occurs nowhere else, so markers may repeat.

The last character of the last message is the cue that picks a script. With no known cue the model says the script of
the cue "", which must begin with a piece of its own; past its end, as with ignore_eos, it says that one again.
"""

import json
import math
import re
import struct
from array import array
from collections import Counter
from pathlib import Path

CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
TURN = "<|im_end|>\n<|im_start|>assistant\n"
TURN_TOKENS = 13
HEAD = 32  # and so the most tokens that one head can tell apart
THETA = 10000.0

# ChatML with Hermes's tool calls. Its variable `fail` makes it report its variables, and `strict` reject a late system
# message.
TEMPLATE = """
{#- The model may reason, after <think>. #}
{%- if fail %}{{ raise_exception([messages, tools | default(none), enable_thinking | default(none),
                                  reasoning_effort | default(none), fail] | tojson) }}{% endif %}
{%- if tools %}
    {{- '<|im_start|>system\\nCall these in <tool_call></tool_call>:\\n' ~ tools | tojson ~ '<|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
    {%- if strict and message.role == 'system' and not loop.first %}{{ raise_exception('system is late') }}{% endif %}
    {{- '<|im_start|>' ~ message.role ~ '\\n' ~ (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
        {{- '<tool_call>\\n{"name": "' ~ call.function.name ~ '", "arguments": ' }}
        {{- call.function.arguments | tojson ~ '}\\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}
""".strip()

# The same with Qwen's tags for calls.
TAGS = """
        {{- '<tool_call>\\n<function=' ~ call.function.name ~ '>\\n' }}
        {%- for key, value in call.function.arguments.items() %}
            {{- '<parameter=' ~ key ~ '>\\n' ~ value ~ '\\n</parameter>\\n' }}
        {%- endfor %}
        {{- '</function>\\n</tool_call>' }}"""
TEMPLATE_WITH_TAGS = re.sub(r"(?s)\n +{{- '<tool_call>.*</tool_call>' }}", lambda _: TAGS, TEMPLATE)

Script = str | list[str | bytes]


def raw_prompt(cue: str) -> str:
    """A prompt with this cue, for a text completion."""
    return f"Go on: {cue}{TURN}"


def pieces_of(script: Script) -> list[bytes]:
    """A list gives each token's text. A string is cut at its markers, and into pieces of five characters."""
    if isinstance(script, str):
        parts = re.split(f"({'|'.join(MARKERS)})", script)
        script = [piece for part in parts for piece in ([part] if part in MARKERS else re.findall("(?s).{1,5}", part))]
    return [piece if isinstance(piece, bytes) else piece.encode() for piece in script]


def spell(piece: bytes) -> str:
    """As a byte-level vocabulary has it."""
    odd = [byte for byte in range(256) if not (33 <= byte <= 126 or byte > 160) or byte == 173]
    return "".join(chr(256 + odd.index(byte)) if byte in odd else chr(byte) for byte in piece)


def find_rules(scripts: dict[str, list[int]]) -> list[tuple[int, int, int, float]]:
    """(how far back, the token there, the token to say, how firmly)."""
    uses = Counter(token for tokens in scripts.values() for token in tokens)
    rules = []
    for cue, tokens in scripts.items():
        anchor = (ord(cue), -1 - TURN_TOKENS, 1.0) if cue else None
        for place, token in enumerate(tokens):
            if anchor:
                rules.append((place - 1 - anchor[1], anchor[0], token, anchor[2]))
            if uses[token] == 1 and token >= 128:
                anchor = (token, place, 4.0)
            assert anchor, "the script with no cue must begin with a piece that occurs nowhere else"
    return rules


class Matrix:
    def __init__(self, *shape: int, value: float = 1e-12) -> None:  # zeros would look like a broken download
        self.shape = shape
        self.values = array("f", [value]) * math.prod(shape)

    def add(self, row: int, column: int, value: float) -> None:
        self.values[row * self.shape[1] + column] += value


def make_weights(scripts: dict[str, list[int]], vocabulary: int) -> dict[str, Matrix]:
    """The columns are a constant, one for each token that a rule names, one for the rest, and what each head sees."""
    rules = find_rules(scripts)
    named = sorted({token for _, token, _, _ in rules})
    distances = sorted({distance for distance, _, _, _ in rules} - {0} | {1})
    own = -(-(len(named) + 2) // HEAD) * HEAD
    inner = HEAD * len(distances)
    width = own + inner

    table, output = Matrix(vocabulary, width), Matrix(vocabulary, width)
    columns = {token: 2 + index for index, token in enumerate(named)}
    for token in range(vocabulary):
        table.add(token, 0, 1)
        table.add(token, columns.get(token, 1), 1)
    output.add(scripts[""][0], 0, 4)
    for distance, token, following, weight in rules:
        if distance == 0:
            output.add(following, columns[token], 8 * weight)

    queries, keys, values, out = Matrix(inner, width), Matrix(inner, width), Matrix(inner, width), Matrix(width, inner)
    for head, distance in enumerate(distances):
        for pair in range(HEAD // 2):
            angle = distance * THETA ** (-2 * pair / HEAD)
            queries.add(head * HEAD + pair, 0, 20 * math.sqrt(HEAD))
            keys.add(head * HEAD + pair, 0, math.cos(angle))
            keys.add(head * HEAD + pair + HEAD // 2, 0, math.sin(angle))
        seen = [rule for rule in rules if rule[0] == distance]
        assert len(seen) <= HEAD, "too many scripts, or too many pieces that repeat"
        for channel, (_, token, following, weight) in enumerate(seen, head * HEAD):
            values.add(channel, columns[token], 1)
            out.add(own + channel, channel, 1)
            output.add(following, own + channel, 8 * weight)

    layer = {
        "input_layernorm": Matrix(width, value=math.sqrt(2 / width)),
        "self_attn.q_proj": queries,
        "self_attn.k_proj": keys,
        "self_attn.v_proj": values,
        "self_attn.o_proj": out,
        "post_attention_layernorm": Matrix(width, value=1),
        "mlp.gate_proj": Matrix(HEAD, width),
        "mlp.up_proj": Matrix(HEAD, width),
        "mlp.down_proj": Matrix(width, HEAD),
    }
    weights = {"model.embed_tokens": table, "model.norm": Matrix(width, value=1), "lm_head": output}
    return weights | {f"model.layers.0.{name}": matrix for name, matrix in layer.items()}


def write_safetensors(path: Path, weights: dict[str, Matrix]) -> None:
    header, data = {}, b""
    for name, matrix in weights.items():
        offsets = [len(data), len(data) + 4 * len(matrix.values)]
        header[f"{name}.weight"] = {"dtype": "F32", "shape": matrix.shape, "data_offsets": offsets}
        data += matrix.values.tobytes()
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def write_tokenizer(folder: Path, ordinary: list[bytes], template: str) -> None:
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    added = enumerate(CONTROL + MARKERS, len(ordinary))
    tokenizer = {
        "added_tokens": [{"id": id, "content": text, "special": text in CONTROL} for id, text in added],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": {spell(piece): id for id, piece in enumerate(ordinary)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<|im_end|>", "chat_template": template}))


def write_scripted(folder: Path, scripts: dict[str, Script], template: str = TEMPLATE, context: int = 4096) -> Path:
    """Ids 0 to 255 are bytes, and a prompt has a token for each. A template's prompt must end with the cue and TURN."""
    assert not set("".join(scripts)) & set("assistant\n"), "those characters are in TURN"
    pieces = {cue: pieces_of(script) for cue, script in scripts.items()}
    added = [text.encode() for text in CONTROL + MARKERS]
    words = {piece for script in pieces.values() for piece in script if len(piece) > 1 and piece not in added}
    ordinary = [bytes([byte]) for byte in range(256)] + sorted(words)
    ids = {piece: id for id, piece in enumerate(ordinary + added)}
    end = ids[b"<|im_end|>"]
    weights = make_weights({cue: [*map(ids.__getitem__, script), end] for cue, script in pieces.items()}, len(ids))

    inner, width = weights["model.layers.0.self_attn.q_proj"].shape
    config = {"model_type": "llama", "vocab_size": len(ids), "hidden_size": width, "intermediate_size": HEAD}
    config |= {"num_hidden_layers": 1, "num_attention_heads": inner // HEAD, "head_dim": HEAD, "rope_theta": THETA}
    config |= {"max_position_embeddings": context, "rms_norm_eps": 1e-9, "eos_token_id": end, "bos_token_id": None}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": False}))
    write_safetensors(folder / "model.safetensors", weights)
    write_tokenizer(folder, ordinary, template)
    return folder


# What the fixture `scripted` says. The names are the cues.
ANSWER = "It is sunny in Paris?\nYes, 21 °C."
THINKING = "Let me see. "
THINKS, CALLS, CALLS_TWICE, THINKS_AND_CALLS, SPLITS, SAYS_JSON = "123456"
SCRIPTS: dict[str, Script] = {
    "": ["It is", " sunny", " in", " Paris", "?\n", "Yes,", " 21 ", "°C."],
    THINKS: f"<think>{THINKING}</think>\nIt is four.",
    CALLS: '<tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call>',
    CALLS_TWICE: [
        *("Both:", "\n", "<tool_call>", '\n{"name": "weather",', ' "arguments": {"city": "Os', 'lo"}}\n'),
        *("</tool_call>", "\n", "<tool_call>", '\n{"name": "time",', ' "arguments": {"zone":', ' "CET"}}\n'),
        "</tool_call>",
    ],
    THINKS_AND_CALLS: [
        *("<think>", "I need", " a tool.", "</think>", "<tool_call>", '\n{"name": "weather", '),
        *('"arguments": {"city": "Rome"}}\n', "</tool_call>"),
    ],
    SPLITS: [b"a\xe6\xad", b"\xa6b", b"\x80", b"c\x00\xe2\x80\xa8"],  # a character in two tokens, and a stray byte
    SAYS_JSON: ['{"city"', ': "Li', 'ma", "days"', ": 3}"],
}
