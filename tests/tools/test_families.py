"""The suite of model families, with stand-ins for the programs and with made-up figures."""

import pytest

import dense_page
import family_page
import page
import race_tables
from family_studies import SCAN_SEQUENCES
from tools.stand_in_bench import Bench

GRANITE = "Granite-3.1-1B-A400M-Q4_K_M"
MAMBA = "mamba-1.4b-shaped-Q4_K_M"
RACE = ("--suite", "families", "--rounds", "1", "--only", "flags/granite/*", "speed/granite")


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    bench.page.write_text(f"{family_page.START_MARK}\n{page.END_MARK}\n")
    for name in (GRANITE, MAMBA):
        (tmp_path / f"{name}.gguf").touch()
    return bench


def test_a_search_joins_the_flags_that_help_each_test(bench):
    factors = {"pp -rtr 1": 1.1, "pp -muge 1": 1.1, "pp -fa 0": 0.5, "tg -fa 0": 1.2, "tg -mqkv 1": 1.02}
    bench.set("ik", pp=100, tg=20, refuses="-fmoe 0", **factors)
    text = bench.ok(*RACE)
    assert "| pp512 | 1.5x | 180.0 | 60.0 | 121.0 |" in text and "| `-fa 1` | `-fa 1 -rtr 1 -muge 1` |" in text
    assert "| tg128 | 1.25x | 24.0 | 20.0 | 24.0 |" in text and "| tg128 | `-fa 1` | `-fa 0` |" in text


def test_a_peer_that_cannot_run_a_model_is_shown_as_such(bench):
    bench.set("ik", failure="unknown architecture")
    assert "| pp512 | 1.5x | 180.0 | 60.0 | cannot run it |  | **3.00x**" in bench.ok(*RACE)

    bench.set("llama", failure="unknown architecture")
    assert "none of the peers can run" in bench.run(*RACE).stderr


def test_a_peer_that_is_missing_or_fails_only_in_the_race_is_not_called_unable(bench):
    bench.ok(*RACE[:-1])
    bench.set("ik", failure="out of memory")
    assert "failed: speed/granite" in bench.run(*RACE[:-2], "speed/granite").stderr

    (bench.folder / "ik/llama-bench").unlink()
    assert "failed: flags/granite/ik_llama.cpp" in bench.run(*RACE).stderr
    assert race_tables.UNABLE not in bench.page.read_text()


def test_a_race_needs_its_flags(bench):
    assert "needs the job flags/granite/llama.cpp first" in bench.run(*RACE[:-2], "speed/granite").stderr


def test_a_token_reads_its_experts_and_its_state(bench):
    bench.set("quern", pp=180, tg=20, ops={"gated_experts": 0.2, "expert_matmul": 0.1, "gated_delta": 0.4})
    assert "| 78% | **no** |" in bench.ok(*RACE)  # 1.5 GB and 64.5 MB of KV cache, 20 times a second, of 40 GB/s


def test_a_suite_does_not_write_over_the_tables_of_another(bench):
    assert "lacks the line" in bench.run("--skip", "*").stderr
    bench.page.write_text(f"{dense_page.START_MARK}\nold tables\n{page.END_MARK}\n")
    assert "lacks the line" in bench.run(*RACE).stderr and "old tables" in bench.page.read_text()


@pytest.mark.parametrize(("growth", "met"), [(0, "yes"), (1e-4, "**no**")])
def test_growth_with_the_context_is_a_miss(bench, growth, met):
    bench.set("quern", growth=growth)
    lines = bench.ok("--suite", "families", "--rounds", "1", "--only", "context").splitlines()
    assert [line.split()[-2] for line in lines if "| Time per token" in line] == [met]


def test_a_short_reply_leaves_no_figure(bench):
    bench.set("quern", stats={"generated_tokens": 3})
    assert "generated 3, in place of 512 and 128" in bench.run("--suite", "families", "--only", "context").stderr


def scan(length, last_ratio):
    cases = {f"{count}x{length}": {"Quern": [1], "llama.cpp": [9]} for count in SCAN_SEQUENCES}
    return {"scan": cases | {f"8x{length}": {"Quern": [1], "llama.cpp": [last_ratio]}}}


def loading(peak):
    return {"loading": {"model": "M", "file_bytes": 100, "peak_bytes": peak, "generated_tokens": 9, "next_token_ms": 1}}


@pytest.mark.parametrize(
    ("passing", "failing"), [(scan(64, 3), scan(64, 2.9)), (scan(32, 1), scan(32, 0.9)), (loading(109), loading(111))]
)
def test_each_table_tells_a_pass_from_a_miss(passing, failing):
    good, bad = (family_page.render(entries, 16, "chart.svg") for entries in (passing, failing))
    assert "| yes |" in good and "**no**" not in good
    assert "**no**" in bad and "| yes |" not in bad
