"""Every figure of docs/limits.md holds. These run apart from the quick suite, since a sanitizer needs more memory than
the caps allow."""

import re
from pathlib import Path

import pytest

from limit_cases import CASES, Counted, Kept, Refused, Survived
from trying import Trial

ROOT = Path(__file__).resolve().parents[2]


def cases_of(kind):
    return [
        pytest.param(section, row, case, id=f"{section}: {row}: {case.figure}")
        for section, rows in CASES.items()
        for row, cases in rows.items()
        for case in cases
        if isinstance(case, kind)
    ]


def rows_of_page():
    """Each row's section, subject and limit, and what happens past it if the table says."""
    section = ""
    for line in (ROOT / "docs" / "limits.md").read_text().splitlines():
        if line.startswith("## "):
            section = line[3:]
        elif line.startswith("| ") and not line.startswith("| what |"):
            yield section, *[*line[2:-2].split(" | "), ""][:3]


def figures_in(text):
    """But for estimates, and the 8 of UTF-8."""
    return set(re.findall(r"(?<![\w-])(?<!about )\d+(?:,\d+)*", text))


def test_each_figure_of_the_page_has_a_case_and_each_case_a_figure():
    unused = {(section, start) for section, rows in CASES.items() for start in rows}
    for section, subject, limit, _ in rows_of_page():
        starts = [start for start in CASES.get(section, {}) if subject.startswith(start)]
        assert len(starts) == 1, f"{section}: {subject} needs one entry in limit_cases.py"
        unused.remove((section, starts[0]))

        stated = [case.figure for case in CASES[section][starts[0]]]
        assert stated and all(figure in limit for figure in stated), f"{section}: {subject}"
        assert figures_in(" ".join(stated)) == figures_in(limit), f"{section}: {subject}"
    assert not unused


@pytest.fixture
def trial(quern, tmp_path, request):
    return Trial(quern, tmp_path, lambda: request.getfixturevalue("hub"))


def each_case(kind):
    return pytest.mark.parametrize(("section", "row", "case"), cases_of(kind))


@each_case(Refused)
def test_input_past_a_limit_is_refused_by_name_in_little_time_and_memory(trial, section, row, case):
    message = case.attempt(trial)
    words = re.escape(case.words or case.figure)
    assert re.search(rf"(?<![\d,]){words}(?!,?\d)", message.replace(str(trial.folder), "")), message

    [outcome] = [past for own, subject, _, past in rows_of_page() if own == section and subject.startswith(row)]
    assert not outcome or message[:3] in re.findall(r"\b\d{3}\b", outcome), message


@each_case(Counted)
def test_input_past_a_limit_is_held_to_it_in_little_time_and_memory(trial, section, row, case):
    expected = case.count or int(re.search(r"\d[\d,]*", case.figure)[0].replace(",", ""))
    assert case.attempt(trial) in (expected if isinstance(expected, range) else [expected])


def is_defined(case):
    return re.search(rf"{re.escape(case.definition)}(?!\d| [<*])", (ROOT / case.source).read_text())


@each_case(Survived)
def test_input_past_a_figure_that_nothing_shows_takes_little_time_and_memory(trial, section, row, case):
    case.attempt(trial)
    assert is_defined(case)


@pytest.fixture(scope="module")
def names_of_tests():
    paths = [*ROOT.glob("tests/*/test_*.py"), *ROOT.glob("tests/*/test_*.c")]
    pattern = re.compile(r"def (test_\w+)|cmocka_unit_test\w*\(\s*(\w+)")
    return " ".join("".join(names) for path in paths for names in pattern.findall(path.read_text()))


@each_case(Kept)
def test_the_code_has_the_other_figures(names_of_tests, section, row, case):
    assert is_defined(case) and case.test in names_of_tests
