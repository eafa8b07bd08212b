"""The program works from an installation and from the files of the .deb, and finds its modules there."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from driving import Program
from scripted import ANSWER
from serving import Server, user
from test_remote import MPIRUN
from test_transcribe import LOW

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def package(tmp_path_factory) -> Path:
    command = [ROOT / "scripts" / "make-deb", tmp_path_factory.mktemp("package")]
    return Path(
        subprocess.check_output(command, text=True, env=os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}).strip()
    )


@pytest.fixture(scope="module")
def unpacked(package) -> Path:
    subprocess.run(["dpkg-deb", "--extract", package, package.parent / "root"], check=True)
    return package.parent / "root" / "usr"


@pytest.fixture(params=["prefix", "unpacked"])
def cli(request, tmp_path) -> Program:
    return Program(request.getfixturevalue(request.param) / "bin" / "quern", tmp_path)


def test_it_chats_transcribes_and_serves(cli, scripted, speech):
    assert cli.ok("run", scripted, "-p", "Hello", "-t", 1).text.strip() == ANSWER
    assert cli.ok("transcribe", speech, "-nf", "-t", 1, input=LOW).text.strip()
    with Server(cli.path, scripted) as server:
        reply = server.post("/v1/chat/completions", {"messages": user("Hello")}).json
        assert reply["choices"][0]["message"]["content"] == ANSWER
        assert b"<title>" in server.get("/").body


def test_it_finds_the_module_for_mpi(cli, scripted):
    mpirun = Program(Path(shutil.which("mpirun")), cli.folder)
    reply = mpirun.ok(*MPIRUN, "-n", 1, cli.path, "run", scripted, "-p", "Hello", "-t", 1, "-dev", "mpi", "--strict")
    assert reply.text.strip() == ANSWER


def test_it_shows_fastrpc_where_the_dsps_code_is_unless_the_user_does(cli, build_dir, scripted):
    def folder():
        said = cli.ok("plan", scripted, "-dev", "hexagon").err
        return Path(re.search("looks for the DSP's code in (.*)", said)[1])

    cli.environment["LD_LIBRARY_PATH"] = str(build_dir / "tests" / "hexagon")
    assert folder().resolve() == next(cli.path.parents[1].rglob("libquern_skel.so")).parent
    cli.environment["ADSP_LIBRARY_PATH"] = "/mine"
    assert folder() == Path("/mine")


def test_the_package_depends_on_what_is_linked_and_on_nothing_optional(package, unpacked):
    def field(name):
        text = subprocess.check_output(["dpkg-deb", "--field", package, name], text=True)
        return {item.split()[0] for item in text.split(",")}

    linked = subprocess.check_output(["readelf", "--dynamic", unpacked / "bin" / "quern"], text=True)
    files = subprocess.check_output(["dpkg", "--listfiles", *field("Depends")], text=True)
    needed = re.findall(r"NEEDED.*\[(.*)\]", linked)
    assert needed and [name for name in needed if f"/{name}\n" not in files] == []
    assert "ca-certificates" in field("Depends")
    assert not re.search("mpi|opencl|ffmpeg|cuda|-dev", " ".join(field("Depends")))
    assert field("Recommends") | field("Suggests") == {"ffmpeg", "ocl-icd-libopencl1", "openmpi-bin"}


def test_the_package_has_its_pages_where_debian_looks(unpacked):
    pages = {str(path.relative_to(unpacked / "share")) for path in (unpacked / "share").rglob("*") if path.is_file()}
    assert pages == {
        "bash-completion/completions/quern",
        "doc/quern/copyright",
        "man/man1/quern.1.gz",
        "zsh/vendor-completions/_quern",
    }
