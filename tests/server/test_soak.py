"""A moment of scripts/soak-server."""

import os
import subprocess
import sys
from pathlib import Path

import soak


def test_a_short_soak_does_everything_and_finds_nothing(quern):
    command = [sys.executable, soak.__file__, quern, "1", "--seed", "0"]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    counts = dict(entry.split() for entry in done.stdout.splitlines()[0].split(", "))
    assert set(counts) == {action.__name__ for action in soak.WEIGHTS}
