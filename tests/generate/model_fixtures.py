"""Writes tests/fixtures/models: how to make each tiny model, and a sample of the logits that transformers gives for it.

The files hold no weights: tests/support/tiny_model.c makes them again from each tensor's name.

    PYTHONPATH=tests/reference python tests/generate/model_fixtures.py
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

import tiny_models
from model_variants import VARIANTS

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "models"
TOKEN_COUNT = 100
POSITIONS = [0, 7, 63, 64, 99]
COLUMN_STEP = 13


def tensor_rows(tiny: tiny_models.TinyModel) -> list[dict[str, Any]]:
    """The tensors outside the layers, and those of one layer with # for its number."""
    rows = []
    for name, weight in tiny.weights().items():
        if ".layers." in name and ".layers.0." not in name:
            continue
        mean, spread = tiny_models.mean_and_spread(name, weight.shape)
        names = {"name": name.replace(".0.", ".#."), "gguf": tiny.gguf_name(name).replace(".0.", ".#.")}
        row = {**names, "shape": weight.shape, "mean": mean, "spread": spread}
        if np.any(np.diff(tiny.gguf_rows(name, len(weight))) != 1):
            row["permuted_head"] = tiny.head_size
        rows.append(row)
    return rows


def recipe(tiny: tiny_models.TinyModel) -> dict[str, Any]:
    logits = tiny.logits(tiny_models.seeded_tokens(TOKEN_COUNT))
    rope_tensors = tiny.gguf_rope_tensors().items()
    return {
        "layers": tiny.model.config.num_hidden_layers,
        "config": tiny.config,
        "metadata": tiny.gguf_metadata(),
        "tensors": tensor_rows(tiny)
        + [{"gguf": name, "shape": values.shape, "values": values.tolist()} for name, values in rope_tensors],
        "logits": [[round(float(value), 5) for value in logits[position, ::COLUMN_STEP]] for position in POSITIONS],
    }


def write(name: str, content: dict[str, Any]) -> None:
    """A line for each member, or for each item of a list of lists or objects."""

    def layout(value: Any) -> str:
        if isinstance(value, list) and isinstance(value[0], list | dict):
            return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in value) + "\n ]"
        return json.dumps(value)

    members = ",\n".join(f' "{key}": {layout(value)}' for key, value in content.items())
    (FOLDER / f"{name}.json").write_text(f"{{\n{members}\n}}\n")


def main() -> None:
    for name, config in VARIANTS.items():
        write(name, recipe(tiny_models.TinyModel.create(config)))
    common = {
        "variants": list(VARIANTS),
        "tokens": tiny_models.seeded_tokens(TOKEN_COUNT),
        "positions": POSITIONS,
        "column_step": COLUMN_STEP,
        "files": tiny_models.tokenizer_files(),
        "metadata": tiny_models.TOKENIZER_METADATA,
    }
    write("common", common)


if __name__ == "__main__":
    main()
