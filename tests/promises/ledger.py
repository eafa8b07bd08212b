"""Promises are lines in recorded/NAME.txt, one for each fact. Lines may be added, and none may go or change."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

RECORD = "scripts/check-promises --record"

# Members whose values programs tell things apart by. The first two also say what kind of object they are in.
KINDS = ("type", "object")
WORDS = ("role", "status", "finish_reason", "stop_reason", "reason", "code", "task")


def keep(path: Path, facts: Iterable[str], records: bool = False) -> None:
    current = set(facts)
    recorded = set(path.read_text().splitlines()) if path.exists() else set()
    broken, new = sorted(recorded - current), sorted(current - recorded)
    if broken:
        lines = [f"- {fact}" for fact in broken] + [f"+ {fact}" for fact in new]
        raise AssertionError("\n".join([f"Users rely on these lines of {path.name}, which no longer hold:", *lines]))
    if new and not records:
        raise AssertionError("\n".join([f"These are new. To promise them for good, run `{RECORD}`:", *new]))
    if new:
        path.write_text("".join(f"{fact}\n" for fact in sorted(current)))


def shape(name: str, value: Any, maps: tuple[str, ...] = ()) -> Iterator[str]:
    """The path and the type of everything in a JSON value. The keys of the members in `maps` are data."""
    if isinstance(value, dict):
        name += "".join(f"({value[key]})" for key in KINDS if isinstance(value.get(key), str))
        yield f"{name}: object"
        is_map = name.endswith(maps)
        for key, member in value.items():
            if key in WORDS and isinstance(member, str):
                yield f'{name}.{key}: "{member}"'
            else:
                yield from shape(f"{name}.{'*' if is_map else key}", member, maps)
    elif isinstance(value, list):
        yield f"{name}: array"
        for item in value:
            yield from shape(f"{name}[]", item, maps)
    else:
        yield f"{name}: { {str: 'string', bool: 'boolean', int: 'number', float: 'number'}.get(type(value), 'null') }"


def columns(name: str, text: str) -> Iterator[str]:
    """Those of a CSV file, which readers may take by place."""
    return (f"{name} column {place:02}: {title}" for place, title in enumerate(text.splitlines()[0].split(",")))
