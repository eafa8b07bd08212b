"""`quern run` on a terminal."""

import json
import re
import signal

import pytest

from driving import GREEDY, Terminal

PROMPT = r"\r\n(\x1b\[1;32m)?>(\x1b\[0m)? "
FIGURES = r"prompt (\d+)(?: \((\d+) cached\))?, first token in \d+ ms"
CTRL_C, CTRL_D = "\x03", "\x04"
LEFT, UP, BACKSPACE = "\x1b[D", "\x1b[A", "\x7f"

# It leaves out the random replies, so that lengths are known. A message with "show" in it makes it report the
# conversation, by failing.
TEMPLATE = """
{%- set said = messages | rejectattr('role', 'eq', 'assistant') | map(attribute='content') | list -%}
{%- if 'show' in said[-1] %}{{ raise_exception('<<' ~ said | tojson ~ '>>') }}{% endif -%}
{{- said | join('|') -}}
"""


class Chat(Terminal):
    def say(self, keys):
        """Types at the next prompt."""
        self.expect(PROMPT)
        self.type(keys)

    def turn(self, message):
        """The prompt's tokens, and how many of them were cached."""
        self.say(message + "\r")
        figures = self.expect(FIGURES)
        return int(figures[1]), int(figures[2] or 0)

    def report(self, keys="show\r"):
        self.say(keys)
        return json.loads(self.expect(r"<<(\[.*?\])>>")[1])


@pytest.fixture
def chat(cli, tiny_gguf, tmp_path):
    (tmp_path / "report.jinja").write_text(TEMPLATE)
    return lambda *flags: Chat(cli, "run", tiny_gguf, "--chat-template-file", "report.jinja", "-n", 4, *GREEDY, *flags)


def test_each_turn_computes_only_its_new_tokens(cli, tiny_gguf):
    with Chat(cli, "run", tiny_gguf, "-n", 4, *GREEDY, "--stats", "stats.json") as session:
        session.expect("context of 1,024 tokens")
        turns = [session.turn(message * 20) for message in ("one ", "two ", "three ")]
        session.say(CTRL_D)
        assert session.finish() == 0
    assert turns[0][1] == 0 and turns[1][1] >= turns[0][0] and turns[2][1] >= turns[1][0]
    assert cli.read_stats()["cached_tokens"] == sum(cached for _, cached in turns)


def test_clear_forgets_all_but_the_system_message(chat):
    with chat("-sys", "rules") as session:
        session.turn("one")
        assert session.report() == ["rules", "one", "show"]
        session.say("/clear\r")
        assert session.report() == ["rules", "show"]


def test_commands_and_blank_lines_are_not_sent(chat):
    with chat() as session:
        session.say("/help\r")
        session.expect("/clear .*/exit ")
        session.say("/cleer\r")
        session.expect("nearest is /clear")
        session.say("  \r")
        session.turn("/etc/hosts")
        assert session.report() == ["/etc/hosts", "show"]


@pytest.mark.parametrize("keys", ["/exit\r", CTRL_D])
def test_leaving_gives_the_terminal_back(chat, keys):
    with chat() as session:
        session.turn("one")
        session.say(keys)
        assert session.finish() == 0
        assert session.modes() == session.first_modes
        assert session.shown.rindex(b"\x1b[?2004l") > session.shown.rindex(b"\x1b[?2004h")


def test_being_ended_gives_the_terminal_back(chat):
    with chat() as session:
        session.expect(PROMPT)
        assert session.modes() != session.first_modes
        session.process.terminate()
        assert session.finish() == -signal.SIGTERM
        assert session.modes() == session.first_modes


def test_lines_are_edited_by_character_with_no_locale_set(chat):
    with chat() as session:
        assert session.report(f"show 世界😀x{BACKSPACE}{LEFT}{LEFT}é\r") == ["show 世é界😀"]
        assert session.report(f"{UP}!\r") == ["show 世é界😀!"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("\x1b[200~one\r\r\ttwo\r/clear\r\x1b[201~show\r", "one\n\n\ttwo\n/clear\nshow"),
        ("one\r\r\ttwo\rshow\r", "one\n\n\ttwo\nshow"),
        ("one\r\ntwo\r\nshow\r\n", "one\ntwo\nshow"),
        ("one\ntwo\nshow\n", "one\ntwo\nshow"),
        ("one\x1b\rshow\r", "one\nshow"),
    ],
    ids=["bracketed", "plain", "CRLF", "LF", "Alt-Enter"],
)
def test_several_lines_are_one_message(chat, keys, message):
    with chat() as session:
        assert session.report(keys) == [message]


def test_a_backslash_continues_the_message(chat):
    with chat() as session:
        session.say("one\\\r")
        session.expect("one.*\n")
        session.type("show\r")
        session.expect(re.escape(r'<<["one\nshow"]>>'))


def test_a_paste_longer_than_the_terminals_buffer_is_whole(chat):
    text = "é line of text\r" * 600 + "end"
    with chat() as session:
        session.say(f"\x1b[200~{text}\x1b[201~\r")
        session.expect(f"a prompt of {len(text.encode()):,} tokens")


def test_a_command_typed_ahead_is_no_part_of_the_message(chat):
    with chat() as session:
        session.say("one\r/exit\r")
        assert int(session.expect(FIGURES)[1]) == 3
        assert session.finish() == 0


def test_ctrl_c_stops_the_reply_and_the_chat_goes_on(chat):
    with chat("-n", -1, "-c", 100000, "-t", 1) as session:
        session.say("one\r")
        session.expect("one.*?\n.{100}")
        session.type(CTRL_C)
        session.expect("Stopped")
        assert session.report() == ["one", "show"]


def test_ctrl_c_stops_a_long_prompt(chat, tmp_path):
    (tmp_path / "long.txt").write_text("x" * 90000)
    with chat("-sysf", "long.txt", "-c", 100000, "-t", 1, "-ub", 64) as session:
        session.say("one\r")
        session.expect("Reading the prompt")
        session.type(CTRL_C)
        session.expect("Stopped")
        session.say(CTRL_D)
        assert session.finish() == 0
        assert not re.search(FIGURES.encode(), session.shown)


def test_ctrl_c_at_the_prompt_discards_the_line(chat):
    with chat() as session:
        session.say("mistake")
        session.expect("mistake")
        session.type(CTRL_C)
        session.say(CTRL_C)
        session.expect("Ctrl-D or /exit leaves")
        assert session.report() == ["show"]


def test_a_full_context_drops_the_oldest_turns_and_says_so(chat):
    with chat("-c", 64, "-sys", "rules") as session:
        for letter in "abc":
            session.turn(letter * 15)
        assert b"dropped" not in session.shown
        assert session.turn("d" * 15)[0] == len("rules") + 3 * 16
        assert b"dropped the oldest 1 of 3 earlier turns" in session.shown


def test_a_message_too_long_costs_nothing(chat):
    with chat("-c", 64) as session:
        session.turn("one")
        session.say("x" * 70 + "\r")
        session.expect("70 tokens, and the context holds 64")
        assert session.report() == ["one", "show"]


def test_a_prompt_gives_one_answer_unless_a_conversation_is_asked_for(chat):
    with chat("-p", "one") as session:
        assert session.finish() == 0
    with chat("-p", "one", "-cnv") as session:
        assert session.report() == ["one", "show"]


def test_faulty_template_variables_are_reported_before_the_first_message(chat):
    with chat("--chat-template-kwargs", "{oops") as session:
        assert session.finish() == 2
        assert b"quern:" in session.shown and b"Type a message" not in session.shown


def test_a_single_turn_ends_the_chat(chat):
    with chat("-st") as session:
        session.turn("Hi")
        assert session.finish() == 0
    with chat("-st", "-cnv", "-p", "Hi") as session:
        session.expect(FIGURES)
        assert session.finish() == 0
