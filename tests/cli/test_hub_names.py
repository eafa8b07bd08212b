"""Which files a MODEL argument stands for, and what is refused before any weights are fetched."""

import json
import shutil
import struct

import pytest

from hub_fixtures import FOLDER_REPO, GGUF, GGUF_REPO, marked, sharded
from hub_server import Reply, commit_of

SPLIT = ["Q8_0/tiny-Q8_0-00001-of-00002.gguf", "Q8_0/tiny-Q8_0-00002-of-00002.gguf"]
OTHERS = ["mmproj-tiny-Q4_K_M.gguf", "tiny-UD-Q4_K_M.gguf", "tiny-BF16.gguf", "tiny.f16.gguf", "tiny_q4_0.gguf"]


@pytest.fixture
def many_quants(hub):
    gguf = hub.repos[GGUF_REPO][GGUF]
    names = [*OTHERS, "tiny-Q4_0_4_4.gguf", "imatrix.gguf", *SPLIT, GGUF]
    hub.repos[GGUF_REPO] = {name: marked(gguf, name) for name in names}
    hub.page_size = 3


@pytest.mark.parametrize(
    ("argument", "files"),
    [
        (GGUF_REPO, [GGUF]),
        (f"{GGUF_REPO}:q4_k_m", [GGUF]),
        (f"{GGUF_REPO}:latest", [GGUF]),
        (f"{GGUF_REPO}:UD-Q4_K_M", ["tiny-UD-Q4_K_M.gguf"]),
        (f"{GGUF_REPO}:F16", ["tiny.f16.gguf"]),
        (f"{GGUF_REPO}:Q4_0", ["tiny_q4_0.gguf"]),
        (f"{GGUF_REPO}:Q8_0", SPLIT),
        (f"{GGUF_REPO}:tiny-BF16.gguf", ["tiny-BF16.gguf"]),
        (f"hf.co/{GGUF_REPO}:BF16", ["tiny-BF16.gguf"]),
        (f"https://huggingface.co/{GGUF_REPO}/", [GGUF]),
        (f"https://huggingface.co/{GGUF_REPO}/tree/main", [GGUF]),
        (f"https://huggingface.co/{GGUF_REPO}/tree/main/Q8_0", SPLIT),
        (f"https://huggingface.co/{GGUF_REPO}/blob/main/{SPLIT[1]}", SPLIT),
        (f"https://hf.co/{GGUF_REPO}/resolve/main/tiny%2DBF16.gguf?download=true", ["tiny-BF16.gguf"]),
    ],
)
def test_exactly_the_named_gguf_is_fetched(hub, user, many_quants, argument, files):
    path = user.pull(argument)
    assert hub.downloaded() == set(files)
    assert path.as_posix().endswith(f"{commit_of(hub.repos[GGUF_REPO])}/{files[0]}")
    assert path.read_bytes() == hub.repos[GGUF_REPO][files[0]]


def test_a_quant_that_is_not_there_lists_those_that_are(hub, user, many_quants):
    message = user.refused("pull", f"{GGUF_REPO}:Q4_K")
    assert set(message.strip().split("colon: ")[1].split(", ")) == {
        *("Q8_0", "BF16", "Q4_0_4_4", "Q4_K_M", "UD-Q4_K_M", "F16", "Q4_0")
    }

    del hub.repos[GGUF_REPO][GGUF]
    hub.repos[GGUF_REPO]["config.json"] = hub.repos[FOLDER_REPO]["config.json"]
    assert "no Q4_K_M GGUF" in user.refused("pull", GGUF_REPO)
    assert not hub.downloaded()


def test_two_models_of_one_quant_must_be_told_apart(hub, user):
    files = hub.repos[GGUF_REPO]
    files["other-Q4_K_M.gguf"] = marked(files[GGUF], "other")
    assert f"other-Q4_K_M.gguf, {GGUF}" in user.refused("pull", GGUF_REPO)
    assert user.pull(f"{GGUF_REPO}:other-Q4_K_M.gguf").name == "other-Q4_K_M.gguf"


def test_a_whole_file_stands_for_its_split_copy(hub, user):
    hub.repos[GGUF_REPO] |= {f"tiny-Q4_K_M-0000{number}-of-00002.gguf": b"part" for number in (1, 2)}
    assert user.pull(GGUF_REPO).name == GGUF


def test_a_lone_gguf_with_no_quant_in_its_name_is_taken(hub, user):
    name = "modèle 100%.gguf"
    hub.repos[GGUF_REPO] = {name: hub.repos[GGUF_REPO][GGUF]}
    assert user.pull(GGUF_REPO).name == name


def test_the_only_model_of_a_repo_is_taken_whatever_its_quant(hub, user):
    gguf = hub.repos[GGUF_REPO][GGUF]
    hub.repos[GGUF_REPO] = {"tiny-Q8_0.gguf": gguf, "mmproj-F16.gguf": b"projector"}
    assert "no Q6_K GGUF" in user.refused("pull", f"{GGUF_REPO}:Q6_K")
    assert "its only model is used: tiny-Q8_0.gguf" in user.finish(user.start("pull", GGUF_REPO), 0)[1]
    assert user.reply(GGUF_REPO, "--offline") == user.reply(f"{GGUF_REPO}:Q8_0", "--offline")


def test_the_only_cached_quant_does_not_stand_for_the_default(hub, user, many_quants):
    snapshot = user.pull(f"{GGUF_REPO}:BF16").parent
    assert "not in the cache" in user.refused("run", GGUF_REPO, "-p", "hello", "--offline")

    tree = snapshot.parents[1] / "trees" / f"{snapshot.name}.json"  # as huggingface_hub leaves it
    tree.parent.mkdir()
    tree.write_text(json.dumps({"format_version": 1, "files": {name: {"size": 1} for name in hub.repos[GGUF_REPO]}}))
    assert "not in the cache" in user.refused("run", GGUF_REPO, "-p", "hello", "--offline")


def test_f16_and_fp16_are_one_quant(hub, user):
    hub.repos[GGUF_REPO]["tiny-fp16.gguf"] = marked(hub.repos[GGUF_REPO][GGUF], "half")
    assert user.pull(f"{GGUF_REPO}:F16").name == "tiny-fp16.gguf"


def test_a_colon_makes_a_repo_of_a_name_that_ends_like_a_file(hub, user):
    hub.repos["org/tiny.gguf"] = hub.repos[GGUF_REPO]
    assert user.reply("org/tiny.gguf:Q4_K_M") == user.reply("org/tiny.gguf:latest")


@pytest.mark.parametrize("repo", [GGUF_REPO, f"{GGUF_REPO}:Q8_0", f"https://huggingface.co/{GGUF_REPO}"])
def test_a_flag_names_the_file(user, many_quants, repo):
    assert user.run("pull", "-hf", repo, "-hff", "tiny-BF16.gguf").endswith("/tiny-BF16.gguf\n")


def test_a_missing_part_is_found_before_the_others_are_fetched(hub, user, many_quants):
    del hub.repos[GGUF_REPO][SPLIT[1]]
    assert SPLIT[1] in user.refused("pull", f"{GGUF_REPO}:Q8_0")
    assert not hub.downloaded()


def test_a_url_names_a_revision(hub, user):
    hub.branches[GGUF_REPO, "refs/pr/1"] = {GGUF: marked(hub.repos[GGUF_REPO][GGUF], "pr")}
    path = user.pull(f"{hub.url}/{GGUF_REPO}/tree/refs%2Fpr%2F1")
    assert path.read_bytes() == hub.branches[GGUF_REPO, "refs/pr/1"][GGUF]
    assert "not in the cache" in user.refused("run", GGUF_REPO, "-p", "hello", "--offline")
    assert 'no branch, tag or commit "v9"' in user.refused("pull", f"hf.co/{GGUF_REPO}/tree/v9")


@pytest.mark.parametrize("no_listing", [None, Reply(404), Reply(403), Reply(200, body=b"<html></html>")])
def test_shards_are_found_with_or_without_a_listing(hub, user, hub_models, no_listing):
    needed = sharded(hub.repos[FOLDER_REPO]) | {"additional_chat_templates/tool_use.jinja": b"{{ tools }}"}
    needed["chat_template.jinja"] = json.loads(needed["tokenizer_config.json"])["chat_template"].encode()
    hub.repos[FOLDER_REPO] = {**needed, "consolidated.safetensors": b"again", "onnx/model.onnx": b"again"}
    hub.no_listing = no_listing
    assert user.reply(FOLDER_REPO) == user.reply(hub_models / "tiny")
    assert hub.downloaded() == set(needed)


def test_a_gguf_is_found_with_no_listing_by_its_usual_name_or_a_given_one(hub, user):
    hub.repos[GGUF_REPO]["odd.gguf"] = marked(hub.repos[GGUF_REPO][GGUF], "odd")
    hub.no_listing = Reply(404)
    assert user.pull(GGUF_REPO).name == GGUF
    assert f"{GGUF_REPO}:FILE.gguf" in user.refused("pull", f"{GGUF_REPO}:Q6_K")
    assert user.pull(f"{GGUF_REPO}:odd.gguf").name == "odd.gguf"


@pytest.mark.parametrize("quant", ["Q8_0", "q4_0"])
def test_a_quant_after_a_safetensors_model_is_applied_at_load(user, hub_models, quant):
    def logits(*arguments):
        user.run("logits", *arguments, "--tokens", "1,2,3", "-o", "out.npy")
        return (user.home / "out.npy").read_bytes()

    expected = logits(hub_models / "tiny", "--quant", quant)
    assert logits(f"{FOLDER_REPO}:{quant}") == expected != logits(FOLDER_REPO)
    assert logits(f"{hub_models / 'tiny'}:{quant}") == expected


def test_tokenizing_fetches_no_weights(hub, user, hub_models):
    assert user.run("tokenize", FOLDER_REPO, "-p", "the") == user.run("tokenize", hub_models / "tiny", "-p", "the")
    assert "model.safetensors" not in hub.downloaded()


@pytest.mark.parametrize(
    ("suffix", "config", "missing", "words"),
    [
        (":Q3_K_M", {}, None, "Q4_K_M, Q4_0"),
        ("", {"model_type": "abacus", "architectures": ["AbacusForCausalLM"]}, None, "abacus"),
        ("", {"quantization_config": {"quant_method": "gptq", "bits": 4}}, None, "gptq"),
        ("", {}, "tokenizer.json", "no tokenizer.json"),
        ("", {}, "model.safetensors", "not pytorch"),
    ],
)
def test_a_folder_that_cannot_run_is_refused_before_its_weights(hub, user, suffix, config, missing, words):
    files = hub.repos[FOLDER_REPO]
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | config).encode()
    files.pop(missing, None)
    assert words.lower() in user.refused("pull", FOLDER_REPO + suffix).lower()
    assert "model.safetensors" not in hub.downloaded()


def with_unknown_family(gguf):
    return gguf.replace(b"llama", b"llaxa")


def with_unsupported_type(gguf):
    i32 = 26
    name = b"token_embd.weight"
    type_at = gguf.index(name) + len(name) + struct.calcsize("<IQQ")
    return gguf[:type_at] + struct.pack("<I", i32) + gguf[type_at + 4 :]


@pytest.mark.parametrize(("alter", "words"), [(with_unknown_family, "llaxa"), (with_unsupported_type, "I32")])
def test_a_gguf_that_cannot_run_is_refused_from_its_header(hub, user, alter, words):
    def withhold_the_end(reply):
        reply.cut_at, reply.hold = len(reply.body) - 1000, True

    hub.repos[GGUF_REPO][GGUF] = alter(hub.repos[GGUF_REPO][GGUF])
    hub.faults[GGUF] = [withhold_the_end]
    message = user.refused("pull", GGUF_REPO)
    assert words in message and ".incomplete" not in message
    assert hub.downloads(GGUF) == [None]
    assert not user.blobs()


def test_an_existing_path_wins(hub, user, hub_models):
    shutil.copytree(hub_models / "tiny", user.home / FOLDER_REPO)
    assert user.reply(FOLDER_REPO) == user.reply(hub_models / "tiny")
    assert not hub.requests


@pytest.mark.parametrize("path", ["tiny", "tiny.gguf", "models/tiny.gguf", "./org/tiny", "/no/such", "a/b/c", "../x"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, user, path):
    assert f"{path}: no such file or folder" in user.refused("run", path, "-p", "hello")
    assert not hub.requests


def test_an_argument_that_may_be_either_is_reported_as_both(user):
    (user.home / "models").mkdir()
    message = user.refused("run", "models/tinny", "-p", "hello")
    assert "no such file or folder" in message and "not found on the hub" in message


@pytest.mark.parametrize(
    "argument",
    [
        "tiny",
        "org/tiny:",
        "org/..",
        "org/a--b",
        "org/tiny:../../x.gguf",
        "hf.co/datasets/org/tiny",
        "hf.co/org/tiny/tree/%2E%2E",
        "hf.co/org/tiny/blob/main/..%2F..%2Fx.gguf",
        "org/" + "x" * 97,
    ],
)
def test_a_malformed_name_is_refused(hub, user, argument):
    assert "not the name of a model" in user.refused("pull", argument, status=2)
    assert not hub.requests


def test_a_url_of_another_server_is_refused(hub, user):
    assert "HF_ENDPOINT" in user.refused("pull", f"{hub.storage_url}/{GGUF_REPO}", status=2)
    assert not hub.requests
