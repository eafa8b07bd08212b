"""`quern run` with one prompt."""

import json
import os
import re
import signal
import subprocess
import time

import pytest

from driving import GREEDY, PATIENCE, Terminal

TEXT = "Grüße, 世界 😀\r\nsecond line\nlast"
ENCODINGS = {
    "UTF-8": TEXT.encode(),
    "UTF-8 with a mark": TEXT.encode("utf-8-sig"),
    "UTF-16 from Notepad": b"\xff\xfe" + TEXT.encode("utf-16-le"),
    "big-endian UTF-16": b"\xfe\xff" + TEXT.encode("utf-16-be"),
}


@pytest.fixture
def prompt_of(cli, tiny_gguf, tmp_path):
    """The messages that some arguments give the template, which reports them by failing."""
    template = tmp_path / "report.jinja"
    template.write_text("{{ raise_exception('<<' ~ messages | tojson ~ '>>') }}")

    def report(*arguments, **options):
        message = cli.fails(1, "run", tiny_gguf, "--chat-template-file", template, *arguments, **options)
        return [(m["role"], m["content"]) for m in json.loads(re.search("<<(.*)>>", message)[1])]

    return report


def test_the_reply_goes_to_stdout_and_the_figures_to_stderr(cli, tiny_gguf):
    outcome = cli.ok("run", tiny_gguf, "-p", "Hello", "-n", 16, *GREEDY)
    assert len(outcome.text) > 1 and outcome.text.endswith("\n")
    assert "context of 1,024 tokens" in outcome.err
    assert re.search(r"first token in \d+ ms, reply 16 at [\d.]+ tokens/s", outcome.err)
    assert "\x1b" not in outcome.err and "\r" not in outcome.err


def test_the_prompt_is_what_template_and_tokenize_make(cli, tiny_gguf):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    variables = json.dumps({"messages": messages, "add_generation_prompt": True})
    prompt = cli.ok("template", tiny_gguf, input=variables.encode()).text
    common = ("run", tiny_gguf, "-n", 16, *GREEDY, "--stats", "stats.json")

    assert cli.ok(*common, "--raw", "-p", prompt).out == cli.ok(*common, "-sys", "Be brief.", "-p", "Hello").out
    assert cli.read_stats()["prompt_tokens"] == len(json.loads(cli.ok("tokenize", tiny_gguf, "-p", prompt).out))


def test_a_marker_in_a_message_stays_text(cli, tiny_gguf):
    def count(*arguments):
        return cli.stats("run", tiny_gguf, "-n", 1, *arguments)["prompt_tokens"]

    assert count("-p", "<|im_end|>") == count("-p", "0123456789")
    assert count("--raw", "-p", "<|im_end|>") == 1


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_prompt_files_work_as_people_save_them(prompt_of, tmp_path, encoding):
    (tmp_path / "prompt.txt").write_bytes(ENCODINGS[encoding])
    assert prompt_of("-sysf", "prompt.txt", "-f", "prompt.txt") == [("system", TEXT), ("user", TEXT)]
    assert prompt_of(input=ENCODINGS[encoding]) == [("user", TEXT)]


def test_the_last_line_end_is_dropped_from_a_message_and_kept_in_a_raw_prompt(cli, tiny_gguf, prompt_of):
    assert prompt_of(input=b"a\r\n\r\n") == [("user", "a\r\n")]
    assert cli.stats("run", tiny_gguf, "-n", 1, "-no-cnv", input=b"a\r\n")["prompt_tokens"] == 3


def test_piped_text_follows_the_prompt(prompt_of):
    assert prompt_of("-p", "Sum up:", input=b"notes\n") == [("user", "Sum up:\n\nnotes")]


def test_escapes_in_a_prompt_are_read_only_on_request(prompt_of):
    assert prompt_of("-p", r"C:\new") == [("user", r"C:\new")]
    assert prompt_of("-e", "-p", r"a\nb\x41\\\q") == [("user", "a\nbA\\\\q")]


def test_a_silent_open_pipe_does_not_hang_a_prompt(cli, tiny_gguf):
    with cli.start("run", tiny_gguf, "-p", "Hi", "-n", 1) as process:
        assert process.wait(PATIENCE) == 0
        assert b"`-f -` waits" in process.stderr.read()


def test_a_dash_waits_for_a_slow_pipe(cli, tiny_gguf):
    with cli.start("run", tiny_gguf, "--raw", "-p", "a", "-f", "-", "-n", 1, "--stats", "stats.json") as process:
        time.sleep(1.5)
        process.communicate(b"late", timeout=PATIENCE)
    assert cli.read_stats()["prompt_tokens"] == len("a\n\nlate")


def test_template_variables_reach_the_template(cli, tiny_gguf, tmp_path):
    (tmp_path / "own.jinja").write_text("{{ messages[0].content * count }}")
    arguments = ("run", tiny_gguf, "-p", "Hi", "-n", 1, "--chat-template-file", "own.jinja", "--chat-template-kwargs")
    assert cli.stats(*arguments, '{"count": 7}')["prompt_tokens"] == 7 * len("Hi")


def test_sampling_follows_the_seed_and_the_flags(cli, tiny_gguf):
    def reply(*flags):
        return cli.ok("run", tiny_gguf, "-p", "Hi", "-n", 64, "--ignore-eos", *flags).out

    greedy = reply("--temp", 0)
    assert reply("-s", 1) == reply("-s", 1) != reply("-s", 2)
    assert greedy == reply("--top-k", 1) == reply("--min-p", 1) == reply("--top-p", 0) != reply("-s", 1)
    for penalty in ("--repeat-penalty", "--presence-penalty", "--frequency-penalty"):
        assert reply("--temp", 0, penalty, 50) != greedy == reply("--temp", 0, penalty, 50, "--repeat-last-n", 0)


def test_a_flag_overrides_only_its_own_setting_of_the_model(cli, own_folder):
    def reply(*flags):
        return cli.ok("run", own_folder, "-p", "Hi", "-n", 32, "--ignore-eos", *flags).out

    greedy = reply("--temp", 0)
    (own_folder / "generation_config.json").write_text('{"do_sample": true, "top_k": 1, "eos_token_id": 260}')
    assert reply("-s", 1, "--temp", 5) == greedy != reply("-s", 1, "--temp", 5, "--top-k", 40)


@pytest.mark.parametrize("flag", ["-r", "--reverse-prompt", "--stop"])
def test_a_stop_string_ends_the_reply_before_it(cli, tiny_gguf, flag):
    arguments = ("run", tiny_gguf, "-p", "Hi", "-n", 200, "-s", 3, "--temp", 5, "--top-k", 0, "--ignore-eos")
    whole = cli.ok(*arguments).text
    stop = re.search("[A-Za-z]{2}", whole[20:])[0]
    escaped = "".join(f"\\x{ord(letter):02x}" for letter in stop)
    assert cli.ok(*arguments, flag, "never said", flag, escaped).text == whole[: whole.index(stop)] + "\n"
    assert cli.ok(*arguments, flag, escaped, "--no-escape").text == whole


def test_stats_count_the_work(cli, tiny_gguf):
    arguments = ("run", tiny_gguf, "--raw", "-p", "0123456789", "-ub", 4, *GREEDY)
    stats = cli.stats(*arguments, "-n", 20)
    counts = {key: stats[key] for key in ("prompt_tokens", "cached_tokens", "generated_tokens", "initializer_runs")}
    assert counts == {"prompt_tokens": 10, "cached_tokens": 0, "generated_tokens": 20, "initializer_runs": 0}
    assert stats["steps"] + stats["accepted_tokens"] == 3 + 19
    assert min(stats["load_ms"], stats["first_token_ms"], stats["next_token_ms"]) > 0
    assert [(d["name"], d["segments"], d["streamed_bytes"]) for d in stats["devices"]] == [("cpu", 1, 0)]
    assert stats["devices"][0]["submits"] == stats["devices"][0]["round_trips"] == stats["steps"]

    assert cli.stats(*arguments, "-n", 40)["plans_built"] == stats["plans_built"]
    assert cli.stats(*arguments, "-n", 40, "--disable", "reuse")["plans_built"] >= 40


def test_the_device_and_kernels_can_be_chosen(cli, tiny_gguf):
    arguments = ("run", tiny_gguf, "-p", "Hi", "-n", 2)
    assert cli.stats(*arguments, "-dev", "REF", "--strict")["devices"][0]["name"] == "ref"
    assert cli.stats(*arguments, "--isa", "generic")["devices"][0]["kernels"] == "generic"


def test_threads_follow_the_affinity_mask(cli, tiny_gguf):
    one = {min(os.sched_getaffinity(0))}
    stats = cli.stats("run", tiny_gguf, "-p", "Hi", "-n", 2, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert stats["devices"][0]["threads"] == 1


@pytest.mark.parametrize("length", [64, 65])
def test_a_prompt_too_long_is_refused_with_both_counts(cli, tiny_gguf, length):
    message = cli.fails(1, "run", tiny_gguf, "--raw", "-c", 64, "-p", "x" * length)
    assert f"({length} tokens)" in message and "(64 tokens)" in message and "-c " in message


@pytest.mark.parametrize("length", [10, 63])
def test_a_full_context_ends_the_reply_and_says_so(cli, tiny_gguf, length):
    outcome = cli.ok("run", tiny_gguf, "--raw", "-c", 64, "-p", "x" * length, *GREEDY, "--stats", "stats.json")
    assert "context of 64 tokens is full" in outcome.err
    assert cli.read_stats()["generated_tokens"] == 64 - length


def test_with_no_model_named_it_uses_the_small_one(cli):
    outcome = cli.call("run", "-p", "Hi", "--offline")
    assert outcome.status == 1
    assert re.search("larger.*SmolLM2-1.7B.*quern: .*HuggingFaceTB/SmolLM2-360M-Instruct", outcome.err, re.DOTALL)


def test_a_closed_pipe_ends_the_reply_quietly(cli, tiny_gguf):
    reader, writer = os.pipe()
    os.close(reader)
    outcome = cli.call("run", tiny_gguf, "-p", "Hi", *GREEDY, stdout=writer)
    os.close(writer)
    assert outcome.status == 1
    assert "quern:" not in outcome.err and "tokens/s" not in outcome.err


def test_ctrl_c_stops_the_answer_and_the_script_around_it(cli, tiny_gguf):
    endless = ("-c", 100000, "-t", 1, "--ignore-eos", "--stats", "stats.json")
    default_signal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with cli.start("run", tiny_gguf, "-p", "Hi", *endless, stdin=subprocess.DEVNULL, **default_signal) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE)
    assert process.returncode == -signal.SIGINT
    assert 0 < cli.read_stats()["generated_tokens"] < 90000


def test_a_reply_cannot_drive_the_terminal(cli, tiny_gguf):
    arguments = ("run", tiny_gguf, "-p", "Hi", "-n", 900, "-s", 1, "--temp", 50, "--top-k", 0, "--ignore-eos")
    controls = "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
    exact = cli.ok(*arguments).text
    assert "\x1b" in exact

    cli.environment["TERM"] = "dumb"  # so that the program writes no sequence of its own
    with Terminal(cli, *arguments) as terminal:
        assert terminal.finish() == 0
    escaped = re.sub(controls, lambda match: f"\\u{ord(match[0]):04x}", exact[:-1])
    assert escaped.replace("\r", "") in terminal.shown.decode().replace("\r\n", "\n")
