"""Writes tests/fixtures/models: how to make each tiny model, and a sample of the logits that transformers gives for it.

The files hold no weights: tests/support/tiny_model.c makes them again from each tensor's name.

    PYTHONPATH=tests/reference python tests/generate/model_fixtures.py
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

import tiny_layouts
import tiny_metadata
import tiny_models
from model_variants import VARIANTS

FOLDER = Path(__file__).resolve().parent.parent / "fixtures" / "models"
TOKEN_COUNT = 100
POSITIONS = [0, 7, 63, 64, 99]
COLUMN_STEP = 13

Row = dict[str, Any]  # tests/support/tiny_model.c lists its members
Views = dict[str, tiny_layouts.View]


def strided(indexes: np.ndarray) -> list[int] | None:
    """[start, count, stride, count, stride...], innermost first, if nested loops can give the indexes."""
    loops = [int(indexes[0])]
    while len(indexes) > 1:
        steps = np.diff(indexes)
        count = 1 + int(np.argmax(np.append(steps != steps[0], True)))
        if len(indexes) % count or np.any(np.diff(indexes.reshape(-1, count)) != steps[0]):
            return None
        loops += [count, int(steps[0])]
        indexes = indexes[::count]
    return loops


def order_of(view: tiny_layouts.View) -> list[list[int]] | None:
    """None if it takes the source's values as they come."""
    indexes = view.indexes.ravel()
    if np.array_equal(indexes, np.arange(len(indexes))):
        return None
    row = len(indexes) // len(view.indexes)
    for split in range(0, len(indexes), row):
        runs = [strided(part) for part in np.split(indexes, [split]) if len(part)]
        if all(runs):
            return runs
    raise ValueError(f"two runs cannot describe a view of {view.source}")


def rows_of_source(tiny: tiny_models.TinyModel, source: str, folder: Views, gguf: Views) -> list[Row]:
    mean, spread = tiny_models.mean_and_spread(tiny.architecture, source, tiny.weights()[source].shape)
    rows = [
        {"name": name, "shape": view.indexes.shape, "order": order_of(view)}
        for name, view in folder.items()
        if view.source == source
    ] + [
        {"gguf": name, "shape": view.indexes.shape, "gguf_order": order_of(view), "gguf_change": view.change}
        for name, view in gguf.items()
        if view.source == source
    ]
    if len(rows) == 2 and rows[0]["shape"] == rows[1]["shape"]:
        rows = [{"name": None, "gguf": None} | rows[0] | rows[1]]
    for row in rows:
        row |= {"mean": mean, "spread": spread, "seed": None if row.get("name") == source else source}
    return [{key: value for key, value in row.items() if value is not None} for row in rows]


def tensor_rows(tiny: tiny_models.TinyModel) -> list[Row]:
    """Rows that differ only in their layer's number become one, with # for the number."""
    folder, gguf = tiny_layouts.folder_views(tiny), tiny_layouts.gguf_views(tiny)
    layers_of_row: dict[str, list[int]] = {}
    for source in tiny.weights():
        in_layer = re.match(r"(?:model|backbone)\.layers\.(\d)\.", source)
        for row in map(json.dumps, rows_of_source(tiny, source, folder, gguf)):
            if in_layer:
                layers_of_row.setdefault(re.sub(r"(layers|blk)\.\d", r"\1.#", row), []).append(int(in_layer[1]))
            else:
                layers_of_row[row] = []
    partial = range(1, tiny.model.config.num_hidden_layers)
    return [
        json.loads(row) | ({"layers": layers} if len(layers) in partial else {})
        for row, layers in layers_of_row.items()
    ]


def recipe(tiny: tiny_models.TinyModel) -> dict[str, Any]:
    tokens = tiny.tokens(TOKEN_COUNT)
    logits = tiny.logits(tokens)
    rope_tensors = tiny_metadata.rope_tensors(tiny.model).items()
    return {
        "layers": tiny.model.config.num_hidden_layers,
        "config": tiny.config,
        "metadata": tiny.gguf_metadata(),
        "tensors": tensor_rows(tiny)
        + [{"gguf": name, "shape": values.shape, "values": values.tolist()} for name, values in rope_tensors],
        **({} if tokens == tiny_models.seeded_tokens(TOKEN_COUNT) else {"tokens": tokens}),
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
