#!/usr/bin/env python3
"""Checks which folders may include which, and the C functions that the library must not call."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder of src/ includes only itself and those before it.
LAYERS = (
    "base",
    "quant",
    "format",
    "graph",
    "device",
    "device/ref",
    "device/cpu",
    "device/gpu",
    "device/opencl",
    "device/cuda",
    "device/remote",
    "device/hexagon",
    "plan",
    "state",
    "models",
    "text",
    "audio",
    "engine",
)
DEVICE_LIST = Path("src/device/registry.c")  # names every device, so it comes after them
MAY_SEE_INTERNALS = (Path("apps/cli/diagnostics"), Path("apps/json"), Path("apps/worker"))
ALLOCATOR = Path("src/base/alloc.c")

ALLOCATING = ("malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "strdup", "strndup", "asprintf")
FORBIDDEN = {
    **dict.fromkeys(ALLOCATING, "the library allocates through base/alloc.h"),
    **dict.fromkeys(("getenv", "secure_getenv"), "the library never reads the environment"),
    **dict.fromkeys(("exit", "_exit", "_Exit", "quick_exit"), "the library never exits"),
    **dict.fromkeys(
        ("printf", "vprintf", "fprintf", "vfprintf", "puts", "putchar", "perror"), "the library never prints"
    ),
}

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">]+)[">]', re.MULTILINE)
CALL = re.compile(r"(?<![\w.])(?<!->)(\w+)\s*\(")
COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.end()) + 1


def includes(root: Path, file: Path) -> Iterator[tuple[int, Path]]:
    """The line and the path of each of the project's own files that `file` includes."""
    for match in INCLUDE.finditer((root / file).read_text(encoding="utf-8")):
        for folder in (file.parent, "src", "include", "apps", "apps/cli", "tests"):
            candidate = (root / folder / match[1]).resolve()
            if candidate.is_file() and candidate.is_relative_to(root):
                yield line_of(match), candidate.relative_to(root)
                break


def layer_of(file: Path) -> int | None:
    """Its place in LAYERS; -1 for the public header, and None outside any layer."""
    if file.parts[0] == "include":
        return -1
    if file.parts[0] != "src":
        return None
    is_device_folder = file.parts[1] == "device" and len(file.parts) > 3
    name = "/".join(file.parts[1 : 3 if is_device_folder else 2])
    return LAYERS.index(name) if name in LAYERS else None


def check_library_includes(root: Path, file: Path) -> Iterator[str]:
    own = LAYERS.index("plan") - 1 if file == DEVICE_LIST else layer_of(file)
    if own is None:
        yield f"{file}: its folder is not among the layers in {Path(__file__).name}"
        return
    for line, included in includes(root, file):
        other = layer_of(included)
        if other is None or other > own:
            yield f"{file}:{line}: includes {included}, which is not in its own layer or an earlier one"


def check_library_calls(root: Path, file: Path) -> Iterator[str]:
    text = (root / file).read_text(encoding="utf-8")
    code = COMMENT_OR_LITERAL.sub(lambda match: " " + "\n" * match[0].count("\n"), text)
    for match in CALL.finditer(code):
        if match[1] in FORBIDDEN and not (file == ALLOCATOR and match[1] in ALLOCATING):
            yield f"{file}:{line_of(match)}: calls {match[1]}, but {FORBIDDEN[match[1]]}"


def internal_header(root: Path, file: Path, seen: set[Path]) -> Path | None:
    """A file of src/ that including `file` brings in."""
    if file.parts[0] == "src":
        return file
    seen.add(file)
    for _, included in includes(root, file):
        if included not in seen and (found := internal_header(root, included, seen)):
            return found
    return None


def check_client(root: Path, file: Path) -> Iterator[str]:
    if any(file.is_relative_to(folder) for folder in MAY_SEE_INTERNALS):
        return
    for line, included in includes(root, file):
        if found := internal_header(root, included, set()):
            yield f"{file}:{line}: brings in {found}, but a client of the library sees only quern.h"


def sources(root: Path, *folders: str) -> list[Path]:
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    return sorted(path.relative_to(root) for path in paths if path.suffix in (".c", ".h", ".cu"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent, help="the checkout")
    root = parser.parse_args().root.resolve()

    library = sources(root, "include", "src")
    clients = sources(root, "apps", "examples")
    faults = [] if library else [f"{root} has no library to check"]
    for file in library:
        faults += [*check_library_includes(root, file), *check_library_calls(root, file)]
    for file in clients:
        faults += check_client(root, file)

    print("\n".join(faults) or f"The layer rule holds in {len(library) + len(clients)} files.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
