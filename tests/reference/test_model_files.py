"""Models that other programs have split or sharded, as `quern inspect` lists them."""

import re
import subprocess

import gguf
import numpy as np
import torch
from huggingface_hub import save_torch_state_dict

SHAPES = {f"tensor.{index}": (index + 2, 33 + index) for index in range(7)}


def inspect(quern, path):
    return subprocess.run([quern, "inspect", path, "--tensors"], capture_output=True, text=True, timeout=60)


def listed_shapes(quern, path):
    result = inspect(quern, path)
    assert result.returncode == 0, result.stderr
    rows = re.findall(r"^(tensor\.\d+) +F16 +(\d+) x (\d+) ", result.stdout, re.MULTILINE)
    return {name: (int(outer), int(inner)) for name, outer, inner in rows}


def test_parts_written_by_llama_gguf_split(quern, llama_cpp, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "whole.gguf", "llama")
    for name, shape in SHAPES.items():
        writer.add_tensor(name, np.ones(shape, np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

    split = [llama_cpp / "llama-gguf-split", "--split-max-tensors", "3", "--no-tensor-first-split"]
    subprocess.run([*split, tmp_path / "whole.gguf", tmp_path / "part"], check=True, capture_output=True)
    parts = sorted(tmp_path.glob("part-*.gguf"))
    assert len(parts) == 4
    assert listed_shapes(quern, parts[0]) == SHAPES

    refused = inspect(quern, parts[2])
    assert refused.returncode != 0
    assert parts[0].name in refused.stderr


def test_shards_written_by_huggingface_hub(quern, tmp_path):
    weights = {name: torch.ones(shape, dtype=torch.float16) for name, shape in SHAPES.items()}
    save_torch_state_dict(weights, tmp_path, max_shard_size=700)
    (tmp_path / "config.json").write_text("{}")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    assert listed_shapes(quern, tmp_path) == SHAPES
