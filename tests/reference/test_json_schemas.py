"""Schemas against the official test suite, and random walks through the token masks against `jsonschema`."""

import datetime
import decimal
import enum
import ipaddress
import itertools
import json
import random
import re
import subprocess
import uuid
from pathlib import Path
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest

from tiny_files import write_tiny_model

REFUSAL = re.compile(r'the keyword "([^"]+)" at #\S* cannot be enforced')
CONTRADICTION = "no value can meet it"


def exact_multiple(validator, step, instance, schema):
    """jsonschema divides floats, by which 0.07 is no multiple of 0.01."""
    with decimal.localcontext(prec=1000):
        if validator.is_type(instance, "number") and decimal.Decimal(str(instance)) % decimal.Decimal(str(step)):
            yield jsonschema.ValidationError(f"{instance} is no multiple of {step}")


LATEST = jsonschema.validators.extend(jsonschema.Draft202012Validator, {"multipleOf": exact_multiple})


def is_valid(schema: Any, instance: Any, draft=LATEST) -> bool:
    return draft(schema, format_checker=draft.FORMAT_CHECKER).is_valid(instance)


def spell(value: Any) -> str:
    """As Quern would: no needless escape, no exponent, and no .0 on a whole number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{spell(key)}: {spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(spell, value)) + "]"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else format(decimal.Decimal(repr(value)), "f")
    return json.dumps(value, ensure_ascii=False)


def spellings(value: Any) -> list[str]:
    """With the keys in several orders, and as Python writes it."""
    orders = itertools.islice(itertools.permutations(value.items()), 24) if isinstance(value, dict) else ()
    return [spell(value), json.dumps(value), *(spell(dict(order)) for order in orders)]


def walk(build_dir: Path, model: Path, jobs: list[dict]) -> list[dict]:
    lines = "".join(json.dumps({"texts": [], **job, "schema": json.dumps(job["schema"])}) + "\n" for job in jobs)
    program = [build_dir / "tests" / "walk_schemas", model]
    output = subprocess.run(program, input=lines.encode(), stdout=subprocess.PIPE, check=True).stdout
    answers = [json.loads(line) for line in output.split(b"\n")[:-1]]
    assert len(answers) == len(jobs)
    for answer in answers:
        answer["walks"] = [bytes.fromhex(text).decode() for text in answer.get("walks", [])]
    return answers


@pytest.fixture(scope="module")
def byte_model(build_dir, tmp_path_factory) -> Path:
    path = tmp_path_factory.mktemp("schemas") / "tiny.gguf"
    return write_tiny_model(build_dir, "llama", path)


# ---- The official suite ----------------------------------------------------------------------------------------------


def suite_groups(data_dir: Path, part: str) -> list[dict]:
    folder = data_dir / "json-schema" / "draft2020-12" / part
    return [
        {**group, "file": path.name}
        for path in sorted(folder.glob("*.json"))
        for group in json.loads(path.read_bytes())
    ]


@pytest.mark.parametrize(
    ("part", "least_enforced", "least_accepted"), [(".", 192, 442), ("optional", 29, 38), ("optional/format", 19, 241)]
)
def test_no_invalid_instance_of_the_suite_is_accepted(
    build_dir, data_dir, byte_model, part, least_enforced, least_accepted
):
    groups = suite_groups(data_dir, part)
    jobs = [
        {"schema": group["schema"], "texts": [text for test in group["tests"] for text in spellings(test["data"])]}
        for group in groups
    ]
    enforced = accepted = valid = invalid = 0
    for group, answer in zip(groups, walk(build_dir, byte_model, jobs), strict=True):
        name = f"{group['file']}: {group['description']}"
        refusal = answer.get("refusal", "")
        if CONTRADICTION in refusal:
            assert not any(test["valid"] for test in group["tests"]), name
        elif group["file"] == "bignum.json" and "does not fit in 64 bits" in refusal:
            continue
        elif refusal:
            keyword = REFUSAL.match(refusal)
            assert keyword and f'"{keyword[1]}":' in json.dumps(group["schema"]), f"{name}: {refusal}"
            continue

        enforced += 1
        verdicts = iter(answer.get("accepted", itertools.repeat(False)))
        for test in group["tests"]:
            is_accepted = any([next(verdicts) for _ in spellings(test["data"])])
            assert test["valid"] or not is_accepted, f"{name}: {test['description']}"
            accepted += is_accepted
            valid += test["valid"]
            invalid += not test["valid"]

    print(f"\n{part}: {enforced} of {len(groups)} enforced; {invalid} invalid rejected; {accepted} of {valid} accepted")
    assert enforced >= least_enforced and accepted >= least_accepted


def test_walks_through_the_suite_are_valid(build_dir, data_dir, byte_model):
    # Python's expressions have no \p.
    schemas = [group["schema"] for group in suite_groups(data_dir, ".") if "\\p" not in json.dumps(group["schema"])]
    answers = walk(build_dir, byte_model, [{"schema": schema, "walks": 8} for schema in schemas])
    for schema, answer in zip(schemas, answers, strict=True):
        assert answer["walks"] or "refusal" in answer, schema
        for text in answer["walks"]:
            assert is_valid(schema, json.loads(text)), f"{schema}: {text}"
    print(f"\n{sum(len(answer['walks']) for answer in answers)} walks")


# ---- Random schemas --------------------------------------------------------------------------------------------------

NUMBERS = [-100, -12.5, -1, -0.25, 0, 0.001, 0.3, 1, 2, 9, 10, 12.75, 99, 1000]
TEXTS = ["", "a", "b", "ab", "abab", "ba", "a1", "12", "é", "a\nb", '"', "😀b"]
NAMES = ["a", "b", "ab", "é"]
PATTERNS = ["^a", "b$", "^(ab)+$", "^[^a]*$", "[0-9]", "^.{2,3}$", "^(a|b{2})?$", "^(?!a)(?=.*b)", "é|😀", '^["\\n]+$']
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng: random.Random, depth: int = 2) -> Any:
    kind = rng.randrange(5 if depth else 3)
    if kind == 3:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 4:
        return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(4))}
    return rng.choice([[None, True, False], NUMBERS, TEXTS][kind])


def random_schema(rng: random.Random, depth: int, may_recur: bool = False) -> Any:
    def part() -> Any:
        return random_schema(rng, depth - 1, True)

    def branches() -> list:
        return [random_schema(rng, depth - 1, may_recur) for _ in range(rng.randint(1, 3))]

    if may_recur and rng.random() < 0.15:
        return rng.choice([True, False, {"$ref": "#"}])
    counts = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    makers = {
        **dict.fromkeys(counts, lambda: rng.randrange(4)),
        **dict.fromkeys(bounds, lambda: rng.choice(NUMBERS)),
        "multipleOf": lambda: rng.choice([0.25, 0.1, 2, 3, 10]),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": lambda: rng.sample(NAMES, rng.randrange(3)),
    }
    if depth > 0:
        makers |= dict.fromkeys(("items", "additionalProperties", "propertyNames"), part)
        makers |= dict.fromkeys(("allOf", "anyOf", "oneOf"), branches)
        makers["prefixItems"] = lambda: [part() for _ in range(rng.randint(1, 2))]
        makers["properties"] = lambda: {name: part() for name in rng.sample(NAMES, rng.randint(1, 3))}
        makers["patternProperties"] = lambda: {rng.choice(PATTERNS): part()}

    schema = {name: makers[name]() for name in rng.sample(sorted(makers), rng.randrange(7))}
    if rng.random() < 0.6:
        schema["type"] = rng.sample(TYPES, rng.randint(1, 3))
    if rng.random() < 0.1:
        schema["enum"] = [random_value(rng) for _ in range(6)]
    return schema


def test_random_schemas_agree_with_jsonschema(build_dir, byte_model):
    rng = random.Random(1)
    schemas = [random_schema(rng, 2) for _ in range(1200)]
    values = [random_value(rng) for _ in range(25)]
    texts = [spell(value) for value in values]
    jobs = [
        {"schema": schema, "texts": texts, "walks": 5, "any_order": index % 2 == 1}
        for index, schema in enumerate(schemas)
    ]

    checked = 0
    for job, answer in zip(jobs, walk(build_dir, byte_model, jobs), strict=True):
        schema = job["schema"]
        if REFUSAL.match(answer.get("refusal", "")):
            continue
        for text in answer["walks"]:
            # Python's $ also matches before a last line end, so it may apply patternProperties to other keys.
            is_in_doubt = "patternProperties" in str(schema) and re.search(r'(\\n|\\u000[aA])":', text)
            assert is_in_doubt or is_valid(schema, json.loads(text)), f"{schema}: {text}"
        for value, is_accepted in zip(values, answer.get("accepted", [False] * len(values)), strict=True):
            if is_accepted or "{" not in spell(value):  # an object's keys may be in another order, or not be invited
                assert is_accepted == is_valid(schema, value), f"{schema}: {value}"
        checked += len(answer["walks"])
    assert checked > 3000


# ---- What people send ------------------------------------------------------------------------------------------------


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "très grand"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(ge=1, le=9, description="How many are left")


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = pydantic.Field(gt=0, lt=1)
    friend: Annotated["Cat | Dog", pydantic.Field(discriminator="kind")] | None = None


class Owner(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=2, max_length=6, pattern=r"^\p{Lu}\p{Ll}+$")
    key: uuid.UUID
    born: datetime.date
    seen: datetime.datetime
    wakes: datetime.time
    addresses: tuple[ipaddress.IPv4Address, ipaddress.IPv6Address]
    pets: list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]] = pydantic.Field(min_length=1, max_length=3)
    counts: dict[Size, Annotated[int, pydantic.Field(multiple_of=5)]]
    heirs: list["Owner"] = pydantic.Field([], max_length=0)
    note: str | None = None
    sizes: set[Size]
    keys: tuple[pydantic.UUID1, pydantic.UUID5]
    photo: pydantic.Base64Bytes


def test_walks_through_a_pydantic_model_load(build_dir, byte_model):
    (answer,) = walk(build_dir, byte_model, [{"schema": Owner.model_json_schema(), "walks": 200}])
    assert len(answer["walks"]) > 150, answer
    for text in answer["walks"]:
        Owner.model_validate_json(text)


@pytest.mark.parametrize("step", [7, 60, 1024, 3600, 86400, 1000000, 0.125, 3.6])
def test_just_the_multiples_of_a_large_step_are_accepted(build_dir, byte_model, step):
    schema = {"type": "number", "multipleOf": step, "minimum": -(2**53) + 1, "maximum": 2**53 - 1}
    rng = random.Random(1)
    exact = decimal.Decimal(str(step))
    numbers = [exact * rng.randint(-(10**size), 10**size) / part for size in range(1, 9) for part in (1, 1, 2, 5, 10)]
    texts = [format(number.normalize() + 0, "f") for number in numbers]
    (answer,) = walk(build_dir, byte_model, [{"schema": schema, "texts": texts, "walks": 20}])
    assert answer["accepted"] == [number % exact == 0 for number in numbers]
    assert answer["walks"] and not any(decimal.Decimal(text) % exact for text in answer["walks"])


ZOD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "email": {
            "type": "string",
            "format": "email",
            "pattern": r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
            r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$",
            "maxLength": 20,
        },
        "age": {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        "pair": {"type": "array", "items": [{"type": ["string", "null"]}, {"const": 1.5}], "additionalItems": False},
        "tags": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "boolean"}},
        "size": {"allOf": [{"$ref": "#/definitions/size"}], "default": "s"},
        "again": {"anyOf": [{"not": {}}, {"$ref": "#/properties/size"}]},
    },
    "required": ["email", "age", "pair", "tags", "size"],
    "additionalProperties": False,
    "definitions": {"size": {"type": "string", "enum": ["s", "m", "日本"]}},
}


@pytest.mark.parametrize("vocabulary", ["gpt-2", "phi-3"])
def test_walks_through_real_vocabularies_are_valid(build_dir, data_dir, vocabulary):
    model = data_dir / "vocab" / f"ggml-vocab-{vocabulary}.gguf"
    (answer,) = walk(build_dir, model, [{"schema": ZOD, "walks": 15}])
    assert len(answer["walks"]) == 15, answer
    for text in answer["walks"]:
        assert is_valid(ZOD, json.loads(text), jsonschema.Draft7Validator), text
