"""What `quern pull`, `list` and `rm` show. The test_hub files cover what they do."""

from pathlib import Path

from driving import Terminal
from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO


def test_a_download_has_a_bar_only_on_a_terminal(cli, hub, user):
    def hold(reply):
        reply.cut_at, reply.hold = 50_000, True

    cli.environment = user.environment | {"TERM": "xterm"}
    hub.faults[GGUF] = [hold]
    with Terminal(cli, "pull", GGUF_REPO) as terminal:
        terminal.expect(rf"Downloading {GGUF}.*\[#*-+\] +\d+% ")
        hub.release.set()
        assert terminal.finish() == 0

    cli.ok("rm", GGUF_REPO)
    outcome = cli.ok("pull", GGUF_REPO)
    assert f"Downloading {GGUF}" in outcome.err and "\r" not in outcome.err
    assert Path(outcome.text.removesuffix("\n")).read_bytes() == hub.repos[GGUF_REPO][GGUF]


def test_several_models_are_pulled_listed_and_removed(cli, user):
    cli.environment = user.environment
    assert len(cli.ok("pull", FOLDER_REPO, "-hf", GGUF_REPO).text.splitlines()) == 2
    names = [line.split()[0] for line in cli.ok("list").text.splitlines()]
    assert names == ["MODEL", FOLDER_REPO, f"{GGUF_REPO}:Q4_K_M"]

    assert cli.ok("rm", *names[1:]).err.count("freed") == 2
    outcome = cli.ok("list")
    assert outcome.out == b"" and "holds no models" in outcome.err


def test_a_quant_in_the_name_is_applied_while_loading(cli, user):
    cli.environment = user.environment
    logits = ("logits", "--tokens", "1,2", "-o", "-")
    named = cli.ok(*logits, f"{FOLDER_REPO}:Q8_0").out
    assert named == cli.ok(*logits, FOLDER_REPO, "--quant", "Q8_0").out != cli.ok(*logits, FOLDER_REPO).out
    assert "give only one" in cli.fails(2, *logits, f"{FOLDER_REPO}:Q8_0", "--quant", "Q4_0")
