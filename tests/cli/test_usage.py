"""The command line itself: help, spellings and wrong usage."""

import re
from pathlib import Path

import pytest

from driving import GREEDY, Terminal

ROOT = Path(__file__).resolve().parents[2]
COMMANDS = re.findall(r'{"(\w+)", CLI_', (ROOT / "apps" / "cli" / "commands.c").read_text())


def test_the_version_is_the_projects(cli):
    version = re.search(r"project\(quern VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert cli.ok("--version").text == f"quern {version}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(cli, command):
    assert re.search(rf"^  {command} ", cli.ok("--help").text, re.MULTILINE)
    text = cli.ok(command, "--help").text
    assert text.startswith(f"Usage: quern {command} ")
    assert cli.ok("help", command).text == text
    assert max(map(len, text.splitlines())) <= 100


def test_each_command_stands_apart_from_its_summary(cli):
    assert re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", cli.ok("--help").text) == COMMANDS != []


def test_the_options_page_is_current(cli):
    page = (ROOT / "docs" / "options.md").read_text()
    assert cli.ok("help", "--markdown").text == page, "run `build/quern help --markdown > docs/options.md`"


@pytest.mark.parametrize("form", ["--man", "--json", "--completion=bash", "--completion=zsh"])
def test_each_form_of_the_table_has_every_flag_of_the_options_page(cli, form):
    rows = re.findall(r"^\| `(-.*?)`", cli.ok("help", "--markdown").text, re.MULTILINE)
    flags = {word for row in rows for word in re.split("[, ]+", row) if word.startswith("-")}
    text = cli.ok("help", form).text.replace("\\-", "-").replace("\\fB", "")
    assert "--temp" in flags and flags <= set(re.findall(r"(?<![\w-])-[\w-]+", text))


def test_every_setting_of_an_engine_is_in_the_table(cli):
    header = re.sub("//.*", "", (ROOT / "include" / "quern.h").read_text())
    body = re.search(r"struct quern_engine_options \{(.*?)\}", header, re.DOTALL)[1]
    fields = set(re.findall(r"(\w+);", body)) - {"size", "on_log", "on_progress", "user_data"}
    in_table = set(re.findall(r"FIELD\(\w+, engine\.(\w+)\)", (ROOT / "apps" / "cli" / "options.c").read_text()))

    # The program makes these fields out of what their flags give.
    made = {
        "chat_template": "--chat-template-file",
        "profile": "--profile",
        "draft_model": "--model-draft",
        "override_tensor": "--override-tensor",
        "device_memory": "--device-memory",
        "offload_min_batch": "--offload-min-batch",
    }
    assert fields - in_table == set(made)
    page = cli.ok("help", "--markdown").text
    assert [flag for flag in made.values() if f"{flag} " not in page] == []


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ([], "quern run"),
        (["rnu"], "'run'"),
        (["chat"], "'run'"),
        (["tokenise"], "'tokenize'"),
        (["help", "bnech"], "'bench'"),
        (["model.gguf"], "quern run model.gguf"),
        (["-p", "Hello"], "quern run -p"),
        (["--verison"], "'--version'"),
        (["run", "--tempp", "0"], "'--temp'"),
        (["run", "--ctx", "64"], "'--ctx-size'"),
        (["run", "-seed", "1"], "'--seed'"),
        (["run", "--" + "x" * 5000], "unknown option"),
        (["run", "--no-bos"], "`tokenize`"),
        (["run", "--chat-template", "chatml"], "no built-in templates"),
        (["run", "--reasoning-budget", "0"], "enable_thinking"),
        (["run", "-tb", "4"], "-t sets"),
        (["run", "--mlock"], "Leave it out"),
        (["run", "-i"], "-cnv"),
        (["transcribe", "-osrt", "a.wav"], "-o NAME.txt, .srt"),
        (["transcribe", "-ng", "a.wav"], "-dev cpu"),
        (["run", "--no-op-offload"], "--offload-min-batch never"),
        (["run", "--list-devices"], "`quern devices`"),
        (["run", "-hff", "a.gguf"], "-hf ORG/REPO"),
        (["pull", "a/b", "-hff", "README.md"], "GGUF file"),
        (["run", "-p"], "-p needs a value"),
        (["run", "--raw=1"], "takes no value"),
        (["run", "model.gguf", "Hello"], "after -p"),
        (["run", "-m", "a.gguf", "-hf", "b/c"], "unexpected argument 'b/c'"),
        (["run", "--raw", "-sys", "Be brief", "-p", "Hi"], "--raw skips"),
        (["run", "-p", ""], "empty"),
        (["run", "-p", "Hi", "--stop", ""], "empty"),
        (["run"], "no prompt"),
        (["list", "extra"], "unexpected argument"),
        (["inspect"], "needs a MODEL"),
        (["template"], "--chat-template-file"),
        (["tokenize", "m", "-p", "a", "-f", "b"], "not both"),
        (["logits", "m", "-o", "x.npy"], "--tokens"),
        (["logits", "m", "--tokens", "1"], "-o"),
        (["bench", "m", "-o", "xml"], "md|csv|json"),
        (["bench", "m", "-p", "0", "-n", "0"], "nothing to measure"),
        (["bench", "m", "-p", "1-1000"], "at most 256"),
    ],
)
def test_wrong_usage_says_what_would_be_right(cli, arguments, advice):
    assert advice in cli.fails(2, *arguments)


@pytest.mark.parametrize(
    ("command", "flag", "values"),
    [
        ("run", "-n", ["", "ten", "10x", " 10", "1.5", "1e3", "0x10", "-3", "4294967296", "9" * 30]),
        ("run", "-c", ["-1", "4k"]),
        ("run", "-t", ["100000"]),
        ("run", "-ub", ["0"]),
        ("run", "-s", ["9223372036854775808"]),
        ("run", "-ngl", ["many"]),
        ("run", "--temp", ["", "nan", "inf", "0,7", "1e999", "0x1p0", ".", "0.7 "]),
        ("run", "--top-p", ["1.5", "-0.1"]),
        ("bench", "-p", ["", "1,", ",1", "1,,2", "-1", "8-1", "1-8+0", "0-8*2", "1-8*1", "1-", "1;2"]),
        ("bench", "-pg", ["1", "1,2,3"]),
        ("bench", "-r", ["0", "1,2"]),
    ],
)
def test_numbers_are_read_strictly(cli, command, flag, values):
    for value in values:
        message = cli.fails(2, command, "model.gguf", flag, value)
        assert f"{flag} takes" in message and f"not '{value}'" in message


@pytest.mark.parametrize(
    ("flag", "value", "choice"),
    [("--isa", "sse9", "generic"), ("-dev", "tpu", "cpu"), ("--disable", "x", "fusion"), ("--quant", "Q9", "Q8_0")],
)
def test_an_unknown_name_lists_the_known_ones(cli, tiny_gguf, flag, value, choice):
    assert choice in cli.fails(2, "run", tiny_gguf, "-p", "Hi", flag, value)


def test_a_missing_feature_is_refused(cli, tiny_gguf):
    assert "--lora is not available" in cli.fails(2, "run", tiny_gguf, "-p", "Hi", "--lora", "x")


def test_long_forms_mean_the_same_as_short_ones(cli, tiny_gguf):
    short = cli.ok("run", tiny_gguf, "-p", "a=b", "-sys", "-x", "-n", 20, "-s", 7, "--top-k", 3, "-c", 99, "-t", 1)
    long = cli.ok(
        *("run", f"--model={tiny_gguf}", "--prompt=a=b", "--system-prompt", "-x", "--n-predict=20", "--seed", 7),
        *("--top_k", 3, "--ctx-size=99", "--threads", 1),
    )
    assert short.out == long.out
    assert "context of 99 tokens" in long.err


def test_pasted_flags_change_nothing(cli, tiny_gguf):
    common = ("-p", "Hi", "-n", 8, *GREEDY)
    pasted = "--jinja -fa on --no-mmap -fmoe -rtr -ngl 0 -ctk f16 -ctv f16 -t -1 -c 0 -dev none -fa"
    pasted += " --no-context-shift --no-perf --simple-io --log-disable -st --color"
    outcome = cli.ok("run", *pasted.split(), tiny_gguf, *common)
    assert outcome.out == cli.ok("run", tiny_gguf, *common).out
    assert "quern:" not in outcome.err


def test_gpu_flags_get_a_note_or_with_strict_a_refusal(cli, tiny_gguf):
    arguments = ("run", tiny_gguf, "-p", "Hi", "-n", 1, "-dev", "cpu", "-ngl", 99, "--cpu-moe")
    assert "ignoring -ngl, --cpu-moe: no GPU is in use" in cli.ok(*arguments).err
    assert "no GPU" in cli.fails(1, *arguments, "--strict")


def test_an_argument_cannot_drive_the_terminal_through_a_message(cli):
    message = cli.fails(2, b"\x1b]0;title\x07\xc2\x9b\xff")
    assert r"\u001b]0;title\u0007\u009b\xff" in message


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_colour_is_for_terminals_that_want_it(cli, variables, coloured):
    cli.environment |= variables
    with Terminal(cli, "rnu") as terminal:
        assert terminal.finish() == 2
        assert (b"\x1b[" in terminal.shown) == coloured


@pytest.mark.parametrize(("flags", "coloured"), [(["--color", "off"], False), (["-co=on"], True), (["--color"], True)])
def test_a_flag_turns_colour_off(cli, flags, coloured):
    with Terminal(cli, "run", *flags, "absent.gguf") as terminal:
        assert terminal.finish() == 1
        assert (b"\x1b[" in terminal.shown) == coloured
