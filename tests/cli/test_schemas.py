"""`quern run -j` and `-jf`, with a model whose weights are random."""

import json

SCHEMA = {
    "type": "object",
    "properties": {"size": {"enum": ["petit", "très grand"]}, "count": {"type": "integer", "minimum": 5, "maximum": 7}},
    "required": ["size", "count"],
}
COMMON = ("-p", "Hi", "-s", 1, "-n", 400)


def test_the_answer_meets_the_schema_from_a_flag_or_a_file(cli, tiny_gguf, tmp_path):
    text = cli.ok("run", tiny_gguf, *COMMON, "-j", json.dumps(SCHEMA)).text
    answer = json.loads(text)
    assert (
        list(answer) == ["size", "count"] and answer["size"] in ("petit", "très grand") and answer["count"] in (5, 6, 7)
    )

    path = tmp_path / "schema.json"
    path.write_text(json.dumps(SCHEMA, indent=2, ensure_ascii=False), encoding="utf-16", newline="\r\n")
    assert cli.ok("run", tiny_gguf, *COMMON, "-jf", path).text == text


def test_a_bad_schema_is_refused_with_its_cause(cli, tiny_gguf, tmp_path):
    run = ("run", tiny_gguf, *COMMON)
    (tmp_path / "empty.json").touch()
    assert '"contains" at #/items' in cli.fails(1, *run, "-j", '{"items": {"contains": {}}}')
    assert "-jf" in cli.fails(2, *run, "-j", "schema.json")
    assert "is empty" in cli.fails(2, *run, "-jf", tmp_path / "empty.json")
    assert "not both" in cli.fails(2, *run, "-j", "{}", "-jf", tmp_path / "empty.json")
    assert "-j" in cli.fails(2, *run, "--grammar", "root ::= 'a'")
