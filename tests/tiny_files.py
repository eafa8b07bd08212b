"""Model files with random weights, from the recipes of tests/support."""

import subprocess
from pathlib import Path


def write_tiny_model(build_dir: Path, recipe: str, path: Path) -> Path:
    """A GGUF file if the path ends in .gguf, and otherwise a Hugging Face folder."""
    subprocess.run([build_dir / "tests" / "write_tiny_model", recipe, path], check=True)
    return path
