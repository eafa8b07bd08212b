"""What is given as a chat template must be one, and must pass on the messages."""

import json

import pytest

from driving import change_json

SOURCE = "{% for message in messages %}[{{ message.content }}]{% endfor %}"
VARIABLES = b'{"messages": [{"role": "user", "content": "Hi"}]}'
IMPOSTORS = {
    "web page": (f"\n<!DOCTYPE html>\n<html><pre>{SOURCE}</pre></html>", "HTML page"),
    "LFS pointer": ("version https://git-lfs.github.com/spec/v1\nsize 1000\n", "LFS pointer"),
    "server's words": ("Entry not found", '"Entry not found"'),
    "server's JSON": ('{"error": {"message": "Gated"}}', 'JSON with no "chat_template"'),
    "empty": ("", "empty"),
    "blank": ("\ufeff\r\n", "empty"),
    "empty key": ('{"chat_template": ""}', "empty"),
    "cut JSON": (json.dumps({"chat_template": SOURCE})[:-1], "JSON"),
}


@pytest.mark.parametrize("impostor", IMPOSTORS)
def test_a_file_that_is_no_template_is_refused_by_name(cli, tiny_gguf, own_folder, impostor):
    content, cause = IMPOSTORS[impostor]
    path = own_folder / "chat_template.jinja"
    path.write_text(content, encoding="utf-8")
    for arguments in ([own_folder], [tiny_gguf, "--chat-template-file", path]):
        for message in (cli.fails(1, "run", *arguments, "-p", "Hi"), cli.fails(1, "template", *arguments, input=b"{}")):
            assert f"{path}: " in message and cause in message


@pytest.mark.parametrize("setting", [SOURCE, [{"name": "default", "template": SOURCE}]], ids=["text", "list"])
def test_json_gives_its_chat_template(cli, own_folder, setting):
    path = own_folder / "chat_template.jinja"
    path.write_text(json.dumps({"model_max_length": 10**30, "chat_template": setting}, indent=2), encoding="utf-16")
    assert cli.ok("template", own_folder, input=VARIABLES).text == "[Hi]"
    assert cli.ok("template", "--chat-template-file", path, input=VARIABLES).text == "[Hi]"


def test_a_template_may_start_as_json_does(cli, tmp_path):
    (tmp_path / "own.jinja").write_text('{"said": {{ messages[0].content | tojson }} }')
    assert cli.ok("template", "--chat-template-file", "own.jinja", input=VARIABLES).text == '{"said": "Hi" }'


def test_a_template_that_loses_the_users_message_is_refused(cli, tiny_gguf, tmp_path):
    (tmp_path / "own.jinja").write_text("User: {{ prompt }}")
    message = cli.fails(1, "run", tiny_gguf, "-p", "Hi", "--chat-template-file", "own.jinja")
    assert "own.jinja: the chat template leaves out the user's message" in message


def test_a_system_message_with_no_place_leads_the_users(cli, tiny_gguf, tmp_path):
    source = "{% set last = messages[-1].content %}{{ raise_exception(last | tojson) if 'Hi' in last else last }}"
    (tmp_path / "own.jinja").write_text(source)
    run = ("run", tiny_gguf, "-p", "Hi", "-sys", "Be brief.", "--chat-template-file", "own.jinja")
    assert r'"Be brief.\n\nHi"' in cli.fails(1, *run)


def test_a_missing_tokenizer_config_is_named(cli, own_folder):
    (own_folder / "tokenizer_config.json").unlink()
    for model in (own_folder, own_folder / "model.safetensors"):
        message = cli.fails(1, "run", model, "-p", "Hi")
        assert "tokenizer_config.json is missing" in message and "base model" not in message


def test_a_null_token_is_undefined_whatever_its_id(cli, own_folder):
    change_json(own_folder / "config.json", bos_token_id=260, pad_token_id=260)
    template = "{{ bos_token is defined }} {{ pad_token is defined }} [{{ bos_token }}] {{ eos_token }}"
    change_json(own_folder / "tokenizer_config.json", bos_token=None, pad_token=None, chat_template=template)
    assert cli.ok("template", own_folder, input=b"{}").text == "False False [] <|im_end|>"
