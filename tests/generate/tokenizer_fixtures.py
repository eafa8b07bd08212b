"""Writes tests/fixtures/tokenizer: two small vocabularies, and digests of the ids that the tokenizers package gives."""

import json
import sys
from pathlib import Path
from typing import Any

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS / "reference"))

import tokenizer_variants as variants  # noqa: E402

FOLDER = TESTS / "fixtures" / "tokenizer"
TEXTS = [*variants.TEXTS, variants.shuffled_text(300, seed=3)]
MERGE_COUNT = 700


def digest(ids: list[int]) -> int:
    """FNV-1a over whole ids, as in unit/test_tokenizer_ids.c."""
    value = 0x811C9DC5
    for token in ids:
        value = (value ^ token) * 0x01000193 % 2**32
    return value


def describe(variant: variants.Variant, vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> dict[str, Any]:
    tokenizer = variant.build(vocabulary, merges)
    settings = json.loads(tokenizer.to_str())
    del settings["model"]["vocab"], settings["model"]["merges"]
    return {
        "base": variant.base,
        "gguf_names": variant.gguf_names.split(),
        "digests": [digest(variants.expected_ids(tokenizer, text)) for text in TEXTS],
        "tokenizer": settings,
    }


def write(name: str, members: dict[str, Any]) -> None:
    """One member a line."""
    escape = name == "texts"  # which hold characters that do not show
    lines = (
        f'"{key}":{json.dumps(value, separators=(",", ":"), ensure_ascii=escape)}' for key, value in members.items()
    )
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    trained = {}
    for base, family in [("byte_level", "gpt2"), ("sentencepiece", "llama2_legacy")]:
        vocabulary, merges = trained[base] = variants.train(base, "".join(TEXTS) * 3, MERGE_COUNT)
        metadata = variants.gguf_metadata(variants.FAMILIES[family].build(vocabulary, merges), "default")
        write(base, {"vocab": vocabulary, "merges": merges, "gguf": metadata})

    described = {name: describe(variant, *trained[variant.base]) for name, variant in variants.VARIANTS.items()}
    distinct = {tuple(described[name]["digests"]) for name in variants.FAMILIES}
    assert len(distinct) == len(variants.FAMILIES), "the texts do not tell all families apart"
    write("variants", described)
    write("texts", {"texts": TEXTS})


if __name__ == "__main__":
    main()
