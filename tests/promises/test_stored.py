"""Files that earlier versions wrote, in fixtures/stored. A format's new version adds a sample, and the old ones stay.

The samples of OpenCL programs and of the chat page's storage are opened by test_opencl.c and server/test_page.py.
"""

import json
import shutil
import struct
from array import array
from pathlib import Path

import pytest

import ledger

STORED = Path(__file__).resolve().parents[1] / "fixtures" / "stored"
LOGITS = "logits", "--tokens", "1,50,200", "-o", "-", "-t", 1


@pytest.fixture
def sample(records):
    """`sample(NAME, fresh)` is the stored file. `fresh` is what the program writes now, for --record."""

    def find(name, fresh):
        if records and not (STORED / name).exists():
            (STORED / name).write_bytes(fresh)
        assert (STORED / name).exists(), f"There is no sample {name} of this version. Run `{ledger.RECORD}`."
        return STORED / name

    return find


@pytest.fixture
def gguf(cli, models, sample):
    cli.ok("quantize", models / "aligned.gguf", "fresh.gguf", "Q4_0", "-t", 1)
    fresh = (cli.folder / "fresh.gguf").read_bytes()
    return sample(f"quantized-{struct.unpack_from('<I', fresh, 4)[0]}.gguf", fresh)


def split_npy(data):
    size = 10 + struct.unpack_from("<H", data, 8)[0]
    return data[:size], array("f", data[size:]).tolist()


def test_a_quantized_file_gives_the_logits_that_it_gave(cli, gguf, sample):
    for path in {gguf, *STORED.glob("*.gguf")}:
        fresh = cli.ok(*LOGITS, path, "-dev", "ref").out
        header, logits = split_npy(sample(f"{path.stem}.npy", fresh).read_bytes())
        assert split_npy(fresh) == (header, pytest.approx(logits, abs=1e-3))


def stored_hash(data):
    """As docs/model-cache.md gives it, with the seed 0."""

    def mix(state, word):
        product = (state ^ word) * 0x9E3779B97F4A7C15 % 2**64
        return product ^ product >> 32

    lanes = list(range(1, 9))
    for at, word in enumerate(array("Q", data + bytes(64 - len(data) % 64))):
        lanes[at % 8] = mix(lanes[at % 8], word)
    state = 0
    for word in 0, len(data), *lanes:
        state = mix(state, word)
    return state


def test_an_entry_of_the_model_cache_is_used_or_else_replaced(cli, gguf, sample):
    def start(content=None):
        if content:
            entry.write_bytes(content)
        outcome = cli.ok(*LOGITS, gguf, "--model-cache", "kept", "--stats", "stats.json")
        assert outcome.out == expected
        return cli.read_stats()["model_cache_hits"], outcome.err

    expected = cli.ok(*LOGITS, gguf).out
    start()
    (entry,) = (cli.folder / "kept").iterdir()
    fresh = entry.read_bytes()
    current = sample("model-cache-{}-{}.weights".format(*struct.unpack_from("<QI", fresh, 8)), fresh)

    for path in STORED.glob("*.weights"):
        # An entry follows the inode and the times of its model, which no checkout keeps.
        stored = path.read_bytes()
        header = stored[:24] + fresh[24:32] + stored[32:56]
        hits, said = start(header + struct.pack("<Q", stored_hash(header)) + stored[64:])
        if path == current:
            assert (hits, said) == (1, ""), "If only the matrices' order has changed, delete the sample and record it."
        else:
            assert hits == 0 and "another version" in said
        assert entry.read_bytes() == fresh


def test_a_file_of_tune_sets_the_threshold(cli, models, sample):
    del cli.environment["OCL_ICD_VENDORS"]
    (cli.folder / "no-programs").touch()  # keeping them would have PoCL compile each a second time
    flags = models / "aligned.gguf", "-dev", "opencl0", "-ngl", 0, "-t", 1
    flags += "--tuning-dir", "tuned", "--program-cache", "no-programs"
    cli.ok("tune", *flags, "-ub", 2)
    (path,) = (cli.folder / "tuned").iterdir()  # its name is this machine's
    fresh = json.loads(path.read_text())
    current = sample(f"tune-{fresh['version']}.json", json.dumps(fresh | {"dense_rows": 24}).encode() + b"\n")
    assert json.loads(current.read_text()).keys() >= fresh.keys()

    for stored in STORED.glob("tune-*.json"):
        shutil.copy(stored, path)
        assert "is 24 rows (measured by `quern tune`)" in cli.ok("plan", *flags).text
