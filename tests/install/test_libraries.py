"""C and C++ programs outside the checkout build with nothing but the installed files, and answer."""

import os
import re
import shutil
import subprocess
from array import array
from pathlib import Path

import pytest

from scripted import ANSWER

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")


def run(*command, input=b"", **variables):
    done = subprocess.run(list(map(str, command)), input=input, capture_output=True, env=os.environ | variables)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


def assert_answers(program, model, is_shared, **variables):
    assert ("[libquern.so.0]" in run("readelf", "--dynamic", program)) == is_shared
    assert run(program, model, "Hello", **variables).strip() == ANSWER


@pytest.fixture
def build(libraries, tmp_path):
    def with_pkg_config(compiler, source, package):
        flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=libraries / "pkgconfig").split()
        run(*compiler.split(), *WARNINGS, shutil.copy(source, tmp_path), "-o", tmp_path / "program", *flags)
        return tmp_path / "program"

    return with_pkg_config


@pytest.mark.parametrize(("file", "table"), [("libquern.so", "--dynamic"), ("libquern.a", "--extern-only")])
def test_a_library_exports_the_headers_functions_and_nothing_else(prefix, libraries, file, table):
    declared = re.findall(r"^QUERN_API .*?(quern_\w+)\(", (prefix / "include" / "quern.h").read_text(), re.MULTILINE)
    exported = re.findall(r"^\w+ \w (.+)", run("nm", table, "--defined-only", libraries / file), re.MULTILINE)
    assert "quern_generate" in exported and sorted(exported) == sorted(declared)


def test_the_shared_library_needs_no_other_programs_code_and_no_executable_stack(libraries):
    text = run("readelf", "--wide", "--dynamic", "--segments", libraries / "libquern.so")
    assert not re.search("curl|crypto|microhttpd|sndfile|libedit|libmpi|OpenCL|cuda|R(UN)?PATH|TEXTREL", text)
    assert re.search("GNU_STACK.* RW ", text)


@pytest.mark.parametrize("package", ["quern", "quern-static"])
@pytest.mark.parametrize(
    ("compiler", "source"),
    [("cc -std=c99", EXAMPLES / "stream.c"), ("c++ -std=c++11", HERE / "consumer" / "answer.cpp")],
    ids=["c", "c++"],
)
def test_a_program_builds_with_pkg_config(build, libraries, scripted, compiler, source, package):
    assert_answers(build(compiler, source, package), scripted, package == "quern", LD_LIBRARY_PATH=libraries)


def test_the_example_for_speech_transcribes(build, speech):
    tone = array("f", [0.01] * 4 + [0.05] * 4) * 2000
    assert run(build("cc", EXAMPLES / "transcribe.c", "quern-static"), speech, input=tone.tobytes()).strip()


def test_programs_build_with_find_package(prefix, scripted, tmp_path):
    source = shutil.copytree(HERE / "consumer", tmp_path / "source")
    example = shutil.copy(EXAMPLES / "generate.c", source)
    run("cmake", "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DEXAMPLE={example}")
    run("cmake", "--build", tmp_path)
    for name in "c_quern", "c_static", "cxx_quern", "cxx_static":
        assert_answers(tmp_path / name, scripted, name.endswith("quern"))


def test_only_the_static_library_needs_the_files_of_its_dependencies(prefix, libraries, tmp_path):
    only_quern = {"PKG_CONFIG_LIBDIR": libraries / "pkgconfig", "PKG_CONFIG_PATH": ""}
    assert "-lquern" in run("pkg-config", "--cflags", "--libs", "quern", **only_quern)

    lines = ["cmake_minimum_required(VERSION 3.21)", "project(consumer C)", "find_package(quern REQUIRED ${WANTED})"]
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    configure = "cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}"
    run(*configure, **only_quern)
    with pytest.raises(AssertionError, match=r"must\s+find\s+json-c"):
        run(*configure, "-DWANTED=static", **only_quern)
