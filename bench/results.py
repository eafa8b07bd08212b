"""The file of finished measurements. Several runs may add to it at once."""

import fcntl
import json
from pathlib import Path
from typing import Any

from processes import BenchError

VERSION = 1

Entries = dict[str, Any]  # by the name of the job


class Results:
    def __init__(self, path: Path, setup: dict[str, Any]) -> None:
        """`setup` is what every entry of one file must share."""
        self.path = path
        self.heading = {"version": VERSION, "setup": setup}
        path.parent.mkdir(parents=True, exist_ok=True)
        self.read()

    def read(self) -> Entries:
        if not self.path.exists():
            return {}
        try:
            stored = json.loads(self.path.read_text())
            heading = {key: stored[key] for key in self.heading}
            entries: Entries = stored["entries"]
        except (ValueError, KeyError, TypeError) as error:
            raise BenchError(f"{self.path} is not a file of results: name another with --results") from error
        if heading != self.heading:
            raise BenchError(f"{self.path} has {heading}, and this run has {self.heading}: name another with --results")
        return entries

    def save(self, name: str, entry: Any) -> None:
        with Path(f"{self.path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            partial = Path(f"{self.path}.partial")
            partial.write_text(json.dumps(self.heading | {"entries": self.read() | {name: entry}}, indent=1) + "\n")
            partial.replace(self.path)
