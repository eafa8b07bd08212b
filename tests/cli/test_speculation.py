"""Speculation from the command line. How long drafts are depends on the clock, so nothing here relies on that."""

import json

from driving import GREEDY


def test_the_reply_is_the_same_with_every_kind_of_draft(cli, tiny_gguf, tiny_folder):
    arguments = ("run", tiny_gguf, "--raw", "-p", "abcabcabc", "-n", 100, "--stats", "stats.json", *GREEDY)
    plain = cli.ok(*arguments, "--disable", "speculation", "-md", tiny_folder).out
    assert (cli.read_stats()["drafted_tokens"], cli.read_stats()["steps"]) == (0, 100)

    assert cli.ok(*arguments).out == plain
    assert cli.read_stats()["steps"] + cli.read_stats()["accepted_tokens"] == 100

    # The first drafts come before any has been timed, and these are from the same weights.
    assert cli.ok(*arguments, "-md", tiny_folder, "--profile", "profile.csv").out == plain
    assert cli.read_stats()["accepted_tokens"] == cli.read_stats()["drafted_tokens"] > 0
    assert "decode,draft_model,draft_model,EXECUTED" in (cli.folder / "profile.csv").read_text()


def test_a_draft_model_with_another_vocabulary_is_refused(cli, tiny_gguf, own_folder):
    path = own_folder / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    tokenizer["model"]["vocab"] |= {"a": 98, "b": 97}
    path.write_text(json.dumps(tokenizer))

    for command in (("run", "-p", "Hi"), ("plan",)):
        assert "differs from the main model's, first at token 97" in cli.fails(
            1, *command, tiny_gguf, "-md", own_folder
        )
    assert "the draft model" in cli.fails(1, "run", tiny_gguf, "-p", "Hi", "-md", path)
    assert "absent.gguf" in cli.fails(1, "run", tiny_gguf, "-p", "Hi", "-md", "absent.gguf")
