"""Tables in Markdown, and putting them between the marks of a page."""

import statistics
from pathlib import Path

from processes import BenchError

END_MARK = "<!-- to here -->"
MISSING = "not measured"
MIB = 2**20

Cells = list[str]


def table(heading: Cells, rows: list[Cells]) -> str:
    """A short row is one that was not measured."""
    full = [row if len(row) == len(heading) else [*row, *[""] * (len(heading) - len(row) - 1), MISSING] for row in rows]
    return "".join(f"| {' | '.join(row)} |\n" for row in [heading, ["---"] * len(heading), *full])


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def median(values: list[float], form: str = ".1f") -> str:
    return format(statistics.median(values), form)


def split_page(page: Path, start_mark: str) -> tuple[str, str]:
    """What stands before the tables, and what after."""
    before, _, rest = page.read_text().partition(start_mark)
    _, found, after = rest.partition(END_MARK)
    if not found:
        raise BenchError(f"{page} lacks the line {start_mark} with {END_MARK} after it")
    return before + start_mark, END_MARK + after


def rewrite(page: Path, start_mark: str, tables: str) -> None:
    before, after = split_page(page, start_mark)
    page.write_text(f"{before}\n\n{tables}\n{after}")
