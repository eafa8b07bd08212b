"""scripts/run, in a project whose program reports how it was called, with stand-ins for apt-get and sudo."""

import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = "bash cat cmake chmod cp dirname env getconf make mkdir realpath rm sed sh touch uname"

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(stand_in NONE)
add_custom_target(quern COMMAND cat COMMAND cp ${PROJECT_SOURCE_DIR}/program ${PROJECT_BINARY_DIR}/quern)
"""
PROGRAM = """
if [ "$2" = --help ]; then [ "$1" = list ]; exit; fi
printf '%s|' "$PWD" "$@"
[ -t 0 ] || cat
exit 7
"""


def write_program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


class Machine:
    def __init__(self, folder):
        self.checkout = folder / "a checkout"
        self.bin = folder / "bin"
        self.log = folder / "log"
        self.folder = folder

        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        shutil.copy(ROOT / "CMakePresets.json", self.checkout)
        (self.checkout / "CMakeLists.txt").write_text(PROJECT)
        write_program(self.checkout / "program", PROGRAM)

        self.bin.mkdir()
        for tool in TOOLS.split():
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.log.touch()
        self.provide("cc", "cat")
        self.provide("id", "echo 0")
        self.provide("pkg-config", "true")
        self.provide("apt-get", f'cat; echo noise; echo "apt-get $*" >> "{self.log}"')
        self.provide("sudo", f'echo sudo >> "{self.log}"; exec "$@"')

    def provide(self, name, body):
        write_program(self.bin / name, body)

    def lose_libedit(self):
        self.provide("pkg-config", '[ "$2" != libedit ]')

    def run(self, *arguments, **streams):
        return subprocess.run(
            [self.checkout / "scripts" / "run", *arguments],
            env={"PATH": str(self.bin)},
            cwd=self.folder,
            text=True,
            timeout=120,
            stdout=subprocess.PIPE,
            **(streams or {"input": "piped", "stderr": subprocess.PIPE}),
        )


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "called"),
    [([], "run"), (["-p", "two words"], "run|-p|two words"), (["tiny"], "run|tiny"), (["list", "-v"], "list|-v")],
)
def test_the_program_gets_the_folder_the_arguments_and_both_streams(machine, arguments, called):
    result = machine.run(*arguments)
    assert (result.returncode, result.stdout) == (7, f"{machine.folder}|{called}|piped"), result.stderr
    assert machine.log.read_text() == ""


def test_a_second_run_is_silent_even_after_the_checkout_has_moved(machine):
    machine.run()
    machine.checkout = machine.checkout.rename(machine.folder / "moved")
    result = machine.run()
    assert (result.returncode, result.stderr) == (7, "")


def test_a_failed_build_is_shown_and_the_old_program_is_not_run(machine):
    machine.run()
    (machine.checkout / "program").unlink()
    result = machine.run()
    assert (result.returncode, result.stdout) == (1, "")
    assert "cp:" in result.stderr and "The build failed" in result.stderr


@pytest.mark.parametrize(("user_id", "uses_sudo"), [(0, False), (1000, True)])
def test_what_is_missing_is_named_and_installed(machine, user_id, uses_sudo):
    machine.lose_libedit()
    machine.provide("id", f"echo {user_id}")
    result = machine.run()
    assert result.stdout == f"{machine.folder}|run|piped"
    assert "apt-get: libedit-dev\n" in result.stderr

    calls = machine.log.read_text().splitlines()
    assert calls[-1].startswith("apt-get install") and calls[-1].endswith(" libedit-dev")
    assert ("sudo" in calls) == uses_sudo


@pytest.mark.parametrize(("answer", "status"), [(b"\n", 7), (b"n\n", 1)])
def test_a_terminal_is_asked_first(machine, answer, status):
    machine.lose_libedit()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    result = machine.run(stdin=terminal, stderr=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert result.returncode == status
    assert ("install" in machine.log.read_text()) == (status == 7)


def test_other_systems_are_told_what_to_install(machine):
    machine.lose_libedit()
    (machine.bin / "apt-get").unlink()
    result = machine.run()
    assert (result.returncode, result.stdout) == (1, "")
    assert "  libedit\n" in result.stderr and "On Debian they are: libedit-dev\n" in result.stderr


@pytest.mark.parametrize(
    ("program", "advice"),
    [
        ("dnf", "  sudo dnf install kiss-fft-devel soxr-devel\n"),
        ("pacman", "  sudo pacman -S --needed libsoxr\n  KISS FFT"),
        ("uname", "  brew install libsoxr\n  KISS FFT"),
    ],
)
def test_fedora_arch_and_macos_are_told_their_own_command(machine, program, advice):
    machine.provide("pkg-config", '[ "$2" != soxr ] && [ "$2" != kissfft-float ]')
    (machine.bin / "apt-get").unlink()
    (machine.bin / program).unlink(missing_ok=True)
    machine.provide(program, "echo Darwin")
    result = machine.run()
    assert (result.returncode, result.stdout) == (1, "")
    assert advice in result.stderr


def test_other_systems_have_a_name_for_each_need_of_the_two_commands():
    text = (ROOT / "scripts" / "common.sh").read_text() + (ROOT / "scripts" / "test").read_text()
    needs = set(re.findall(r"\b(?:header|library|program|python):[^\s:]+:([\w.+-]+)", text))
    rows = [line.split("|") for line in (ROOT / "scripts" / "packages.txt").read_text().splitlines() if line[0] != "#"]
    assert needs == {row[0] for row in rows if len(row) == 4 and all(row)}


@pytest.mark.parametrize(("status", "is_installed"), [("installed", False), ("not-installed", True)])
def test_a_minimal_debian_gets_the_certificates_that_the_hub_needs(machine, status, is_installed):
    machine.provide("dpkg-query", f"echo {status}")
    assert machine.run().returncode == 7
    assert machine.log.read_text().endswith(" ca-certificates\n") == is_installed
