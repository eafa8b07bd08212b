#!/usr/bin/env python3
"""Exports a Hugging Face folder for OpenVINO GenAI, once for each GGUF type that it is to be compared with.

It needs bench/requirements.txt. PREFIX-TYPE-openvino is the counterpart of PREFIX-TYPE.gguf.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import nncf
import openvino
import torch
import transformers
from optimum.exporters.openvino import main_export
from optimum.intel import OVConfig

from shapes import SHAPES, Shape

MODEL = "openvino_model"

# Optimum's defaults, but for Q4_K_M, which needs smaller groups to come within 10% of its bits per weight.
COMPRESSION: dict[str, dict[str, Any]] = {
    "BF16": {},
    "Q8_0": {"mode": nncf.CompressWeightsMode.INT8_ASYM},
    "Q4_0": {"mode": nncf.CompressWeightsMode.INT4_ASYM, "group_size": 128},
    "Q4_K_M": {"mode": nncf.CompressWeightsMode.INT4_ASYM, "group_size": 64},
}

# Rows that make no whole group stay as they are. Qwen3.5's RoPE frequencies are such a matrix.
KEEP_NARROW_MATRICES = nncf.AdvancedCompressionParameters(group_size_fallback_mode=nncf.GroupSizeFallbackMode.IGNORE)


def write_random_folder(shape: Shape, folder: Path) -> None:
    config = transformers.AutoConfig.for_model(**shape.config, eos_token_id=2)  # GenAI needs an end token
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)  # type: ignore[no-untyped-call]
    model.save_pretrained(folder)


def export(source: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        if source in SHAPES:
            write_random_folder(SHAPES[source], Path(scratch))
            source = scratch
        # Without a config, Optimum would compress a large model to 8 bits.
        main_export(source, folder, "text-generation-with-past", ov_config=OVConfig())


def write_type(exported: Path, kind: str, changes: dict[str, float], target: Path) -> None:
    settings = COMPRESSION[kind] | changes
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        folder = Path(scratch) / kind
        shutil.copytree(exported, folder, ignore=shutil.ignore_patterns(f"{MODEL}.*") if settings else None)
        if settings:
            model = openvino.Core().read_model(exported / f"{MODEL}.xml")
            model = nncf.compress_weights(model, **settings, advanced_parameters=KEEP_NARROW_MATRICES)
            openvino.save_model(model, folder / f"{MODEL}.xml", compress_to_fp16=False)
        folder.rename(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder, or for random weights one of: " + ", ".join(SHAPES))
    parser.add_argument("prefix", help="such as models/SmolLM2-1.7B")
    parser.add_argument("types", nargs="+", choices=list(COMPRESSION))
    parser.add_argument("--group-size", type=int, help="the 4-bit weights that share a scale")
    parser.add_argument("--ratio", type=float, help="the share of the weights in 4 bits. The others have 8")
    options = parser.parse_args()

    changes = {name: getattr(options, name) for name in ("group_size", "ratio") if getattr(options, name)}
    if changes and not all(kind.startswith("Q4") for kind in options.types):
        parser.error("--group-size and --ratio are for the 4-bit types")

    targets = {kind: Path(f"{options.prefix}-{kind}-openvino") for kind in options.types}
    for target in targets.values():
        if target.exists():
            parser.error(f"{target} exists already")

    with tempfile.TemporaryDirectory(dir=Path(options.prefix).parent) as exported:
        export(options.source, Path(exported))
        for kind, target in targets.items():
            write_type(Path(exported), kind, changes, target)


if __name__ == "__main__":
    main()
