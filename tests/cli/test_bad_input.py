"""Bad models, bad text and full disks each get one clear message."""

import json
import os
import re
import resource
import struct

import pytest

from tiny_files import write_tiny_model

LOADING = [("run", "-p", "Hi"), ("plan",), ("bench", "-p", 4, "-n", 0), ("logits", "--tokens", 1, "-o", "out.npy")]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1000\n"
PAGE = b"<!DOCTYPE html>\n<html><head><title>Sign in</title></head></html>\n"


def with_embedding_type(data, number):
    name = b"token_embd.weight"
    at = data.index(name) + len(name) + 4 + 2 * 8  # past the count of dimensions, and the two of them
    return data[:at] + struct.pack("<I", number) + data[at + 4 :]


GGUF_DAMAGE = {
    "empty": (lambda data: b"", "empty"),
    "cut in the header": (lambda data: data[:500], "incomplete"),
    "cut in the weights": (lambda data: data[:-1000], "incomplete"),
    "absurd tensor count": (lambda data: data[:8] + b"\xff" * 7 + b"\x7f" + data[16:], "tensors"),
    "LFS pointer": (lambda data: POINTER, "LFS"),
    "HTML page": (lambda data: PAGE, "HTML"),
    "unknown family": (lambda data: data.replace(b"llama", b"camel"), "camel"),
    "unknown type": (lambda data: with_embedding_type(data, 999), "999"),
}


@pytest.mark.parametrize("damage", GGUF_DAMAGE)
def test_a_bad_gguf_is_named_with_its_fault(cli, tiny_gguf, tmp_path, damage):
    alter, cause = GGUF_DAMAGE[damage]
    (tmp_path / "bad.gguf").write_bytes(alter(tiny_gguf.read_bytes()))
    for command, *flags in LOADING:
        message = cli.fails(1, command, "bad.gguf", *flags)
        assert "bad.gguf" in message and cause in message
    assert not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize(
    ("name", "alter", "cause"),
    [
        ("model.safetensors", lambda data: data[:-1000], "incomplete"),
        ("model.safetensors", lambda data: POINTER, "LFS"),
        ("model.safetensors", lambda data: data.replace(b'"F32"', b'"I32"'), "I32"),
        ("tokenizer.json", lambda data: PAGE, "HTML"),
        ("config.json", lambda data: data[:40], "config.json"),
        ("config.json", lambda data: data.replace(b"llama", b"camel").replace(b"Llama", b"Camel"), "camel"),
    ],
    ids=["cut", "LFS pointer", "unknown type", "HTML page", "cut config", "unknown family"],
)
def test_a_bad_folder_is_named_with_its_fault(cli, own_folder, name, alter, cause):
    (own_folder / name).write_bytes(alter((own_folder / name).read_bytes()))
    message = cli.fails(1, "run", own_folder, "-p", "Hi")
    assert str(own_folder) in message and cause in message


def test_weights_altered_to_nan_fail_and_leave_the_earlier_array(cli, tiny_gguf, tmp_path):
    data = tiny_gguf.read_bytes()
    (tmp_path / "bad.gguf").write_bytes(data[: len(data) // 2] + b"\xff" * (len(data) - len(data) // 2))
    assert "finite" in cli.fails(1, "run", "bad.gguf", "-p", "Hi")
    (tmp_path / "out.npy").write_text("earlier")
    assert "finite" in cli.fails(1, "logits", "bad.gguf", "--tokens", "1,2", "-o", "out.npy")
    assert [path.read_bytes() for path in tmp_path.glob("out.*")] == [b"earlier"]


def test_weights_that_a_download_left_as_zeros_are_refused(cli, tiny_gguf, own_folder, tmp_path):
    weights, gguf = own_folder / "model.safetensors", tmp_path / "bad.gguf"
    for path, data in ((weights, weights.read_bytes()), (gguf, tiny_gguf.read_bytes())):
        path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
        message = cli.fails(1, "run", path, "-p", "Hi")
        assert re.search(rf"{path.name}: tensor \S+\.weight has zeros", message) and "incomplete" in message
        assert re.search(r"runs +no: .* has zeros", cli.ok("inspect", path).text)
        assert re.search("the draft model: .* has zeros", cli.fails(1, "run", tiny_gguf, "-md", path, "-p", "Hi"))
        assert "has zeros" in cli.fails(1, "quantize", path, "out.gguf", "Q8_0")
        assert not (tmp_path / "out.gguf").exists()


def test_the_zeros_of_real_models_are_no_fault(cli, own_folder):
    path = own_folder / "model.safetensors"
    data = bytearray(path.read_bytes())
    start = 8 + struct.unpack_from("<Q", data)[0]
    for name, tensor in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = (start + offset for offset in tensor["data_offsets"])
            is_all_zero = re.search("o_proj|down_proj|layernorm", name)
            size = end - begin if is_all_zero else (end - begin) // 16 * 4  # the others are padded by a quarter
            data[end - size : end] = bytes(size)
    path.write_bytes(data)
    cli.ok("run", own_folder, "-p", "Hi", "-n", 1)


def test_a_tokenizer_may_outgrow_the_model_only_by_added_tokens(cli, own_folder):
    path = own_folder / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    tokenizer["added_tokens"].append({"id": 261, "content": "<image>", "special": False})
    path.write_text(json.dumps(tokenizer))
    cli.ok("run", own_folder, "-p", "Hi", "-n", 1)
    assert "tokenizer.json has token 261" in cli.fails(1, "run", own_folder, "-p", "<image>")

    tokenizer["model"]["vocab"]["zzz"] = 262
    path.write_text(json.dumps(tokenizer))
    assert "tokenizer.json has token 262" in cli.fails(1, "run", own_folder, "-p", "Hi")
    assert re.search(r"runs +no: .*tokenizer\.json", cli.ok("inspect", own_folder).text)


@pytest.mark.parametrize(("path", "cause"), [("absent/stats.json", "No such file"), (".", "Is a directory")])
def test_a_stats_file_that_cannot_be_written_is_found_before_the_run(cli, tiny_gguf, path, cause):
    assert cause in cli.fails(1, "run", tiny_gguf, "-p", "Hi", "--stats", path)


def test_a_failed_run_changes_no_stats_file(cli, tmp_path):
    (tmp_path / "old.json").write_text("{}")
    for name in ("old.json", "new.json"):
        cli.fails(1, "run", "absent.gguf", "-p", "Hi", "--stats", name)
    assert (tmp_path / "old.json").read_text() == "{}" and not (tmp_path / "new.json").exists()


def test_a_missing_model_is_named(cli):
    assert "absent.gguf" in cli.fails(1, "run", "absent.gguf", "-p", "Hi")
    assert "put -p before it" in cli.fails(1, "run", "Why is the sky blue?", input=b"text")


@pytest.mark.parametrize("command", LOADING[:2])
def test_a_context_too_large_for_memory_is_refused(cli, tiny_gguf, command):
    assert "of memory" in cli.fails(1, command[0], tiny_gguf, *command[1:], "-c", 2_000_000_000)


def test_a_model_with_no_template_continues_the_prompt_and_says_so(cli, own_folder):
    (own_folder / "chat_template.jinja").unlink(missing_ok=True)
    path = own_folder / "tokenizer_config.json"
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "chat_template"}))

    run = ("run", own_folder, "-p", "Hi", "-n", 8, "--temp", 0, "--ignore-eos")
    plain, raw = cli.ok(*run), cli.ok(*run, "--raw")
    assert plain.out == raw.out and "continues your text" in plain.err and "continues" not in raw.err

    message = cli.fails(1, *run, "-sys", "Be brief.")
    assert "no chat template" in message and "--raw" in message and "--chat-template-file" in message
    assert "--chat-template-file" in cli.fails(1, "template", own_folder, input=b"{}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("one\ncafé".encode("cp1252"), "line 2 has the byte E9"),
        (b"\xe6\xad", "not UTF-8"),
        (b"\xff\xfea\x00b", "UTF-16"),
        (b"\xff\xfe\x00\xd8a\x00", "UTF-16"),
        ("Hello".encode("utf-32"), "Save it as UTF-8"),
        ("Hello".encode("utf-16-le"), "no byte order mark"),
        (b"text with one \x00 in it", "NUL"),
    ],
)
def test_a_prompt_that_is_not_text_is_refused(cli, tiny_gguf, tmp_path, content, cause):
    (tmp_path / "prompt.txt").write_bytes(content)
    message = cli.fails(1, "run", tiny_gguf, "-f", "prompt.txt")
    assert "prompt.txt" in message and cause in message


@pytest.mark.parametrize(
    ("path", "cause"), [("absent.txt", "No such file"), (".", "Is a directory"), ("/dev/zero", "256.0 MiB")]
)
def test_a_prompt_file_that_cannot_be_read_is_named(cli, tiny_gguf, path, cause):
    assert cause in cli.fails(1, "run", tiny_gguf, "-f", path)


@pytest.mark.parametrize("command", [*LOADING[:3], ("tokenize", "-p", "Hi"), ("inspect",)], ids=lambda words: words[0])
def test_a_full_disk_under_stdout_is_a_failure(cli, tiny_gguf, command):
    with open("/dev/full", "wb") as full:
        assert "No space left" in cli.fails(1, command[0], tiny_gguf, *command[1:], stdout=full)


def test_a_closed_stdout_is_a_failure(cli, tiny_gguf):
    assert "standard output" in cli.fails(1, "tokenize", tiny_gguf, "-p", "Hi", preexec_fn=lambda: os.close(1))


def test_a_file_that_cannot_be_written_is_a_failure(cli, tiny_gguf, tmp_path):
    logits = ("logits", tiny_gguf, "--tokens", "1,2,3,4,5,6,7,8", "-o")
    assert "absent/out.npy" in cli.fails(1, *logits, "absent/out.npy")
    assert "absent/stats.json" in cli.fails(1, *logits, "out.npy", "--stats", "absent/stats.json")

    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))}
    assert "cut.npy" in cli.fails(1, *logits, "cut.npy", **small)
    assert not list(tmp_path.glob("cut.*"))


def test_commands_for_text_refuse_a_speech_model(cli, build_dir, tiny_gguf, tmp_path):
    folder = tmp_path / "whisper"
    write_tiny_model(build_dir, "whisper", folder)
    for command, *flags in [*LOADING, ("quantize", "out.gguf", "Q8_0")]:
        if command != "plan":
            assert "is a speech model (whisper)" in cli.fails(1, command, folder, *flags)
    assert "parallel requests: 10" in cli.ok("plan", folder).text
    assert "the draft model" in cli.fails(1, "run", tiny_gguf, "-md", folder, "-p", "Hi")
    assert "3 layers, over 550 frames of 10 mel bins" in cli.ok("inspect", folder).text
