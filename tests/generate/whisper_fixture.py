"""Writes tests/fixtures/models/whisper.json: how to make a tiny Whisper, and a sample of transformers' results for it.

PYTHONPATH=tests/reference python tests/generate/whisper_fixture.py
"""

from typing import Any

import model_fixtures
import tiny_whisper

TOKENS = [259, 17, 200, 5, 5, 131, 64]
COLUMN_STEP = 29


def recipe() -> dict[str, Any]:
    model = tiny_whisper.create(tiny_whisper.CONFIG)
    rows = []
    for name, weight in model.named_parameters():
        if ".layers." in name and ".layers.0." not in name:
            continue
        mean, spread = tiny_whisper.mean_and_spread(name, tuple(weight.shape))
        row = {"name": name.replace(".0.", ".#."), "shape": list(weight.shape), "mean": mean, "spread": spread}
        if ".encoder.layers." in name:
            row["layers"] = list(range(model.config.encoder_layers))
        rows.append(row)

    features, heads = tiny_whisper.wavy_features(model), tiny_whisper.later_heads(model)
    logits, maps = tiny_whisper.logits_and_maps(model, features, TOKENS, heads)
    return {
        "layers": model.config.decoder_layers,
        "config": tiny_whisper.CONFIG,
        "tensors": rows,
        "tokens": TOKENS,
        "column_step": COLUMN_STEP,
        "logits": [[float(f"{value:.6g}") for value in row[::COLUMN_STEP]] for row in logits],
        "maps": [[float(f"{value:.6g}") for value in row[::COLUMN_STEP]] for row in maps],
    }


if __name__ == "__main__":
    model_fixtures.write("whisper", recipe())
