"""Each kind of tokenizer, as the tokenizers package builds it and as GGUF, and texts that tell them apart."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

TEXTS = [
    "",
    " ",
    "Hello, world! It's 2024: we'VE I'Ll he'S it'ſ don't 'tis ’s 'ẗ McDonald's HTTPServer camelCase ǅemal.",
    " leading and trailing  ",
    *("a" + "\n" * count + "b" for count in range(1, 9)),
    "\t\t\t\t\t\tword",
    "a \n\n b\r\n\r\n  c \t\n/d;\n/\n   \n    e\x0b\x0cf\x1c\x1d \x1fg",
    "a\u00a0b \u0085c \u180e\u180ed  \u2000\u2003e\u2028\u2029f\u3000\u3000g\u200b \u200dh \ufeffi",
    "1 12 123 1234 1234567 3.14159 1,000,000 x2y ²³½ Ⅷ ١٢٣٤ १२३४ １２３４",
    'def f(x):\n    return {"a": [x**2, ~x | 1], `b`: $y <= 3}  # ok?!...\n\n\n\tprint(f_1(-2))\n',
    "Ünïcödé café cafe\u0301 A\u030a \u212b \u2126 q\u0307\u0323 ﬁn ① ㌔ Straße İstanbul",
    "Привет, МИР! Γειά σου Κόσμε. Բարեւ გამარჯობა 𝐀𝐛𝐜",
    "你好，世界。我想在apple工作1314天～ こんにちは、カタカナー！ ｶﾞ 한국어 \u1112\u1161\u11ab…",
    "مَرْحَبًا بالعالم، שָׁלוֹם। नमस्ते दुनिया क़ สวัสดีครับ វិញ வணக்கம்",
    "🚀 😶\u200d🌫\ufe0f 👩🏽\u200d💻🇳🇿 ✅✅ ▁mark ▁▁ <0x41> Ġ \x01\x7f \U0010ffff",
    "<s>one</s> two <s> three<|user|>\nfour <|user|>  <unk><|user|><|user| <think>\n\n</think>five",
    "x  <left>  y  <right>  z <both> \n w word sword words (word) wordé word_ café cafe\u0301 <think>ing",
]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN2 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + SPACES
QWEN35 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + SPACES
SEED_CODER = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+|" + SPACES
LOWER_WORD = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
UPPER_WORD = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
TEKKEN = LOWER_WORD + "|" + UPPER_WORD + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
GPT4O = f"{LOWER_WORD}{CONTRACTIONS}?|{UPPER_WORD}{CONTRACTIONS}?" + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
DEEPSEEK_V3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"""
    + SPACES
)
DEEPSEEK_LETTERS = (
    "A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373\u0376"
    "\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f"
    "\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77"
    "\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d"
    "\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4"
    "\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139"
    "\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d"
    "\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a"
    "\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943"
)
DEEPSEEK_ASIAN = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"


def split(pattern, behavior="isolated", invert=False):
    return pre.Split(Regex(pattern), behavior, invert)


def then_bytes(*stages, use_regex=False):
    return pre.Sequence([*stages, pre.ByteLevel(add_prefix_space=False, use_regex=use_regex)])


def special(content, **options):
    return AddedToken(content, special=True, **({"normalized": False} | options))


def plain(content, **options):
    return AddedToken(content, special=False, **({"normalized": False} | options))


ADDED = [special("<s>"), special("</s>"), special("<unk>"), special("<|user|>"), plain("<think>"), plain("</think>")]
FLAGGED = [
    special("<s>", normalized=True),
    special("<|user|>", normalized=True),
    special("<left>", lstrip=True),
    special("<right>", rstrip=True),
    plain("<both>", lstrip=True, rstrip=True),
    plain("word", single_word=True),
    plain("cafe\u0301", normalized=True),
    plain("<think>"),
    plain("<think>ing"),
]


@dataclass
class Variant:
    pre_tokenizer: Any = None
    normalizer: Any = None
    gguf_names: str = ""  # the values of tokenizer.ggml.pre that stand for it; "gemma4" is a tokenizer.ggml.model
    base: str = "byte_level"  # which vocabulary it uses
    bos: bool = False
    added: list[AddedToken] = field(default_factory=lambda: ADDED)
    model: dict[str, Any] = field(default_factory=dict)

    def build(self, vocabulary, merges):
        byte_level = self.base == "byte_level"
        options = {} if byte_level else {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, **(options | self.model)))
        tokenizer.normalizer = self.normalizer
        tokenizer.pre_tokenizer = self.pre_tokenizer
        tokenizer.decoder = decoders.ByteLevel() if byte_level else SENTENCEPIECE_DECODER
        tokenizer.add_tokens(self.added)
        if self.bos:
            template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])
            tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
        return tokenizer


NFC = normalizers.NFC()
WHOLE_WORDS = {"ignore_merges": True}
MARK_SPACES = normalizers.Replace(" ", "▁")
LEGACY = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])
SENTENCEPIECE_DECODER = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
GPT2 = then_bytes(use_regex=True)
SINGLE_DIGITS = then_bytes(pre.Digits(individual_digits=True), use_regex=True)

FAMILIES = {
    "gpt2": Variant(GPT2, None, "gpt-2 phi-2 exaone4 gigachat granite-docling jais mellum"),
    "mpt": Variant(GPT2, NFC, "mpt olmo"),
    "smollm": Variant(SINGLE_DIGITS, None, "smollm starcoder refact codeshell minerva-7b"),
    "command_r": Variant(SINGLE_DIGITS, NFC, "command-r"),
    "llama3": Variant(
        then_bytes(split(LLAMA3)),
        gguf_names="llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 midm-2.0 pixtral",
        bos=True,
        model=WHOLE_WORDS,
    ),
    "dbrx": Variant(then_bytes(split(LLAMA3, "removed", invert=True)), None, "dbrx smaug-bpe glm4 chatglm-bpe"),
    "qwen2": Variant(then_bytes(split(QWEN2)), NFC, "qwen2 qwen3 deepseek-r1-qwen"),
    "stablelm2": Variant(then_bytes(split(QWEN2)), None, "stablelm2 megrez hunyuan"),
    "qwen35": Variant(then_bytes(split(QWEN35)), NFC, "qwen35"),
    "gpt4o": Variant(then_bytes(split(GPT4O)), None, "gpt-4o llama4"),
    "tekken": Variant(then_bytes(split(TEKKEN)), None, "tekken", bos=True, model=WHOLE_WORDS),
    "seed_coder": Variant(then_bytes(split(SEED_CODER)), None, "seed-coder"),
    "deepseek_llm": Variant(
        then_bytes(
            *map(split, ["[\r\n]", rf"\s?[{DEEPSEEK_LETTERS}]+", r"\s?[!-/:-~！-／：-～‘-‟　-。]+", r"\s+$"]),
            split(DEEPSEEK_ASIAN),
            pre.Digits(individual_digits=True),
        ),
        gguf_names="deepseek-llm",
    ),
    "deepseek_coder": Variant(
        then_bytes(*map(split, ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_ASIAN]), pre.Digits(True)),
        gguf_names="deepseek-coder",
    ),
    "deepseek_v3": Variant(
        then_bytes(*map(split, [r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK_V3])),
        gguf_names="deepseek-v3 hunyuan-dense",
    ),
    "falcon": Variant(
        pre.Sequence([pre.Punctuation("contiguous"), GPT2, pre.Digits(), split("[0-9][0-9][0-9]")]), None, "falcon"
    ),
    "bloom": Variant(then_bytes(split(r" ?[^(\s|[.,!?…。，、।۔،])]+")), None, "bloom poro-chat gpt3-finnish"),
    "llama2_legacy": Variant(None, LEGACY, "default", base="sentencepiece", bos=True),
    "llama2": Variant(pre.Metaspace(prepend_scheme="first", split=False), base="sentencepiece", bos=True),
    "gemma": Variant(pre.Split(" ", "merged_with_previous"), MARK_SPACES, "gemma4", base="sentencepiece", bos=True),
}

# Options of tokenizer.json that GGUF has no name for.
OPTIONS = {
    "prefix_space": Variant(pre.Sequence([pre.Digits(), pre.ByteLevel(add_prefix_space=True)])),
    "nfd": Variant(GPT2, normalizers.NFD()),
    "nfkc": Variant(GPT2, normalizers.NFKC()),
    "nfkd": Variant(GPT2, normalizers.NFKD()),
    "flags": Variant(GPT2, NFC, added=FLAGGED),
    "flags_legacy": Variant(None, LEGACY, base="sentencepiece", added=FLAGGED),
    "flags_first": Variant(pre.Metaspace(prepend_scheme="first"), base="sentencepiece", added=FLAGGED),
    "metaspace_always": Variant(pre.Metaspace(prepend_scheme="always"), base="sentencepiece"),
    "metaspace_never": Variant(pre.Metaspace(prepend_scheme="never", split=False), base="sentencepiece"),
    "unknown": Variant(None, LEGACY, base="sentencepiece", model={"byte_fallback": False, "fuse_unk": False}),
    "unknown_fused": Variant(None, LEGACY, base="sentencepiece", model={"byte_fallback": False}),
    "literal": Variant(then_bytes(pre.Split(".", "merged_with_next"))),
    "empty_matches": Variant(then_bytes(split(r"(?=(\d{3})+(?!\d))"))),
    "syntax": Variant(then_bytes(split(r"\p{Han}+|^ +|[^\S\n]+$|[\u0041-\u005A\v]{2}"))),
} | {
    behavior + "_inverted" * invert: Variant(then_bytes(split(r"[\sa]", behavior, invert)))
    for behavior in ["removed", "merged_with_previous", "merged_with_next", "contiguous"]
    for invert in [False, True]
}
VARIANTS = FAMILIES | OPTIONS


def shuffled_text(fragments, seed):
    """Fragments of TEXTS in a random order, so that every kind of character meets every other."""
    source = "".join(TEXTS)
    generator = random.Random(seed)
    starts = (generator.randrange(len(source)) for _ in range(fragments))
    return "".join(source[start : start + generator.choice([1, 1, 2, 3, 5, 9])] for start in starts)


def train(base, text, merge_count):
    """A vocabulary and its merges. They span spaces and scripts, so a text split wrongly gives other ids."""
    tokenizer = Tokenizer(models.BPE())
    if base == "byte_level":
        tokenizer.pre_tokenizer = then_bytes()
        first, options = [], {"initial_alphabet": pre.ByteLevel.alphabet(), "limit_alphabet": 256}
    else:
        tokenizer.normalizer = MARK_SPACES
        first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
        options = {"initial_alphabet": [*map(chr, range(33, 127)), *"▁éиε你"], "limit_alphabet": 99}

    text = text.replace("<", "")  # no merge may spell a control token
    size = len(first) + options["limit_alphabet"] + merge_count
    trainer = trainers.BpeTrainer(vocab_size=size, special_tokens=first, show_progress=False, **options)
    tokenizer.train_from_iterator((text[start : start + 23] for start in range(0, len(text), 23)), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    if base == "byte_level":
        model["vocab"].setdefault("Ġtrailing", len(model["vocab"]))  # only ignore_merges reaches it
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def gguf_metadata(tokenizer, pre_name):
    """What llama.cpp's converter writes. A SentencePiece token's score falls with the rank of its merge."""
    description = json.loads(tokenizer.to_str())
    merges = description["model"]["merges"]
    tokens = [tokenizer.id_to_token(index) for index in range(tokenizer.get_vocab_size())]
    types = [gguf.TokenType.NORMAL] * len(tokens)
    metadata = {"pre": pre_name, "tokens": tokens}
    if description["model"]["byte_fallback"]:
        ranks = {"".join(merge): rank for rank, merge in reversed(list(enumerate(merges)))}
        metadata |= {"model": "llama", "scores": [-float(ranks.get(token, len(merges))) for token in tokens]}
        if pre_name == "gemma4":
            metadata |= {"model": "gemma4", "merges": [" ".join(merge) for merge in merges]}
        types[3:259] = [gguf.TokenType.BYTE] * 256
    else:
        metadata |= {"model": "gpt2", "merges": [" ".join(merge) for merge in merges]}

    for token in description["added_tokens"]:
        types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    metadata["token_type"] = [int(kind) for kind in types]
    if "<s>" in tokens:
        metadata["bos_token_id"] = tokens.index("<s>")
    return {f"tokenizer.ggml.{key}": value for key, value in metadata.items()}


def write_gguf(path: Path, metadata):
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def expected_ids(tokenizer, text, bos=True, parse_special=True):
    """The package's ids, but that a text which begins with BOS gets no second one."""
    tokenizer.encode_special_tokens = not parse_special
    encoding = tokenizer.encode(text, add_special_tokens=bos)
    ids = encoding.ids
    doubled = len(ids) > 1 and encoding.sequence_ids[0] is None and ids[0] == ids[1]
    return ids[1:] if doubled else ids
