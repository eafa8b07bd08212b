"""/v1/responses, through OpenAI's client and against its specification."""

import json
from itertools import groupby

import openai
import pydantic
import pytest

from agents import CITY, UNENFORCEABLE, ZONE, call_of, lose_device, named_events, template_input
from chatting import BOTH_WAYS, CHAT, refusal
from scripted import ANSWER, CALLS, CALLS_TWICE, SAYS_JSON, SPLITS, THINKING, THINKS, THINKS_AND_CALLS, write_scripted
from serving import user

PATH = "/v1/responses"
TOOLS = [
    {"type": "function", "name": "weather", "parameters": CITY},
    {"type": "function", "name": "time", "description": "Says\u2028the time.", "parameters": ZONE},
]


def check_stream(events, conforms):
    """The events are valid and in order, and build the response that the last one holds."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    for event in events:
        name = event["type"].replace("output_text", "text").title().replace(".", "").replace("_", "")
        conforms(event, f"{name}Event")
    created, in_progress, *middle, last = events
    response = last["response"]
    assert (created["type"], in_progress["type"]) == ("response.created", "response.in_progress")
    assert last["type"] == f"response.{response['status']}"
    assert (created["response"]["id"], created["response"]["output"]) == (response["id"], [])

    groups = [(index, list(own)) for index, own in groupby(middle, lambda event: event["output_index"])]
    assert [index for index, _ in groups] == list(range(len(response["output"])))
    for (_, own), item in zip(groups, response["output"], strict=True):
        kind = {"message": "output_text", "reasoning": "reasoning_text"}.get(item["type"], "function_call_arguments")
        inner = [f"{kind}.delta", f"{kind}.done"]
        inner = ["content_part.added", *inner, "content_part.done"] if "content" in item else inner
        names = [name for name, _ in groupby(event["type"].removeprefix("response.") for event in own)]
        assert names == ["output_item.added", *inner, "output_item.done"]
        assert own[-1]["item"] == item and own[0]["item"]["status"] == "in_progress"
        assert {own[0]["item"]["id"]} == {event["item_id"] for event in own[1:-1]} == {item["id"]}
        whole = item["content"][0]["text"] if "content" in item else item["arguments"]
        assert "".join(event.get("delta", "") for event in own) == whole
    return response


@pytest.fixture
def respond(server, conforms):
    def post(input, to=server, **fields):
        answer = to.post(PATH, {"input": input} | fields)
        assert answer.status == 200, answer.body
        if fields.get("stream"):
            return check_stream(named_events(answer), conforms)
        return conforms(answer.json, "Response")

    return post


def outline(response):
    return [
        (item["type"], item["content"][0]["text"]) if "content" in item else (item["name"], item["arguments"])
        for item in response["output"]
    ]


@BOTH_WAYS
@pytest.mark.parametrize(
    ("cue", "expected"),
    [
        ("", [("message", ANSWER)]),
        (THINKS, [("reasoning", THINKING.strip()), ("message", "It is four.")]),
        (SPLITS, [("message", "a武b\ufffdc\0\u2028")]),
        (THINKS_AND_CALLS, [("reasoning", "I need a tool."), ("weather", '{"city": "Rome"}')]),
        (CALLS_TWICE, [("message", "Both:"), ("weather", '{"city": "Oslo"}'), ("time", '{"zone": "CET"}')]),
    ],
    ids=["text", "reasoning", "odd bytes", "reasoning and a call", "text and two calls"],
)
def test_a_reply_is_a_list_of_items(respond, stream, cue, expected):
    response = respond(f"Hello {cue}", tools=TOOLS, stream=stream)
    assert [(kind, text.strip(" \n")) for kind, text in outline(response)] == expected
    assert {item["status"] for item in response["output"]} == {response["status"]} == {"completed"}
    assert (response["usage"]["output_tokens_details"]["reasoning_tokens"] > 0) == (expected[0][0] == "reasoning")


@BOTH_WAYS
def test_the_client_goes_through_a_loop_of_tools(client, stream):
    def ask(items):
        fields = {"model": "any", "instructions": "Be brief.", "input": items, "tools": TOOLS, "store": False}
        if not stream:
            return client.responses.create(**fields)
        with client.responses.stream(**fields) as events:
            return events.get_final_response()

    items = user(f"What is it like there? {THINKS_AND_CALLS}")
    replies, calls = [], []
    for cue in [CALLS_TWICE, "", None]:
        replies.append(ask(items))
        items += [item.to_dict() for item in replies[-1].output]
        for item in replies[-1].output:
            if item.type == "function_call":
                calls.append((item.name, json.loads(item.arguments), item.call_id))
                items.append({"type": "function_call_output", "call_id": item.call_id, "output": f"Fine. {cue}"})

    names, arguments, ids = zip(*calls, strict=True)
    assert (names, len(set(ids))) == (("weather", "weather", "time"), 3)
    assert arguments == ({"city": "Rome"}, {"city": "Oslo"}, {"zone": "CET"})
    assert replies[-1].output_text == ANSWER
    assert replies[2].usage.input_tokens_details.cached_tokens > replies[0].usage.input_tokens


def test_items_reach_the_template_as_the_same_chat_would(server):
    def text(kind, words):
        return [{"type": kind, "text": words}]

    items = [
        {"type": "message", "role": "developer", "content": text("input_text", "Rules")},
        {"role": "user", "content": "Go"},
        {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "unreadable"},
        {"type": "reasoning", "summary": text("summary_text", "Short"), "content": text("reasoning_text", "Hm")},
        {"type": "message", "role": "assistant", "content": text("output_text", "Both:")},
        {"type": "function_call", "call_id": "a", "name": "time", "arguments": '{"zone": "CET"}'},
        {"type": "function_call", "call_id": "b", "namespace": "mcp", "name": "ls", "arguments": '{"cut'},
        {"type": "function_call_output", "call_id": "a", "output": "Noon"},
        {"type": "function_call_output", "call_id": "b", "output": text("input_text", "None")},
    ]
    calls = [call_of("a", "time", '{"zone": "CET"}'), call_of("b", "mcp__ls", '{"cut')]
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": "Rules"},
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "Both:", "reasoning_content": "Hm", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "Noon"},
        {"role": "tool", "tool_call_id": "b", "content": "None"},
    ]
    function = {"name": "time", "description": "The time.", "parameters": ZONE}
    tools = [{"type": "web_search"}, {"type": "function", "strict": False} | function, {"type": "custom", "name": "x"}]
    request = {"instructions": "Be brief.", "input": items, "tools": tools, "reasoning": {"effort": "low"}}
    chat = {"messages": messages, "tools": [{"type": "function", "function": function}], "reasoning_effort": "low"}
    assert template_input(server, PATH, request) == template_input(server, CHAT, chat)


@BOTH_WAYS
def test_a_function_in_a_namespace_is_called_by_both_names(serve, respond, tmp_path, stream):
    script = '<tool_call>\n{"name": "mcp__files__list", "arguments": {"deep": true}}\n</tool_call>'
    space = {"type": "namespace", "name": "mcp__files", "description": "Files."}
    tools = [space | {"tools": [{"type": "function", "name": "list", "parameters": {"type": "object"}}]}]
    with serve(write_scripted(tmp_path / "model", {"": "Nothing to do.", CALLS: script})) as own:
        [call] = respond(CALLS, to=own, tools=tools, stream=stream)["output"]
    assert (call["namespace"], call["name"], call["arguments"]) == ("mcp__files", "list", '{"deep": true}')


@pytest.mark.parametrize(
    ("cue", "fields", "names"),
    [
        (CALLS_TWICE, {"tool_choice": "none"}, set()),
        (CALLS_TWICE, {"parallel_tool_calls": False}, {"weather"}),
        (CALLS, {"tool_choice": {"type": "function", "name": "time"}}, {"time"}),
        (THINKS, {"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": TOOLS[1:]}}, {"time"}),
    ],
)
def test_the_choice_of_tools_is_kept(respond, cue, fields, names):
    output = respond(f"Hello {cue}", tools=TOOLS, max_output_tokens=60, seed=1, **fields)["output"]
    assert {item["name"] for item in output if item["type"] == "function_call"} == names


def test_a_format_is_enforced(client):
    class Trip(pydantic.BaseModel):
        city: str
        days: int

    class Verdict(pydantic.BaseModel):
        fine: bool

    trip = client.responses.parse(model="any", input=SAYS_JSON, text_format=Trip)
    assert trip.output_parsed == Trip(city="Lima", days=3)
    assert isinstance(client.responses.parse(model="any", input=THINKS, text_format=Verdict).output_parsed, Verdict)


@BOTH_WAYS
def test_a_call_that_is_cut_is_incomplete_and_can_be_sent_back(respond, stream):
    response = respond(CALLS_TWICE, tools=TOOLS, max_output_tokens=5, stream=stream)
    assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]
    assert (outline(response)[1], response["usage"]["output_tokens"]) == (("weather", '{"city": "Os'), 5)
    again = respond([*user("Go"), *response["output"], *user("Go on")], tools=TOOLS)
    assert outline(again) == [("message", ANSWER)]


def test_a_request_like_a_coding_agents_is_served(respond):
    fields = {"store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k", "stream": True}
    fields |= {"reasoning": {"effort": "medium", "summary": "auto"}, "text": {"verbosity": "low"}}
    fields |= {"tool_choice": "auto", "previous_response_id": None, "client_metadata": {}, "temperature": 0.1}
    response = respond(user("Hello"), tools=[*TOOLS, {"type": "web_search"}], metadata={"a": "b"}, **fields)
    assert outline(response) == [("message", ANSWER)]
    assert (response["temperature"], response["metadata"], len(response["tools"])) == (0.1, {"a": "b"}, 3)


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": {"id": "conv_1"}}, "conversation", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"include": ["message.output_text.logprobs"]}, "top_logprobs", "logprobs"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]", "stores nothing"),
        ({"input": None}, "input", "must be a string"),
        ({"input": [*user("Hi"), 7]}, "input[1]", "`role`"),
        ({"input": user([{"type": "input_image", "image_url": "data:,"}])}, "input[0]", "input_image"),
        ({"input": user([{"type": "input_text", "text": 1}])}, "input[0]", "`text`"),
        ({"input": [{"type": "function_call", "call_id": "a", "name": "b"}]}, "input[0]", "`arguments`"),
        ({"tools": [{"type": "function"}]}, "tools[0]", "`name`"),
        ({"tools": [{"type": "function", "name": "x" * 600}]}, "tools[0]", "511 bytes"),
        ({"tools": TOOLS, "tool_choice": {"type": "web_search"}}, "tool_choice", "must be"),
        ({"text": {"format": {"type": "json_schema", "name": "x"}}}, "text.format", "`schema`"),
        ({"tools": [TOOLS[0] | {"parameters": UNENFORCEABLE, "strict": True}]}, None, "uniqueItems"),
        ({"max_output_tokens": "many"}, "max_output_tokens", "whole number"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(server, conforms, fields, param, words):
    error = refusal(server.post(PATH, {"input": "Hello"} | fields), conforms)
    assert error["param"] == param and words in error["message"]


@BOTH_WAYS
def test_an_overflow_has_the_words_that_agents_look_for(client, stream):
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as caught:
        client.responses.create(model="any", input="x" * 5000, stream=stream)
    assert caught.value.code == "context_length_exceeded"


def test_a_failure_in_a_stream_leaves_its_item_unfinished(serve, scripted, conforms):
    *earlier, last = lose_device(serve, scripted, PATH, {"input": "Hello"})
    response = conforms(last, "ResponseFailedEvent")["response"]
    assert response["status"] == "failed" and "worker is lost" in response["error"]["message"]
    assert (earlier[-1]["type"], response["output"][0]["status"]) == ("response.output_text.delta", "in_progress")
