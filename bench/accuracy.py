"""The jobs that time nothing, and so may run beside other work."""

import filecmp
import json
import tempfile
from pathlib import Path
from typing import Any

from lab import Lab
from processes import BenchError, run
from results import Entries
from targets import LLAMA_CPP, OPENVINO, Row
from work import PERPLEXITY_CONTEXT

BATCH_SIZES = (1, 5, 512)
BATCH_TOKENS = 40


def text_of(lab: Lab) -> Path:
    if not lab.text:
        raise BenchError("it needs --text")
    return lab.text


def quern_perplexity(lab: Lab, row: Row) -> dict[str, Any]:
    model = lab.model(row.family, row.type)
    perplexity = lab.quern(row.avx2).perplexity(model.for_quern, text_of(lab), lab.chunks)
    return {"model": model.name, "perplexity": perplexity}


def llama_cpp_perplexity(lab: Lab, row: Row) -> dict[str, Any]:
    model = lab.model(row.family, row.type)
    return {"model": model.name, "perplexity": lab.llama_cpp().perplexity(model.gguf, text_of(lab), lab.chunks)}


def openvino_perplexity(lab: Lab, row: Row, entries: Entries) -> dict[str, Any]:
    """At the flags that won its prompt test, or else its search, if either has been run."""
    model, openvino = lab.model(row.family, row.type), lab.openvino()
    raced = entries[f"speed/{row.name}"]["tests"][0]["flags"] if f"speed/{row.name}" in entries else {}
    searched = entries.get(f"flags/{row.name}/{OPENVINO}", {}).get("best") or openvino.weight_choices()
    flags = tuple(raced.get(OPENVINO, searched[0]))
    size = openvino.size(model)

    tokens = run(lab.quern_path, "tokenize", model.gguf, "-f", text_of(lab)).output
    if len(json.loads(tokens)) < lab.chunks * PERPLEXITY_CONTEXT:
        raise BenchError(f"{lab.text} is too short for {lab.chunks} chunks")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tokens.json"
        path.write_text(tokens)
        perplexity = openvino.perplexity(model, flags, path, lab.chunks)
    return {"model": model.name, "perplexity": perplexity, "flags": flags, "size": size}


def quantized_file(lab: Lab, family: str, kind: str, entries: Entries) -> dict[str, Any]:
    """llama.cpp's perplexity on our file and on its own. Both come from the BF16 GGUF."""
    model, source = lab.model(family, kind), lab.model(family, "BF16").gguf
    llama_cpp, text = lab.llama_cpp(), text_of(lab)
    known = {
        entry["model"]: entry["perplexity"]
        for name, entry in entries.items()
        if name.startswith(f"perplexity/{LLAMA_CPP}/")
    }
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder) / "ours.gguf", Path(folder) / "theirs.gguf"
        lab.quern().run("quantize", source, ours, kind)
        if model.name not in known:
            run(llama_cpp.path / "llama-quantize", source, theirs, kind, lab.threads)
            known[model.name] = llama_cpp.perplexity(theirs, text, lab.chunks)
        return {"model": model.name, "ours": llama_cpp.perplexity(ours, text, lab.chunks), "theirs": known[model.name]}


def same_logits(lab: Lab, row: Row) -> dict[str, Any]:
    model = lab.model(row.family, row.type)
    tokens = json.dumps([100 + 7 * index for index in range(BATCH_TOKENS)])
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{size}.npy" for size in BATCH_SIZES]
        for size, path in zip(BATCH_SIZES, paths, strict=True):
            lab.quern(row.avx2).run("logits", model.for_quern, "--tokens", tokens, "-ub", size, "-o", path)
        return {"model": model.name, "same": all(filecmp.cmp(paths[0], path, shallow=False) for path in paths[1:])}
