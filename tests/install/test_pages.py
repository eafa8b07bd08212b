"""The man page as man shows it, and completion as bash and zsh do it on a terminal."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from driving import Program, Terminal

SHELLS = {
    "bash": (("--norc", "--noprofile"), "source {}/bash-completion/completions/quern"),
    "zsh": (("-f",), "fpath+={}/zsh/site-functions; autoload compinit; compinit -u -D; bindkey -e"),
}


def test_the_man_page_has_every_option_and_draws_no_warning(prefix, tmp_path):
    variables = {"MANPATH": str(prefix / "share" / "man"), "MANWIDTH": "100", "LC_ALL": "C.UTF-8", "PATH": "/usr/bin"}
    shown = subprocess.run(["man", "--warnings=w", "quern"], env=variables, capture_output=True, text=True)
    assert (shown.returncode, shown.stderr) == (0, "")

    sections = dict(re.findall(r"^quern (\w+)(.*?)(?=^\S)", shown.stdout, re.MULTILINE | re.DOTALL))
    table = json.loads(Program(prefix / "bin" / "quern", tmp_path).ok("help", "--json").text)
    assert sections.keys() == table.keys()
    for name, command in table.items():
        text = "".join(sections[name].split())
        for option in command["options"]:
            if "help" in option and option["names"][-1] not in ("--help", "--version"):
                said = ",".join(option["names"]) + option.get("value", "") + option["help"]
                assert "".join(said.split()) in text


@pytest.fixture(scope="module", params=SHELLS)
def complete(request, prefix, scripted, tmp_path_factory):
    """What a line is after a tab."""
    shell = Program(Path(shutil.which(request.param)), tmp_path_factory.mktemp("shell"))
    shell.environment |= {"PATH": f"{prefix}/bin:/usr/bin:/bin", "HOME": str(shell.folder), "TERM": "dumb"}
    (shell.folder / "my model.gguf").touch()
    (shell.folder / "tuned").mkdir()
    (shell.folder / "tune.txt").touch()
    repo = shell.cache / "models--org--tiny"
    shutil.copytree(scripted, repo / "snapshots" / ("0" * 40))
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text("0" * 40)

    flags, start = SHELLS[request.param]
    with Terminal(shell, *flags) as terminal:
        terminal.type(start.format(prefix / "share") + "; PS1='rea''dy> '\n")

        def press_tab(line):
            terminal.expect("ready> ")
            terminal.type(f"{line}\t \x01printf '<%s>' \n")
            words = terminal.expect("<quern>((<[^<>]*>)+)(?=[^<])")[1].decode()
            assert not re.search(rb"_arguments|_quern\w*:|bash: ", terminal.shown), terminal.shown
            return [word.rstrip("/") for word in re.findall("<(.*?)>", words)]

        yield press_tab


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("quern tran", ["transcribe"]),
        ("quern help perp", ["help", "perplexity"]),
        ("quern run --ignore", ["run", "--ignore-eos"]),
        ("quern tokenize --ignore", ["tokenize", "--ignore"]),
        ("quern run --color --ignore", ["run", "--color", "--ignore-eos"]),
        ("quern run my", ["run", "my model.gguf"]),
        ("quern run -p my", ["run", "-p", "my"]),
        ("quern run -f my", ["run", "-f", "my model.gguf"]),
        ("quern plan --tuning-dir tu", ["plan", "--tuning-dir", "tuned"]),
        ("quern transcribe --format s", ["transcribe", "--format", "srt"]),
        ("quern transcribe --format=v", ["transcribe", "--format=vtt"]),
        ("quern bench -o c", ["bench", "-o", "csv"]),
        ("quern serve or", ["serve", "org/tiny"]),
        ("quern rm ", ["rm", "org/tiny"]),
        ("quern list my", ["list", "my"]),
    ],
)
def test_a_tab_completes(complete, line, words):
    assert complete(line) == words


def test_every_commands_options_are_understood_by_the_shell(complete, prefix, tmp_path):
    for name in json.loads(Program(prefix / "bin" / "quern", tmp_path).ok("help", "--json").text):
        assert complete(f"quern {name} --vers") == [name, "--version"]
