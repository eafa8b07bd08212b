"""/v1/messages, through Anthropic's client and against its types."""

import re
from itertools import groupby

import anthropic
import pydantic
import pytest
from anthropic.types import ErrorResponse, Message, RawMessageStreamEvent

from agents import CITY, UNENFORCEABLE, ZONE, call_of, lose_device, named_events, template_input
from chatting import BOTH_WAYS, CHAT
from scripted import ANSWER, CALLS, CALLS_TWICE, SAYS_JSON, SPLITS, THINKS, THINKS_AND_CALLS
from serving import PATIENCE, user

PATH = "/v1/messages"
TOOLS = [{"name": "weather", "input_schema": CITY}, {"name": "time", "input_schema": ZONE}]
EVENT = pydantic.TypeAdapter(RawMessageStreamEvent)


def connect(server, key="none"):
    return anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0, timeout=PATIENCE)


@pytest.fixture(scope="module")
def claude(server):
    with connect(server) as made:
        yield made


@pytest.fixture
def ask(claude):
    def create(messages, stream=False, **fields):
        messages = user(messages) if isinstance(messages, str) else messages
        fields = {"model": "any", "max_tokens": 32000, "messages": messages} | fields
        if not stream:
            return Message.model_validate_json(claude.messages.with_raw_response.create(**fields).read(), strict=True)
        with claude.messages.stream(**fields) as events:
            return events.get_final_message()

    return create


def outline(message):
    return [
        (block.name, block.input) if block.type == "tool_use" else (block.type, getattr(block, block.type).strip(" \n"))
        for block in message.content
    ]


def error_of(answer, status=400):
    assert answer.status == status, answer.body
    return ErrorResponse.model_validate(answer.json, strict=True).error


@BOTH_WAYS
@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("", [("text", ANSWER)]),
        (THINKS, [("thinking", "Let me see."), ("text", "It is four.")]),
        (SPLITS, [("text", "a武b\ufffdc\0\u2028")]),
        (THINKS_AND_CALLS, [("thinking", "I need a tool."), ("weather", {"city": "Rome"})]),
        (CALLS_TWICE, [("text", "Both:"), ("weather", {"city": "Oslo"}), ("time", {"zone": "CET"})]),
    ],
    ids=["text", "thinking", "odd bytes", "thinking and a call", "text and two calls"],
)
def test_a_reply_is_a_list_of_blocks(ask, stream, cue, expected):
    message = ask(f"Hello {cue}", stream, tools=TOOLS, thinking={"type": "adaptive"})
    assert outline(message) == expected
    assert message.stop_reason == ("end_turn" if expected[-1][0] == "text" else "tool_use")
    assert all(block.signature for block in message.content if block.type == "thinking")


@pytest.mark.parametrize("cue", [THINKS, THINKS_AND_CALLS, CALLS_TWICE])
def test_events_are_valid_and_in_order(server, cue):
    events = named_events(server.post(PATH, {"messages": user(cue), "tools": TOOLS, "stream": True}))
    start, *middle, delta, stop = [EVENT.validate_python(event, strict=True) for event in events]
    assert (start.type, delta.type, stop.type) == ("message_start", "message_delta", "message_stop")
    assert start.message.content == [] and start.message.usage.input_tokens == delta.usage.input_tokens > 0

    groups = [(index, [event.type for event in own]) for index, own in groupby(middle, lambda event: event.index)]
    assert [index for index, _ in groups] == list(range(len(groups))) and len(groups) > 1
    for _, (first, *deltas, last) in groups:
        assert (first, set(deltas), last) == ("content_block_start", {"content_block_delta"}, "content_block_stop")


@BOTH_WAYS
def test_the_client_goes_through_a_loop_of_tools(ask, claude, stream):
    fields = {"system": "Be brief.", "tools": TOOLS, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    messages = user(f"What is it like there? {THINKS_AND_CALLS}")
    calls = []
    for cue in [CALLS_TWICE, ""]:
        reply = ask(messages, stream, **fields)
        assert reply.stop_reason == "tool_use"
        uses = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": use.id, "content": f"Fine. {cue}"} for use in uses]
        messages += [{"role": "assistant", "content": reply.content}, *user(results)]
        calls += uses

    reply = ask(messages, stream, **fields)
    assert [call.input for call in calls] == [{"city": "Rome"}, {"city": "Oslo"}, {"zone": "CET"}]
    assert len({call.id for call in calls}) == 3
    assert (outline(reply), reply.stop_reason) == ([("text", ANSWER)], "end_turn")

    counted = claude.messages.count_tokens(model="any", messages=messages, **fields).input_tokens
    assert reply.usage.input_tokens + reply.usage.cache_read_input_tokens == counted
    assert reply.usage.cache_read_input_tokens > counted / 2


def text(words):
    return {"type": "text", "text": words}


def test_blocks_reach_the_template_as_the_same_chat_would(server):
    said = [{"type": "redacted_thinking", "data": "x"}, {"type": "thinking", "thinking": "Hm", "signature": "s"}]
    said += [text("Both:"), *({"type": "tool_use", "id": id, "name": "time", "input": {"zone": id}} for id in "ab")]
    page = {"type": "document", "title": "Notes", "source": {"type": "text", "media_type": "text/plain", "data": "Abc"}}
    heard = [{"type": "tool_result", "tool_use_id": "a", "content": [text("Noon")]}, text("Also")]
    heard += [{"type": "tool_result", "tool_use_id": "b", "content": "No zone", "is_error": True}, page]
    request = {
        "system": [text("Be brief.") | {"cache_control": {"type": "ephemeral"}}, text("Be kind.")],
        "messages": [*user("Go"), {"role": "assistant", "content": said}, *user(heard)],
        "tools": [{"type": "web_search_20250305", "name": "web_search"}, TOOLS[1]],
    }

    calls = [call_of(id, "time", f'{{"zone": "{id}"}}') for id in "ab"]
    messages = [
        {"role": "system", "content": [text("Be brief."), text("Be kind.")]},
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "Both:", "reasoning_content": "Hm", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "Noon"},
        {"role": "tool", "tool_call_id": "b", "content": [text("The tool failed."), text("No zone")]},
        {"role": "user", "content": [text("Also"), text("Notes"), text("Abc")]},
    ]
    tools = [{"type": "function", "function": {"name": "time", "parameters": ZONE}}]
    chat = {"messages": messages, "tools": tools, "reasoning_effort": "none"}
    assert template_input(server, PATH, request) == template_input(server, CHAT, chat)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, [False, None]),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}}, [False, None]),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, [True, None]),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}, [True, "high"]),
    ],
)
def test_a_model_thinks_only_when_asked(server, fields, expected):
    assert template_input(server, PATH, {"messages": user("Hello")} | fields)[2:] == expected


def test_a_stamp_that_changes_with_each_request_does_not_spoil_the_cache(claude, server):
    def stamp(value):
        return f"x-anthropic-billing-header: cc_version=2.1.101.e51; cc_entrypoint=cli; cch={value};"

    for value in "a5145", "ef01a":
        system = [text(stamp(value)), text("You write code. " * 40)]
        fields = {"max_tokens": 9, "system": system, "metadata": {"user_id": "u"}, "betas": ["claude-code-20250219"]}
        usage = claude.beta.messages.create(model="claude-any", messages=user("Hello"), **fields).usage
    assert usage.cache_read_input_tokens > 600

    joined = {"system": stamp("a5145") + "You are brief; a=b;", "messages": user("Hello")}
    assert template_input(server, PATH, joined)[0][0]["content"] == "You are brief; a=b;"


@pytest.mark.parametrize(
    ("cue", "choice", "names"),
    [
        (CALLS_TWICE, {"type": "none"}, set()),
        (CALLS_TWICE, {"type": "auto", "disable_parallel_tool_use": True}, {"weather"}),
        (CALLS, {"type": "tool", "name": "time"}, {"time"}),
    ],
)
def test_the_choice_of_tools_is_kept(ask, cue, choice, names):
    message = ask(cue, tools=TOOLS, tool_choice=choice, max_tokens=60)
    assert {block.name for block in message.content if block.type == "tool_use"} == names


def test_any_tool_makes_a_model_call_that_would_not(ask):
    message = ask(THINKS, tools=TOOLS[:1], tool_choice={"type": "any"}, max_tokens=60, extra_body={"seed": 1})
    assert outline(message)[-1][0] == "weather"


def test_a_format_is_enforced(claude):
    class Trip(pydantic.BaseModel):
        city: str
        days: int

    class Verdict(pydantic.BaseModel):
        fine: bool

    def parse(prompt, form):
        return claude.messages.parse(model="any", max_tokens=500, messages=user(prompt), output_format=form)

    assert parse(SAYS_JSON, Trip).parsed_output == Trip(city="Lima", days=3)
    assert isinstance(parse(THINKS, Verdict).parsed_output, Verdict)


@BOTH_WAYS
def test_each_end_has_its_reason(ask, stream):
    stopped = ask("Hello", stream, stop_sequences=["never", "in Par"])
    assert (stopped.content[0].text, stopped.stop_reason) == ("It is sunny ", "stop_sequence")
    assert stopped.stop_sequence == "in Par"

    cut = ask(CALLS_TWICE, stream, tools=TOOLS, max_tokens=5)
    assert (outline(cut)[1], cut.stop_reason, cut.usage.output_tokens) == (("weather", {}), "max_tokens", 5)
    assert ask("x" * 4074, stream).stop_reason == "model_context_window_exceeded"


@BOTH_WAYS
def test_an_overflow_has_the_words_that_agents_look_for(ask, claude, stream):
    count = claude.messages.count_tokens(model="any", messages=user("x" * 5000)).input_tokens
    words = f"prompt is too long: {count} tokens > 4095 maximum.*exceeds the available context size"
    with pytest.raises(anthropic.BadRequestError, match=words):
        ask("x" * 5000, stream)


@pytest.mark.parametrize("path", [PATH, f"{PATH}/count_tokens"])
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"messages": []}, "at least one message"),
        ({"messages": [{"role": "tool", "content": "x"}]}, r"`role` of messages\[0\]"),
        ({"messages": user(None)}, r"messages\[0\] needs a string as `content`"),
        ({"messages": user([{"type": "image", "source": {}}])}, "'image'.*only text"),
        ({"messages": user([{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}]}])}, "'image'"),
        ({"messages": user([{"type": "document", "source": {"type": "base64"}}])}, "'document'"),
        ({"messages": user([{"type": "tool_result"}])}, "`tool_use_id`"),
        ({"system": 3}, "`system`"),
        ({"tools": [{}]}, r"tools\[0\].*`name`"),
        ({"tool_choice": "any"}, "auto, any, tool or none"),
        ({"output_config": {"format": {"type": "xml"}}}, "json_schema"),
        ({"stop_sequences": "x"}, "`stop_sequences`"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(server, path, fields, words):
    error = error_of(server.post(path, {"messages": user("Hello")} | fields))
    assert error.type == "invalid_request_error" and re.search(words, error.message)


def test_the_guards_answer_in_anthropics_shape(serve, scripted):
    with serve(scripted, "--api-key", "secret") as own, connect(own, "secret") as allowed:
        assert allowed.messages.create(model="any", max_tokens=99, messages=user("Hi")).content[0].text == ANSWER
        assert error_of(own.post(PATH, {}, {"x-api-key": "wrong"}), 401).type == "authentication_error"
        assert "not valid JSON" in error_of(own.post(PATH, b"{", {"x-api-key": "secret"})).message


def test_a_request_that_waits_is_pinged(serve, scripted):
    flags = "-np", 1, "-c", 1 << 20, "--sse-ping-interval", 1
    with serve(scripted, *flags) as own:
        endless = own.begin("POST", PATH, {"messages": user("Hello"), "ignore_eos": True, "stream": True})
        running = endless.getresponse()
        waiting = own.begin("POST", PATH, {"messages": user("Hello"), "stream": True})
        response = waiting.getresponse()
        names = (line.split()[1] for line in response if line.startswith(b"event: "))
        assert (next(names), next(names)) == (b"message_start", b"ping")
        running.close()
        endless.close()
        assert list(names)[-1] == b"message_stop"
        waiting.close()


def test_a_tool_is_refused_for_its_schema_only_if_it_is_strict(ask):
    tool = {"name": "tag", "input_schema": UNENFORCEABLE}
    assert ask(CALLS, tools=[*TOOLS, tool]).stop_reason == "tool_use"
    with pytest.raises(anthropic.BadRequestError, match="uniqueItems"):
        ask(CALLS, tools=[*TOOLS, tool | {"strict": True}])


def test_a_failure_in_a_stream_leaves_its_block_open(serve, scripted):
    *earlier, last = lose_device(serve, scripted, PATH, {"messages": user("Hello")})
    error = ErrorResponse.model_validate(last, strict=True).error
    assert (earlier[-1]["type"], error.type) == ("content_block_delta", "api_error")
    assert "worker is lost" in error.message
