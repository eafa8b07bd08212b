"""bench/serve.py, on a tiny model and with Quern in the peer's place. Its verdicts mean nothing here."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[2] / "bench" / "serve.py"


def test_the_benchmark_judges_each_target(quern, tiny_model, tmp_path):
    peer = tmp_path / "peer"
    peer.write_text(f'#!/bin/sh\nexec {shlex.quote(str(quern))} serve "$@"\n')
    peer.chmod(0o755)
    text = tmp_path / "text"
    text.write_text(" ".join(map(str, range(1000))))

    options = ["--text", text, "--llama-server", peer, "--quern", quern, "--rounds", "1", "--threads", "1"]
    command = [sys.executable, BENCH, tiny_model("aligned"), *options, "--shrink", "16"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    verdicts = re.findall(r": (met|MISSED)$", done.stdout, re.MULTILINE)
    assert len(verdicts) == 4, done.stderr
    assert done.returncode == ("MISSED" in verdicts)
    assert int(re.search(r"a repeated prefix of (\d+) tokens", done.stdout)[1]) >= 100
