"""Downloads from servers that fail, lie or want a token: a file is either right or not kept."""

import json
import os
import resource
import signal
import ssl
import subprocess
from contextlib import closing

import pytest

from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, sharded, wait_until
from hub_server import Hub, checksum

CUT = 50_000


def drop(reply):
    reply.cut_at = CUT


def hold(reply):
    reply.cut_at, reply.hold = CUT, True


def alter_a_byte(reply):
    reply.body = reply.body[:-1] + bytes([reply.body[-1] ^ 1])


def add_a_byte(reply):
    reply.body += b"!"


def answer_with(status, headers=None):
    def fault(reply):
        reply.status, reply.headers, reply.body = status, headers or {}, b"<html>Sorry</html>"

    return fault


def partial_size(user):
    return sum(path.stat().st_size for path in user.cache.glob("*/blobs/*.incomplete"))


def assert_pull_succeeds(hub, user):
    content = hub.repos[GGUF_REPO][GGUF]
    assert user.pull(GGUF_REPO).read_bytes() == content
    assert user.blobs() == {checksum(GGUF, content)}


def start_held_pull(hub, user):
    hub.faults[GGUF] = [hold]
    process = user.start("pull", GGUF_REPO)
    wait_until(lambda: partial_size(user) == CUT)
    return process


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        ([drop, drop], [None, f"bytes={CUT}-", f"bytes={2 * CUT}-"]),
        ([answer_with(503), answer_with(429, {"Retry-After": "1"})], [None, None, None]),
        ([alter_a_byte], [None, None]),
        ([add_a_byte], [None, None]),
        ([drop, answer_with(416)], [None, f"bytes={CUT}-", None]),
        ([drop, answer_with(206, {"Content-Range": "bytes 7-24/25"})], [None, f"bytes={CUT}-", None]),
    ],
)
def test_a_passing_fault_is_overcome(hub, user, faults, ranges):
    hub.faults[GGUF] = list(faults)
    assert_pull_succeeds(hub, user)
    assert hub.downloads(GGUF) == ranges


def test_a_server_that_ignores_range_makes_it_start_over(hub, user):
    hub.faults[GGUF] = [drop]
    hub.ignores_range = True
    assert_pull_succeeds(hub, user)
    assert hub.downloads(GGUF) == [None, f"bytes={CUT}-"]


def test_a_silent_connection_is_replaced(hub, user):
    hub.faults[GGUF] = [hold]
    user.environment["HF_HUB_DOWNLOAD_TIMEOUT"] = "2"
    assert_pull_succeeds(hub, user)
    assert hub.downloads(GGUF) == [None, f"bytes={CUT}-"]


def test_tries_that_get_no_further_come_to_an_end(hub, user):
    hub.faults[GGUF] = [drop] * 100
    hub.ignores_range = True
    assert "lost the connection" in user.refused("pull", GGUF_REPO)
    assert len(hub.downloads(GGUF)) == 5


@pytest.mark.parametrize(
    ("repo", "file", "words"), [(GGUF_REPO, GGUF, "SHA-256"), (FOLDER_REPO, "config.json", "SHA-1")]
)
def test_a_file_that_is_always_altered_is_not_kept(hub, user, repo, file, words):
    hub.faults[file] = [alter_a_byte] * 100
    assert f"{file}: the download does not match its {words} checksum" in user.refused("pull", repo).splitlines()[-1]
    assert not user.blobs()
    assert not user.listed()


def test_ctrl_c_keeps_what_has_come(hub, user):
    process = start_held_pull(hub, user)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=10)
    assert process.returncode != 0
    assert user.listed()[GGUF_REPO][-1] == "incomplete"

    assert_pull_succeeds(hub, user)
    assert hub.downloads(GGUF) == [None, f"bytes={CUT}-"]


@pytest.mark.parametrize("size", [CUT, 10_000_000])
def test_bad_leftovers_are_not_built_on(hub, user, size):
    partial = user.cache / "models--org--tiny-GGUF/blobs" / f"{checksum(GGUF, hub.repos[GGUF_REPO][GGUF])}.incomplete"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(bytes(size))
    assert_pull_succeeds(hub, user)


def test_only_abandoned_copies_from_a_disk_without_locks_are_deleted(user):
    blobs = user.cache / "models--org--tiny-GGUF/blobs"
    blobs.mkdir(parents=True)
    abandoned, running, resumable = (blobs / f"{'a' * 64}{owner}.incomplete" for owner in (".7-1", ".8-2", ""))
    for path in abandoned, running, resumable:
        path.write_bytes(b"part")
    for path in abandoned, resumable:
        os.utime(path, (1e9, 1e9))
    user.pull(GGUF_REPO)
    assert set(blobs.glob("*.incomplete")) == {running, resumable}


def test_two_pulls_at_once_download_once(hub, user):
    first = start_held_pull(hub, user)
    second = user.start("pull", GGUF_REPO)
    assert "waiting for another program" in second.stderr.readline()
    assert "another program is downloading" in user.refused("rm", GGUF_REPO)

    hub.release.set()
    assert user.finish(first, 0)[0] == user.finish(second, 0)[0]
    assert hub.downloads(GGUF) == [None]


def test_a_model_larger_than_the_disk_is_refused_at_once(hub, user):
    def inflate(request, reply):
        reply.headers["X-Linked-Size"] = "9" * 14

    hub.tamper = inflate
    assert "MB of disk space" in user.refused("pull", GGUF_REPO)
    assert not hub.downloaded()


def test_a_disk_that_fills_up_is_reported_and_the_download_resumes(hub, user):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (CUT, CUT))

    assert "Free some disk space" in user.refused("pull", GGUF_REPO, preexec_fn=limit_files)
    assert_pull_succeeds(hub, user)
    assert hub.downloads(GGUF) == [None, f"bytes={CUT}-"]


def test_a_cache_that_cannot_be_made_is_named(user):
    user.cache.write_text("a file")
    assert str(user.cache) in user.refused("pull", GGUF_REPO)


def test_an_unreachable_hub_is_named(hub, user):
    hub.close()
    assert f"cannot reach {hub.url}" in user.refused("pull", GGUF_REPO)


def test_a_gated_repo_is_told_from_a_missing_one(hub, user):
    hub.tokens[GGUF_REPO] = "hf_right"
    assert "not found on the hub" in user.refused("pull", "org/missing")
    assert "gated" in user.refused("pull", GGUF_REPO)

    user.environment["HF_TOKEN"] = "hf_wrong"
    message = user.refused("pull", GGUF_REPO)
    assert "gated" in message and "your token" in message and "hf_wrong" not in message
    assert "does not accept your token" in user.refused("pull", "org/missing")


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_hub_alone(hub, user, source):
    token_file = user.home / ".cache/huggingface/token"
    token_file.parent.mkdir(parents=True)
    token_file.write_text("hf_right\r\n" if source == "file" else "hf_wrong")
    user.environment["HF_TOKEN"] = "hf_right" if source == "variable" else ""
    hub.tokens[GGUF_REPO] = "hf_right"

    assert_pull_succeeds(hub, user)
    seen = {(f"http://{request.headers['Host']}", request.headers["Authorization"]) for request in hub.requests}
    assert seen == {(hub.url, "Bearer hf_right"), (hub.storage_url, None)}


def test_a_token_cannot_add_a_header(hub, user):
    user.environment["HF_TOKEN"] = "hf_x\r\nX-Other: 1"
    assert "no valid token" in user.refused("pull", GGUF_REPO, status=2)
    assert not hub.requests


@pytest.mark.parametrize(
    "name", ["../../../../out", "/{home}/out", "a/../../../../../out", "..\\out", "\x1b[2J", "a\0"]
)
def test_a_name_from_the_server_stays_in_the_cache(hub, user, name):
    name = name.format(home=user.home)
    hub.repos[GGUF_REPO] = {f"{name}-Q4_K_M.gguf": hub.repos[GGUF_REPO][GGUF]}
    assert "neither a GGUF" in user.refused("pull", GGUF_REPO)

    index = json.dumps({"weight_map": {"lm_head.weight": f"{name}.safetensors"}}).encode()
    hub.repos[FOLDER_REPO] = sharded(hub.repos[FOLDER_REPO]) | {"model.safetensors.index.json": index}
    message = user.refused("pull", FOLDER_REPO)
    assert "no file inside the repo" in message and "\x1b" not in message
    assert list(user.home.iterdir()) == [user.cache]


@pytest.mark.parametrize(
    ("header", "value", "words"),
    [
        ("X-Repo-Commit", "../../../out", "X-Repo-Commit"),
        ("X-Linked-Etag", '"../../../out"', "no usable checksum"),
        ("X-Linked-Size", "-1", "no usable size"),
        ("Location", "file://{home}/out", "not a valid"),
        ("Location", GGUF, "redirects more than"),
    ],
)
def test_a_bad_header_is_refused(hub, user, header, value, words):
    def replace(request, reply):
        if header in reply.headers:
            reply.headers[header] = value.format(home=user.home)

    hub.tamper = replace
    assert words in user.refused("pull", GGUF_REPO)
    assert not user.blobs()
    assert set(user.home.iterdir()) <= {user.cache}


def test_a_listing_that_never_ends_is_refused(hub, user):
    def link_to_itself(request, reply):
        reply.headers["Link"] = f'<{request.path}>; rel="next"'

    hub.repos[GGUF_REPO] = {"README.md": b""}
    hub.tamper = link_to_itself
    assert "more than 1000 pages" in user.refused("pull", GGUF_REPO)


def test_the_listing_gives_the_checksum_where_a_mirror_drops_the_headers(hub, user):
    def drop_headers(request, reply):
        reply.headers.pop("X-Linked-Etag", None)
        reply.headers.pop("X-Linked-Size", None)

    hub.tamper = drop_headers
    assert_pull_succeeds(hub, user)


@pytest.mark.parametrize("variable", ["CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_https_is_verified_and_never_left_for_http(hub, user, variable):
    key, certificate = user.home / "key.pem", user.home / "certificate.pem"
    options = (
        "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", "req", *options.split(), "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)

    with closing(Hub(tls)) as secure:
        secure.repos = hub.repos
        user.environment |= {"HF_ENDPOINT": secure.url, "CURL_CA_BUNDLE": "", "REQUESTS_CA_BUNDLE": ""}
        assert "cannot trust" in user.refused("pull", GGUF_REPO)
        assert not secure.requests

        user.environment[variable] = str(certificate)
        assert "not secure" in user.refused("pull", GGUF_REPO)
        assert secure.requests and not secure.downloaded()
