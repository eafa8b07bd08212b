"""A program that was built with an earlier quern.h runs with this library."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import abi
import ledger

HERE = Path(__file__).resolve().parent
HEADER = HERE.parents[1] / "include" / "quern.h"


def test_the_header(promised, tmp_path):
    promised("header", abi.facts_of(HEADER, tmp_path))


def test_the_shared_library(promised, build_dir):
    library = build_dir / "lib" / "libquern.so"
    soname = re.search(r"SONAME +(\S+)", subprocess.check_output(["objdump", "-p", library], text=True))[1]
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--just-symbols", library], text=True)
    promised("symbols", (f"{soname} exports {symbol}" for symbol in symbols.split()))


def compare_edited(tmp_path, old, new, records):
    text = HEADER.read_text()
    assert old in text
    (tmp_path / "quern.h").write_text(text.replace(old, new, 1))
    if not (tmp_path / "header.txt").exists():
        shutil.copy(HERE / "recorded" / "header.txt", tmp_path)
    ledger.keep(tmp_path / "header.txt", abi.facts_of(tmp_path / "quern.h", tmp_path), records)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("QUERN_API size_t quern_device_count(void);", "", "quern_device_count"),
        ("quern_isa_name(size_t index)", "quern_isa_name(int index)", "quern_isa_name"),
        ("uint64_t bytes_done,", "double bytes_done,", "quern_progress_callback"),
        ("QUERN_FINISH_LENGTH = 3", "QUERN_FINISH_LENGTH = 6", "QUERN_FINISH_LENGTH"),
        ("int32_t top_k;", "float top_k;", "top_k"),
        ("bool cache_prompt;", "bool cache_prompt; bool in_a_gap;", "on_logits"),
        ("} quern_logit_bias;", "int more; } quern_logit_bias;", "quern_logit_bias has"),
    ],
)
def test_a_breaking_edit_fails_and_cannot_be_recorded(tmp_path, old, new, named):
    with pytest.raises(AssertionError, match=f"(?s)no longer hold.*\n- [^\n]*{named}"):
        compare_edited(tmp_path, old, new, records=True)


def test_a_field_at_the_end_fails_until_it_is_recorded(tmp_path):
    edit = "} quern_sampling;", "int more; } quern_sampling;"
    with pytest.raises(AssertionError, match=f"(?s){ledger.RECORD}.*more"):
        compare_edited(tmp_path, *edit, records=False)
    compare_edited(tmp_path, *edit, records=True)
    compare_edited(tmp_path, *edit, records=False)
