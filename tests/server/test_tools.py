"""Tool calls, schemas and odd conversations, through HTTP. The library's own tests have each family's format."""

import json

import jsonschema
import pytest

from agents import UNENFORCEABLE, named_events
from chatting import BOTH_WAYS, CHAT, chat, chat_body, choices_of, refusal, variables
from scripted import (
    ANSWER,
    CALLS,
    CALLS_TWICE,
    SAYS_JSON,
    TEMPLATE,
    TEMPLATE_WITH_TAGS,
    THINKS,
    THINKS_AND_CALLS,
    TURN_TOKENS,
    write_scripted,
)
from serving import user


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def tool(name, parameters, **more):
    return {"type": "function", "function": {"name": name, "parameters": parameters} | more}


SHORT = {"type": "string", "maxLength": 12}
TOOLS = [tool("weather", closed(city=SHORT)), tool("time", closed(zone=SHORT))]
NO_THINKING = {"logit_bias": [["<think>", False]]}  # denied its script, the model might think for ever
OSLO, CET = ("weather", {"city": "Oslo"}), ("time", {"zone": "CET"})


@BOTH_WAYS
def test_the_official_client_goes_through_a_whole_loop(client, stream):
    def ask(messages):
        if not stream:
            return client.chat.completions.create(model="", messages=messages, tools=TOOLS)
        fields = {"model": "", "messages": messages, "tools": TOOLS, "stream_options": {"include_usage": True}}
        with client.chat.completions.stream(**fields) as events:
            return events.get_final_completion()

    messages = user(f"Weather and time? {CALLS_TWICE}")
    first = ask(messages)
    [choice] = first.choices
    calls = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content.strip()) == ("tool_calls", "Both:")
    assert [(call.function.name, json.loads(call.function.arguments)) for call in calls] == [OSLO, CET]
    assert calls[0].id != calls[1].id

    results = [{"role": "tool", "tool_call_id": call.id, "content": "Fine."} for call in calls]
    second = ask([*messages, choice.message, *results])
    assert (second.choices[0].message.content, second.choices[0].finish_reason) == (ANSWER, "stop")
    assert second.usage.prompt_tokens_details.cached_tokens >= first.usage.prompt_tokens - 1


@BOTH_WAYS
def test_a_call_may_follow_reasoning(server, conforms, stream):
    reply = chat(server, conforms, THINKS_AND_CALLS, tools=TOOLS, stream=stream)
    assert (reply.reasoning, reply.text, reply.functions) == ("I need a tool.", "", [("weather", {"city": "Rome"})])
    assert reply.usage["completion_tokens_details"]["reasoning_tokens"] == 4


def test_a_reply_of_calls_alone_has_no_content(server):
    assert server.post(CHAT, chat_body(CALLS, tools=TOOLS)).json["choices"][0]["message"]["content"] is None


@BOTH_WAYS
def test_parallel_calls_can_be_forbidden(server, conforms, stream):
    reply = chat(server, conforms, CALLS_TWICE, tools=TOOLS, parallel_tool_calls=False, stream=stream)
    assert (reply.functions, reply.finish) == ([OSLO], "tool_calls")


def test_with_a_choice_of_none_there_is_no_call(server, conforms):
    assert chat(server, conforms, CALLS, tools=TOOLS, tool_choice="none", max_tokens=20, seed=1).calls == []


TIME = {"type": "function", "function": {"name": "time"}}


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        ("required", {"weather", "time"}),
        (TIME, {"time"}),
        ({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [TIME]}}, {"time"}),
    ],
)
def test_a_model_that_would_not_call_is_made_to(server, conforms, choice, names):
    fields = {"tools": TOOLS, "tool_choice": choice, "parallel_tool_calls": False}
    for seed in range(4):
        reply = chat(server, conforms, "Hi", seed=seed, **fields, **NO_THINKING)
        [(name, arguments)] = reply.functions
        assert name in names and list(arguments) == ["city" if name == "weather" else "zone"]


def test_a_choice_of_an_unknown_tool_is_refused(server, conforms):
    assert "time" in refusal(server.post(CHAT, chat_body("Hi", tools=TOOLS[:1], tool_choice=TIME)), conforms)["message"]


def test_other_kinds_of_tool_are_ignored(server, conforms):
    [given] = variables(server, conforms, "Hi", tools=[{"type": "web_search"}, TOOLS[1]])["tools"]
    assert given["function"].items() >= TOOLS[1]["function"].items()
    assert chat(server, conforms, "Hi", tools=[{"type": "web_search"}], tool_choice="none").text == ANSWER


@BOTH_WAYS
def test_a_call_that_was_cut_can_be_sent_back(server, conforms, stream):
    cut = chat(server, conforms, CALLS_TWICE, tools=TOOLS, max_tokens=5, stream=stream)
    assert (cut.finish, cut.calls[0]["function"]["arguments"]) == ("length", '{"city": "Os')
    result = {"role": "tool", "tool_call_id": cut.calls[0]["id"], "content": "Bad JSON."}
    messages = [*user("Hi"), {"role": "assistant", "content": None, "tool_calls": cut.calls}, result]
    assert chat(server, conforms, messages, tools=TOOLS, stream=stream).text == ANSWER


@pytest.fixture(scope="module")
def muser(serve, tmp_path_factory):
    scripts = {
        "": ["Unused"],
        "1": [
            "<think>",
            "So:",
            "<tool_call>",
            '\n{"name": "time", ',
            '"arguments": {"zone": "CET"}}\n',
            "</tool_call>",
        ],
        "2": ["<think>", "Not ", "<tool_call>", '{"name": "time", "arguments": {}}', "</tool_call>", "</think>", "No."],
        "3": ["Try:", "<tool_call>", '{"name": "time", "arguments": {"zone": ', "???", " Sorry."],
    }
    with serve(write_scripted(tmp_path_factory.mktemp("muser"), scripts)) as running:
        yield running


@BOTH_WAYS
def test_a_call_counts_in_thinking_that_is_left_open_but_not_in_thinking_that_closes(muser, conforms, stream):
    assert chat(muser, conforms, "1", tools=TOOLS, stream=stream).functions == [CET]
    quoted = chat(muser, conforms, "2", tools=TOOLS, stream=stream)
    assert (quoted.calls, quoted.text, quoted.finish) == ([], "No.", "stop") and '"time"' in quoted.reasoning


@BOTH_WAYS
def test_a_call_that_goes_astray_is_reported_as_cut_by_every_api(muser, conforms, stream):
    def last(path, body):
        answer = muser.post(path, body | {"stream": stream})
        return named_events(answer) if stream else answer.json

    reply = chat(muser, conforms, "3", tools=TOOLS, stream=stream)
    assert (len(reply.calls), reply.finish) == (1, "length")

    message = last("/v1/messages", {"messages": user("3"), "tools": [{"name": "time", "input_schema": {}}]})
    assert (message[-2]["delta"] if stream else message)["stop_reason"] == "max_tokens"

    response = last("/v1/responses", {"input": "3", "tools": [{"type": "function", "name": "time"}]})
    response = conforms(response[-1]["response"] if stream else response, "Response")
    statuses = [item["status"] for item in response["output"] if item["type"] == "function_call"]
    assert (response["status"], response["incomplete_details"], statuses) == ("incomplete", None, ["incomplete"])


@BOTH_WAYS
def test_each_choice_has_its_calls(server, conforms, stream):
    choices = choices_of(server.post(CHAT, chat_body(CALLS_TWICE, tools=TOOLS, n=3, stream=stream)), conforms)
    assert [(choice.functions, choice.finish) for choice in choices] == [([OSLO, CET], "tool_calls")] * 3


@BOTH_WAYS
def test_an_argument_between_tags_arrives_exactly(serve, conforms, tmp_path, stream):
    value = '  say "</parameter>" twice\n'
    script = f"<tool_call>\n<function=write>\n<parameter=text>\n{value}\n</parameter>\n</function>\n</tool_call>"
    with serve(write_scripted(tmp_path, {"": ["Unused"], "1": script}, TEMPLATE_WITH_TAGS)) as tagging:
        reply = chat(tagging, conforms, "1", tools=[tool("write", closed(text={"type": "string"}))], stream=stream)
    assert reply.functions == [("write", {"text": value})]


# ---- Schemas ---------------------------------------------------------------------------------------------------------

TRIP = closed(city=SHORT, days={"type": "integer", "minimum": 1, "maximum": 9})


def formatted(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "trip", "schema": schema}}}


@pytest.mark.parametrize(
    "fields", [formatted(TRIP), {"json_schema": TRIP}, {"response_format": {"type": "json_object", "schema": TRIP}}]
)
def test_even_random_weights_follow_a_schema(random_server, conforms, fields):
    for seed in range(4):
        reply = chat(random_server, conforms, "Hi", seed=seed, stream=seed % 2 == 0, **fields)
        jsonschema.validate(json.loads(reply.text), TRIP)

    text = random_server.post("/v1/completions", {"prompt": "Hi", "seed": 1} | fields).json["choices"][0]["text"]
    jsonschema.validate(json.loads(text), TRIP)


def test_json_that_the_model_means_to_write_is_left_alone(server, conforms):
    for fields in (formatted(TRIP), {"response_format": {"type": "json_object"}}):
        assert chat(server, conforms, SAYS_JSON, **fields).text == '{"city": "Lima", "days": 3}'
    forced = chat(server, conforms, "Hi", response_format={"type": "json_object"}, max_tokens=30, seed=1, **NO_THINKING)
    assert forced.text.lstrip()[0] == "{"


def test_reasoning_before_the_json_stays_free(server, conforms):
    reply = chat(server, conforms, THINKS, seed=1, **formatted(TRIP))
    assert reply.reasoning == "Let me see. "
    jsonschema.validate(json.loads(reply.text), TRIP)


@BOTH_WAYS
def test_a_keyword_that_cannot_be_enforced_is_named(server, conforms, stream):
    for fields in (formatted(UNENFORCEABLE), {"tools": [tool("tag", UNENFORCEABLE, strict=True)]}):
        assert (
            "uniqueItems" in refusal(server.post(CHAT, chat_body("Hi", stream=stream, **fields)), conforms)["message"]
        )
    assert chat(server, conforms, CALLS, tools=[*TOOLS, tool("tag", UNENFORCEABLE)], stream=stream).calls


def test_thirty_tools_with_long_strings_are_accepted(serve, scripted, conforms):
    long = closed(text={"type": "string", "maxLength": 65536})
    tools = [tool(f"t{number}", long, strict=True) for number in range(30)]
    with serve(scripted, "-c", 8192) as roomy:
        assert chat(roomy, conforms, "Hi", tools=tools, tool_choice="required", max_tokens=1).finish == "length"


# ---- Conversations ---------------------------------------------------------------------------------------------------


def test_parts_and_the_developers_role_reach_the_template_in_its_terms(server, conforms):
    messages = [{"role": "developer", "content": "Be brief."}, *user([{"type": "text", "text": "Hi"}])]
    assert variables(server, conforms, messages)["messages"] == [
        {"role": "system", "content": "Be brief."},
        *user("Hi"),
    ]


@pytest.mark.parametrize(
    ("fields", "continues"),
    [
        ({}, True),
        ({"continue_final_message": True, "add_generation_prompt": False}, True),
        ({"continue_final_message": False}, False),
        ({"add_generation_prompt": True}, False),
        ({"json_schema": TRIP}, False),
        ({"json_schema": TRIP, "continue_final_message": True}, True),
    ],
)
def test_a_last_message_of_the_assistant_is_continued(server, conforms, fields, continues):
    start = '{"city"'
    reply = chat(server, conforms, [*user("Hi"), {"role": "assistant", "content": start}], max_tokens=1, **fields)
    assert reply.usage["prompt_tokens"] == 21 + len(start) + (0 if continues else TURN_TOKENS)


def test_a_forced_call_and_the_responses_api_open_a_new_turn(server, conforms):
    messages = [*user("Hi"), {"role": "assistant", "content": "Well,"}]
    free, forced = (
        chat(server, conforms, messages, max_tokens=1, tools=TOOLS, tool_choice=choice).usage["prompt_tokens"]
        for choice in ("auto", TIME)
    )
    assert forced == free + TURN_TOKENS
    usage = server.post("/v1/responses", {"input": messages, "max_output_tokens": 1}).json["usage"]
    assert usage["input_tokens"] == 21 + len("Well,") + TURN_TOKENS


def test_a_late_system_message_is_rendered_in_place_and_the_prefix_holds(serve, tmp_path, conforms):
    with serve(write_scripted(tmp_path, {"": ["Fine."]}, "{%- set strict = true %}" + TEMPLATE)) as strict:
        start = user("Remember this. " * 20)
        first = chat(strict, conforms, start).usage["prompt_tokens"]
        late = [*start, {"role": "assistant", "content": "Fine."}, {"role": "system", "content": "Be brief."}]
        usage = chat(strict, conforms, [*late, *user("Why?")]).usage
    assert usage["prompt_tokens_details"]["cached_tokens"] == first
    assert usage["prompt_tokens"] >= first + len("Fine.Be brief.Why?") + 21
