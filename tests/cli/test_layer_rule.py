"""scripts/check_layers.py finds each kind of fault, and nothing else."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check_layers.py"
HEADERS = [
    "include/quern.h",
    "src/base/alloc.h",
    "src/graph/ops.h",
    "src/device/device.h",
    "src/device/ref/ref.h",
    "src/device/cpu/cpu.h",
    "src/engine/engine.h",
    "apps/hub/hub.h",
]


def check(root, files):
    for name, text in {**dict.fromkeys(HEADERS, ""), **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return subprocess.run([sys.executable, SCRIPT, root], capture_output=True, text=True, timeout=60)


def test_what_the_rule_allows_passes(tmp_path):
    result = check(
        tmp_path,
        {
            "src/base/alloc.c": '#include "quern.h"\n#include <stdlib.h>\nvoid *f(void) { return malloc(1); }',
            "src/device/cpu/kernels/dot.c": '#include "device/device.h"\n#include "device/ref/ref.h"',
            "src/device/registry.c": '#include "device/cpu/cpu.h"',
            "src/engine/a.c": '#include "engine.h"\n// exit(1)\nint n = snprintf(t, 9, "printf(") + job->exit(0);',
            "apps/cli/main.c": '#include "hub/hub.h"\nint main(void) { exit(0); }',
            "apps/cli/diagnostics/ops.c": '#include "graph/ops.h"',
        },
    )
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("name", "line", "words"),
    [
        ("src/base/a.c", '#include "graph/ops.h"', "includes src/graph/ops.h"),
        ("src/base/a.c", "#  include <graph/ops.h>", "includes src/graph/ops.h"),
        ("src/base/a.c", '#include "../graph/ops.h"', "includes src/graph/ops.h"),
        ("src/device/device.h", '#include "device/cpu/cpu.h"', "includes src/device/cpu/cpu.h"),
        ("src/device/ref/a.c", '#include "device/cpu/cpu.h"', "includes src/device/cpu/cpu.h"),
        ("src/device/registry.c", '#include "engine/engine.h"', "includes src/engine/engine.h"),
        ("src/engine/a.c", '#include "hub/hub.h"', "includes apps/hub/hub.h"),
        ("include/quern.h", '#include "base/alloc.h"', "includes src/base/alloc.h"),
        ("apps/cli/a.c", '#include "base/alloc.h"', "brings in src/base/alloc.h"),
        ("examples/a.c", '#include "../src/base/alloc.h"', "brings in src/base/alloc.h"),
        ("src/graph/a.c", "void *p = calloc (1, 1);", "calls calloc"),
        ("src/base/alloc.c", 'char *p = getenv("X");', "calls getenv"),
        ("src/graph/a.c", 'const char *s = "//"; exit(1);', "calls exit"),
        ("src/graph/a.c", 'fprintf(stderr, "x");', "calls fprintf"),
    ],
)
def test_a_fault_is_reported_with_its_line(tmp_path, name, line, words):
    result = check(tmp_path, {name: f"/* two\nlines */\n{line}\n"})
    assert result.returncode == 1
    assert f"{name}:3: {words}" in result.stdout


def test_internals_do_not_leak_through_a_diagnostic_header(tmp_path):
    files = {"apps/cli/diagnostics/ops.h": '#include "graph/ops.h"', "apps/cli/main.c": '#include "diagnostics/ops.h"'}
    assert "apps/cli/main.c:1: brings in src/graph/ops.h" in check(tmp_path, files).stdout


@pytest.mark.parametrize("name", ["src/extras/a.c", "src/device/abacus/a.c"])
def test_a_new_folder_must_be_given_a_place(tmp_path, name):
    assert f"{name}: its folder is not among the layers" in check(tmp_path, {name: ""}).stdout
