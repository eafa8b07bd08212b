"""Who may call, and how much may be sent."""

import contextlib
import json
import select
import socket
import time

import openai
import pytest

from chatting import CHAT, chat_body, refusal
from serving import PATIENCE, finish, is_closed, user, wait_until

BODY_LIMIT = 32 << 20
KEY = {"Authorization": "Bearer first-key"}


@pytest.fixture(scope="module")
def guarded(serve, scripted, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys.txt"
    keys.write_bytes("\ufeff# for the editor\r\nfiled-key \r\n\r\n".encode())
    flags = ["--api-key", "first-key, second-key", "--api-key-file", keys, "-v"]
    with serve(scripted, *flags, "--allow-host", "llm.test", "--allow-origin", "https://app.test/") as running:
        yield running


def test_it_listens_on_loopback_alone(server):
    assert server.url == f"http://127.0.0.1:{server.port}" and "asks for no key" not in server.log


@pytest.mark.parametrize(("flags", "warns"), [((), True), (("--api-key", "key"), False)])
def test_listening_widely_without_a_key_is_warned_of(serve, scripted, flags, warns):
    with serve(scripted, "--host", "0.0.0.0", *flags) as wide:
        assert ("asks for no key" in wide.log) == warns


@pytest.mark.parametrize(
    "host",
    [
        "localhost",
        "LocalHost:1",
        "127.0.0.1:8080",
        "[::1]:8080",
        "llm.test:443",
        "host.docker.internal:8080",
        "llm.localhost",
    ],
)
def test_its_own_names_are_served(guarded, host):
    assert guarded.get("/health", {"Host": host}).status == 200


def test_the_machines_name_is_served_but_no_name_below_it(guarded):
    label = socket.gethostname().partition(".")[0]
    names = [socket.gethostname(), f"{label}.local:8080", f"{label}.other.test"]
    assert [guarded.get("/health", {"Host": name}).status for name in names] == [200, 200, 403]


def test_a_right_key_is_served_by_any_name(guarded):
    keys = [KEY, {"Authorization": "Bearer wrong"}]
    assert [guarded.get("/v1/models", key | {"Host": "other.test"}).status for key in keys] == [200, 403]


@pytest.mark.parametrize(
    "host",
    [
        "other.test",
        "internal.other.test",
        "other.xinternal",
        "localhost.other.test",
        "127.0.0.1.other.test:80",
        "llm.tes",
        "a" * 999,
    ],
)
def test_another_name_is_refused(guarded, conforms, host):
    assert "--allow-host" in refusal(guarded.get("/health", {"Host": host}), conforms, 403)["message"]


@pytest.mark.parametrize("origin", ["http://other.test", "null", "http://127.0.0.1:1", "https://app.test.other.test"])
@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
def test_a_page_of_another_site_is_refused(guarded, conforms, origin, method):
    answer = guarded.call(method, CHAT, chat_body("Hi"), KEY | {"Origin": origin})
    assert "--allow-origin" in refusal(answer, conforms, 403)["message"]
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_its_own_page_may_call(server):
    assert server.post(CHAT, chat_body("Hi"), {"Origin": server.url}).status == 200


def test_an_allowed_page_passes_the_preflight_and_can_read_errors(guarded):
    origin = {"Origin": "https://app.test"}
    asked = guarded.call("OPTIONS", CHAT, None, origin | {"Access-Control-Request-Headers": "authorization"})
    assert "POST" in asked.headers["Access-Control-Allow-Methods"]
    assert asked.headers["Access-Control-Allow-Headers"] == "authorization"

    answers = [asked, guarded.post(CHAT, chat_body("Hi", stream=True), KEY | origin), guarded.post(CHAT, {}, origin)]
    assert [answer.status for answer in answers] == [200, 200, 401]
    assert {answer.headers["Access-Control-Allow-Origin"] for answer in answers} == {"https://app.test"}


def test_a_star_allows_all(serve, scripted):
    with serve(scripted, "--allow-host", "*", "--cors-origins", "*") as open_to_all:
        assert open_to_all.get("/v1/models", {"Host": "a.test", "Origin": "app://editor"}).status == 200


@pytest.mark.parametrize("headers", [KEY, {"Authorization": "bearer  second-key"}, {"x-api-key": "filed-key"}])
def test_each_key_opens_it(guarded, headers):
    assert guarded.get("/v1/models", headers).status == 200


@pytest.mark.parametrize("key", ["", "first-ke", "first-keyx", "First-key", "first-keyfirst-key", "# for the editor"])
def test_no_other_key_does(guarded, conforms, key):
    for headers in ({"Authorization": f"Bearer {key}"}, {"x-api-key": key}):
        assert refusal(guarded.get("/v1/models", headers), conforms, 401)["code"] == "invalid_api_key"


def test_only_health_needs_no_key(guarded):
    assert guarded.get("/health").status == 200
    assert {guarded.get(path).status for path in ("/metrics", "/props", "/models", "/v1/models/a")} == {401}
    paths = [
        CHAT,
        "/completions",
        "/tokenize",
        "/detokenize",
        "/v1/responses",
        "/v1/messages",
        "/v1/messages/count_tokens",
    ]
    paths += ["/v1/audio/transcriptions", "/v1/audio/translations"]
    assert {guarded.post(path, {}).status for path in paths} == {401}
    assert {guarded.post(path, {}, KEY).status for path in paths} == {400, 404}

    # Its body is large, so that it is still sending when the answer is ready.
    with openai.OpenAI(base_url=guarded.url, api_key="wrong") as client, pytest.raises(openai.AuthenticationError):
        client.chat.completions.create(model="", messages=user("a" * (8 << 20)))


def test_nothing_that_a_client_sends_reaches_the_log_or_the_metrics(guarded):
    guarded.get("/private%0A%1B[31m", KEY)
    guarded.get("/v1/models/private", KEY)
    guarded.post("/completions", {"prompt": "private", "model": "private", "max_tokens": 1}, KEY)
    wait_until(lambda: "200 /completions" in guarded.log)
    shown = guarded.log + guarded.get("/metrics", KEY).body.decode()
    assert "404 (no route)" in shown and "private" not in shown and "-key" not in shown


def test_an_unknown_path_or_method_is_told_so(server, conforms):
    assert "/v1/embeddings" in refusal(server.post("/v1/embeddings", {}), conforms, 404)["message"]
    assert "\ufffd" in refusal(server.get("/%ff"), conforms, 404)["message"]
    assert refusal(server.get(CHAT), conforms, 405) and server.get(CHAT).headers["Allow"] == "POST"
    assert refusal(server.post(CHAT, b"\x1f\x8b", {"Content-Encoding": "gzip"}), conforms, 415)


@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_past_the_limit_gets_413(server, conforms, is_chunked):
    body = b'{"content": "a", "padding": "'.ljust(BODY_LIMIT - 2, b"x") + b'"}'
    if not is_chunked:
        assert server.post("/tokenize", body).json == {"tokens": [97]}
    answer = server.post("/tokenize", iter([body, b" "]) if is_chunked else body + b" ")
    assert str(BODY_LIMIT) in refusal(answer, conforms, 413)["message"]


def test_calls_under_way_share_a_pool_and_uploads_have_their_own(serve, scripted, tiny_model, conforms):
    nearly_all, size = bytes(BODY_LIMIT - 1), {"Content-Length": str(BODY_LIMIT)}
    with serve(scripted, tiny_model("speech")) as full:
        held = [full.begin("POST", CHAT, nearly_all, size) for _ in range(31)]
        held.append(full.begin("POST", CHAT, bytes(BODY_LIMIT - (4 << 20)), size))
        wait_until(lambda: full.metric("quern_body_bytes") == (1 << 30) - (4 << 20) - 31)

        # Of the last 4 MiB, these need more: a body that says so, one that does not, a tree and a reply.
        text = {"content": "a" * (1 << 18)}
        for answer in (
            full.post(CHAT, None, size | {"Expect": "100-continue"}),
            full.post(CHAT, iter([bytes(5 << 20)])),
            full.post("/tokenize", {"content": "a", "other": [0] * (1 << 16)}),
            full.post("/tokenize", text | {"with_pieces": True}),
        ):
            assert "bodies and replies" in refusal(answer, conforms, 503)["message"]
        assert full.post("/tokenize", text).status == 200
        assert "multipart" in refusal(full.post("/v1/audio/transcriptions", bytes(5 << 20)), conforms)["message"]
        assert full.call("GET", "/health", bytes(5 << 20)).status == 200

        wait_until(lambda: full.metric("quern_body_bytes") == (1 << 30) - (4 << 20) - 31)
        held[-1].send(bytes((4 << 20) - 1))
        wait_until(lambda: full.metric("quern_body_bytes") == 32 * len(nearly_all))
        assert full.post(CHAT, chat_body("A small request is always served.")).status == 200
        for connection in held:
            connection.close()
        wait_until(lambda: full.metric("quern_body_bytes") + full.metric("quern_upload_bytes") == 0)


@pytest.mark.parametrize(("size", "more"), [(1 << 40, {}), (BODY_LIMIT + 1, {"Expect": "100-continue"})])
def test_a_huge_body_is_refused_before_it_is_sent(server, conforms, size, more):
    assert refusal(server.post(CHAT, None, {"Content-Length": str(size)} | more), conforms, 413)


@pytest.mark.parametrize(
    "value",
    [
        *(b"NaN", b"-Infinity", b"True", b"nul", b"'a'", b"01", b"1.", b"1e", b"1-2", b"+1", b"0x1", b"-", b"[1,]"),
        *(b"[1 2]", b'{"a"}', b'{"a":1,}', b"/**/1", b'"\n"', b'"\\x41"', b'"\\u12"', b'"\xff"', b'"\xed\xa0\x80"'),
        *(b'"a', b'"\\', b"1}{", b"1}]", b"1}\0", b"[", b"", b'{"a\\u0000b" :1}'),
    ],
)
def test_only_real_json_is_taken(server, conforms, value):
    answer = server.post("/tokenize", b'{"content": "a", "other": ' + value + b"}")
    assert refusal(answer, conforms)["code"] == "invalid_json"


@pytest.mark.parametrize("body", [b"", b" ", b"null", b"[]", b"1", b'"a"', b"\xef\xbb\xbf", b'{"a":"\\ud83d'])
def test_the_body_must_be_an_object(server, conforms, body):
    assert "JSON" in refusal(server.post(CHAT, body), conforms)["message"]


def test_a_byte_order_mark_and_odd_numbers_are_json_enough(server):
    body = '\ufeff {"content": "\\u0000\\\\", "other": [-0, 0.0e-0, 1E+400, "\\"\\u0000"]}\r\n'
    assert server.post("/tokenize", body.encode()).json == {"tokens": [0, 92]}


def test_json_has_limits_of_depth_and_size(server, conforms):
    def post(value):
        return server.post("/tokenize", f'{{"content": "a", "other": {value}}}'.encode())

    assert post("[" * 63 + "]" * 63).status == 200
    assert "64 levels" in refusal(post("[" * 64 + "]" * 64), conforms)["message"]
    assert "131,072 objects" in refusal(post(json.dumps([{}] * (1 << 17))), conforms)["message"]
    assert "2,097,152 values" in refusal(post("[" + "0," * (1 << 21) + "0]"), conforms)["message"]


@pytest.mark.parametrize("garbage", [b"\x16\x03\x01\x02\0\r\n\r\n", b"GET / HTTP/1.1\r\nA: " + b"a" * 131_072])
def test_what_is_not_http_harms_no_one(server, garbage):
    with server.socket() as raw:
        raw.sendall(garbage)
        with contextlib.suppress(ConnectionResetError):
            assert b"200" not in raw.recv(12)
    assert server.get("/health").status == 200


def test_past_the_limit_of_connections_64_are_told_so_and_the_rest_closed(serve, scripted, conforms):
    with serve(scripted, "--max-connections", 2) as small:
        held = [small.connection() for _ in range(2 + 64)]
        for connection in held:
            connection.connect()
        with small.socket() as further:
            further.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            assert is_closed(further)

        for connection in (held[1], held[2], held[-1]):
            connection.request("GET", "/health")
        for answer in map(finish, (held[2], held[-1])):
            assert "--max-connections" in refusal(answer, conforms, 503)["message"]
            assert (answer.headers["Retry-After"], answer.headers["Connection"]) == ("1", "close")
        assert finish(held[1]).status == 200
        for connection in held:
            connection.close()

        def is_served():
            with contextlib.suppress(ConnectionError):
                return small.get("/health").status == 200

        wait_until(is_served)


def test_a_client_that_is_silent_or_trickles_is_closed_and_a_slow_upload_is_not(serve, scripted):
    head = "{} HTTP/1.1\r\nContent-Length: 999999\r\n\r\n"
    starts = ["GET /health HTTP/1.1\r\nA: ", *map(head.format, ["POST /tokenize", "POST /absent", "GET /health"])]
    with serve(scripted, "--timeout", 4) as strict, strict.socket() as silent:
        steady = strict.begin("POST", "/tokenize", None, {"Transfer-Encoding": "chunked"})
        later = strict.begin("GET", "/health")  # its second request trickles
        later.getresponse().read()
        trickling = [later.sock, *(strict.socket() for _ in starts)]
        for raw, start in zip(trickling, [starts[0], *starts], strict=True):
            raw.sendall(start.encode())

        end = time.monotonic() + PATIENCE
        while trickling:
            assert time.monotonic() < end
            steady.send(b"1000\r\n" + b" " * 0x1000 + b"\r\n")
            for raw in select.select(trickling, [], [], 0.1)[0]:
                assert is_closed(raw)
                trickling.remove(raw)
                raw.close()
            for raw in trickling:
                with contextlib.suppress(ConnectionError):
                    raw.sendall(b" ")
        steady.send(b'f\r\n{"content":"a"}\r\n0\r\n\r\n')
        assert finish(steady).json == {"tokens": [97]} and is_closed(silent)
