"""`--model-cache` gives the logits of a load without it, and says when it has to rebuild or cannot write."""

import json
import os
import resource
import shutil
import struct

import pytest

from driving import GREEDY, PATIENCE

LOGITS = ("logits", "--tokens", "1,50,200,3", "-o", "-", "-t", 1)


@pytest.fixture
def cache(tmp_path):
    """A folder that does not exist yet, nor does the one above it."""
    return tmp_path / "my caches" / "modèles"


def start(cli, cache, *arguments):
    """Whether the start wrote its entry, and its messages."""
    outcome = cli.ok(*LOGITS, *arguments, "--model-cache", cache, "--stats", "stats.json")
    assert outcome.out == cli.ok(*LOGITS, *arguments).out
    stats = cli.read_stats()
    assert stats["model_cache_hits"] + stats["model_cache_writes"] == 1
    return stats["model_cache_writes"] == 1, outcome.err


def test_models_and_recipes_have_an_entry_each(cli, cache, tiny_gguf, tiny_folder, tmp_path):
    namesake = shutil.copy(tiny_gguf, tmp_path)
    loads = [(tiny_gguf,), (namesake,), (tiny_folder,), (tiny_gguf, "--quant", "Q4_0"), (tiny_gguf, "--quant", "Q8_0")]
    for is_first in True, False:
        for load in loads:
            assert start(cli, cache, *load) == (is_first, "")
    assert len(list(cache.glob("tiny*.weights"))) == len(list(cache.iterdir())) == len(loads)


def test_other_spellings_find_the_same_entry(cli, cache, own_folder):
    (cli.folder / "link").symlink_to(own_folder)
    start(cli, cache, own_folder, "--quant", "Q8_0")
    for name in "model/", "./link", "model/../model/model.safetensors":
        assert start(cli, f"{cache}/", name, "--quant", "q8_0") == (False, "")


def test_a_snapshots_entry_is_named_for_its_repository(cli, cache, tiny_folder, tmp_path):
    start(cli, cache, shutil.copytree(tiny_folder, tmp_path / "models--org--name" / "snapshots" / ("0" * 40)))
    assert len(list(cache.glob("models--org--name-cpu-*.weights"))) == 1


def test_another_isa_uses_the_same_entry(cli, cache, tiny_gguf):
    start(cli, cache, tiny_gguf, "--quant", "Q4_0")
    assert start(cli, cache, tiny_gguf, "--quant", "Q4_0", "--isa", "generic") == (False, "")


def split_gguf(source, folder):
    """Two parts, of which the second has the matrix that is last in the file."""
    data = source.read_bytes()
    tensor_count, key_count = struct.unpack_from("<QQ", data, 8)
    keys_end = at = data.index(b"token_embd.weight") - 8
    records = []
    for _ in range(tensor_count):
        dimensions_at = at + 8 + struct.unpack_from("<Q", data, at)[0]
        end = dimensions_at + 8 + 8 * struct.unpack_from("<I", data, dimensions_at)[0]
        records.append((data[at:end], struct.unpack_from("<Q", data, end)[0]))
        at = end + 8
    weights = data[at + -at % 32 :]
    cut = next(index for index, (record, _) in enumerate(records) if b"blk.1.ffn_down" in record)

    paths = [folder / f"tiny-0000{number}-of-00002.gguf" for number in (1, 2)]
    for number, part in enumerate((records[:cut], records[cut:])):
        header = b"GGUF" + struct.pack("<IQQ", 3, len(part), key_count + 3) + data[24:keys_end]
        for key, value in (b"split.no", number), (b"split.count", 2), (b"split.tensors.count", tensor_count):
            header += struct.pack("<Q", len(key)) + key + struct.pack("<II", 4, value)
        header += b"".join(record + struct.pack("<Q", offset - part[0][1]) for record, offset in part)
        end = records[cut][1] if number == 0 else len(weights)
        paths[number].write_bytes(header + bytes(-len(header) % 32) + weights[part[0][1] : end])
    return paths


def shard_safetensors(folder):
    """Two files, of which the second has the last layer's feed-forward."""
    whole = folder / "model.safetensors"
    data = whole.read_bytes()
    size = struct.unpack_from("<Q", data)[0]
    tensors = {name: tensor for name, tensor in json.loads(data[8 : 8 + size]).items() if name != "__metadata__"}
    paths = [folder / f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    homes = {name: paths["layers.1.mlp" in name] for name in tensors}
    for path in paths:
        header, weights = {}, b""
        for name in (name for name in tensors if homes[name] == path):
            first, end = tensors[name]["data_offsets"]
            header[name] = tensors[name] | {"data_offsets": [len(weights), len(weights) + end - first]}
            weights += data[8 + size + first : 8 + size + end]
        text = json.dumps(header).encode()
        path.write_bytes(struct.pack("<Q", len(text)) + text + weights)
    index = {"weight_map": {name: path.name for name, path in homes.items()}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    whole.unlink()
    return paths


@pytest.mark.parametrize("form", ["gguf", "split", "shards"])
def test_a_rewrite_of_the_same_size_and_date_is_noticed(cli, cache, tiny_gguf, own_folder, tmp_path, form):
    if form == "gguf":
        model = changed = tmp_path / "copy.gguf"
        shutil.copy(tiny_gguf, model)
    elif form == "split":
        model, changed = split_gguf(tiny_gguf, tmp_path)
    else:
        model, changed = own_folder, shard_safetensors(own_folder)[1]
    start(cli, cache, model)
    before = cli.ok(*LOGITS, model).out

    status = changed.stat()
    with changed.open("r+b") as file:
        file.seek(-2048, os.SEEK_END)  # one weight of the last ffn_down
        file.write(struct.pack("<f", 5))
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cli.ok(*LOGITS, model).out != before

    wrote, messages = start(cli, cache, model)
    assert wrote and "is stale: the model's files have changed" in messages
    assert start(cli, cache, model) == (False, "")
    assert len(list(cache.iterdir())) == 1


def test_a_damaged_entry_is_named_and_rebuilt_and_other_files_stay(cli, cache, tiny_gguf):
    start(cli, cache, tiny_gguf)
    (entry,) = cache.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1000] + bytes(1000))
    (cache / "notes.partial").write_text("mine")
    (cache / "quern-0123456789abcdef.partial").write_text("left by a kill")

    wrote, messages = start(cli, cache, tiny_gguf)
    assert wrote and f"{entry} is damaged" in messages
    assert set(cache.iterdir()) == {entry, cache / "notes.partial"}
    assert f"{entry} is used" in start(cli, cache, tiny_gguf, "-v")[1]


def test_processes_that_start_together_all_succeed(cli, cache, tiny_gguf):
    expected = cli.ok(*LOGITS, tiny_gguf, "--quant", "Q4_0").out
    processes = [cli.start(*LOGITS, tiny_gguf, "--quant", "Q4_0", "--model-cache", cache) for _ in range(6)]
    assert [process.communicate(timeout=PATIENCE) for process in processes] == [(expected, b"")] * 6
    assert len(list(cache.iterdir())) == 1


def test_a_draft_model_has_its_own_entry(cli, cache, tiny_gguf, tiny_folder):
    run = ("run", tiny_gguf, "-md", tiny_folder, "-p", "Hi", "-n", 8, "-t", 1, *GREEDY, "--model-cache", cache)
    assert cli.stats(*run)["model_cache_writes"] == 2
    assert cli.stats(*run)["model_cache_hits"] == 2


def test_plan_writes_nothing(cli, cache, tiny_gguf):
    cli.ok("plan", tiny_gguf, "--model-cache", cache)
    assert not cache.parent.exists()


def test_a_full_disk_is_an_error_and_leaves_nothing(cli, cache, tiny_gguf):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))

    message = cli.fails(1, *LOGITS, tiny_gguf, "--model-cache", cache, preexec_fn=limit)
    assert str(cache) in message and "File too large" in message and "room for the model's weights" in message
    assert not list(cache.iterdir())


def test_a_place_that_cannot_hold_a_cache_is_an_error(cli, tiny_gguf):
    assert f"{tiny_gguf}: this is not a folder" in cli.fails(1, *LOGITS, tiny_gguf, "--model-cache", tiny_gguf / "x")
    assert "empty name" in cli.fails(2, *LOGITS, tiny_gguf, "--model-cache", "")
    for unwritable in "/proc", "/proc/cache":  # even for root
        assert "a folder that can be written to" in cli.fails(1, *LOGITS, tiny_gguf, "--model-cache", unwritable)


@pytest.mark.parametrize("flag", ["--model-cache", "--program-cache", "--tuning-dir"])
def test_a_home_folder_that_the_shell_left_alone_is_refused(cli, tiny_gguf, flag):
    assert "did not expand" in cli.fails(2, "run", tiny_gguf, "-p", "Hi", f"{flag}=~/cache")
