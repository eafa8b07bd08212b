"""A folder in which bench/compare.py runs on stand-ins for the programs."""

import json
import subprocess
import sys
from pathlib import Path

import dense_page
import page

ROOT = Path(__file__).resolve().parents[2]
MAIN = "SmolLM2-1.7B-Q4_0"


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.page = folder / "speed.md"
        self.page.write_text(f"before\n{dense_page.START_MARK}\nold tables\n{page.END_MARK}\nafter\n")
        (folder / f"{MAIN}.gguf").touch()

        source = f"#!{sys.executable} -IS\n{(Path(__file__).parent / 'stand_in.py').read_text()}"
        for name in ("quern", "llama", "ik"):
            (folder / name).mkdir()
            for program in ("quern", "llama-bench", "llama-batched-bench", "llama-cli"):
                (folder / name / program).write_text(source)
                (folder / name / program).chmod(0o755)
        self.set("quern", pp=180, tg=24)
        self.set("llama", pp=60, tg=20)
        self.set("ik", pp=100, tg=19)

    def set(self, name, **settings):
        (self.folder / name / "settings.json").write_text(json.dumps(settings))

    def run(self, *words):
        paths = ["--models", ".", "--results", "results.json", "--write", self.page, "--quern", "quern/quern"]
        peers = ["--llama-cpp", "llama", "--ik-llama-cpp", "ik", "--threads", "2", "--rounds", "3"]
        command = [sys.executable, ROOT / "bench/compare.py", *paths, *peers, *words]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=120)

    def ok(self, *words):
        finished = self.run(*words)
        assert finished.returncode == 0, finished.stderr
        return self.page.read_text()

    def events(self):
        lines = [line.split() for line in (self.folder / "log").read_text().splitlines()]
        return [f"{words[0]} {words[2]}" for words in lines if words[1] == MAIN]
