"""Every figure of docs/limits.md holds. These run apart from the quick suite, since a sanitizer needs more memory than
the caps allow."""

import re
from pathlib import Path

import pytest

from limit_cases import CASES, Kept, Refused
from trying import Trial

ROOT = Path(__file__).resolve().parents[2]


def cases_of(kind):
    return [
        pytest.param(case, id=f"{section}: {row}: {case.figure}")
        for section, rows in CASES.items()
        for row, cases in rows.items()
        for case in cases
        if isinstance(case, kind)
    ]


def rows_of_page():
    """Each row's section, subject and limit."""
    section = ""
    for line in (ROOT / "docs" / "limits.md").read_text().splitlines():
        if line.startswith("## "):
            section = line[3:]
        elif line.startswith("| ") and not line.startswith("| what |"):
            yield section, *line[2:-2].split(" | ")[:2]


def figures_in(text):
    """But for estimates, and the 8 of UTF-8."""
    return set(re.findall(r"(?<![\w-])(?<!about )\d+(?:,\d+)*", text))


def test_each_figure_of_the_page_has_a_case_and_each_case_a_figure():
    unused = {(section, start) for section, rows in CASES.items() for start in rows}
    for section, subject, limit in rows_of_page():
        starts = [start for start in CASES.get(section, {}) if subject.startswith(start)]
        assert len(starts) == 1, f"{section}: {subject} needs one entry in limit_cases.py"
        unused.remove((section, starts[0]))

        stated = [case.figure for case in CASES[section][starts[0]]]
        assert stated and all(figure in limit for figure in stated), f"{section}: {subject}"
        assert figures_in(" ".join(stated)) == figures_in(limit), f"{section}: {subject}"
    assert not unused


@pytest.mark.parametrize("case", cases_of(Refused))
def test_input_past_a_limit_is_refused_by_name_in_little_time_and_memory(quern, tmp_path, request, case):
    message = case.attempt(Trial(quern, tmp_path, lambda: request.getfixturevalue("hub")))
    words = re.escape(case.words or case.figure)
    assert re.search(rf"(?<![\d,]){words}(?!,?\d)", message.replace(str(tmp_path), "")), message


@pytest.fixture(scope="module")
def other_tests():
    paths = [*ROOT.glob("tests/*/test_*.py"), *ROOT.glob("tests/*/test_*.c")]
    return "".join(path.read_text() for path in paths)


@pytest.mark.parametrize("case", cases_of(Kept))
def test_the_code_has_the_other_figures(other_tests, case):
    assert re.search(rf"{re.escape(case.definition)}(?!\d| [<*])", (ROOT / case.source).read_text())
    assert case.test in other_tests
