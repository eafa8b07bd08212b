"""Fixtures for the server: tiny models, servers of them, OpenAI's client and its specification."""

import functools
import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jsonschema
import openai
import pytest

from scripted import SCRIPTS, write_scripted
from serving import PATIENCE, Server
from tiny_files import write_tiny_model


@pytest.fixture(scope="session")
def tiny_model(build_dir, tmp_path_factory) -> Callable[[str], Path]:
    """The folder of a recipe in tests/fixtures/models, with random weights; or of "speech", which can transcribe."""

    @functools.cache
    def write(recipe: str) -> Path:
        path = tmp_path_factory.mktemp("models") / recipe
        return write_tiny_model(build_dir, recipe, path)

    return write


@pytest.fixture(scope="session")
def scripted(tmp_path_factory) -> Path:
    """A model that says scripted.SCRIPTS. write_scripted makes one with other scripts."""
    return write_scripted(tmp_path_factory.mktemp("models") / "scripted", SCRIPTS)


@pytest.fixture(scope="session")
def serve(quern) -> Callable[..., Server]:
    """`with serve(MODEL, FLAG...) as server:`"""
    return functools.partial(Server, quern)


@pytest.fixture(scope="session")
def server(serve, scripted) -> Iterator[Server]:
    """One of the scripted model, which all tests share."""
    with serve(scripted) as running:
        yield running


@pytest.fixture(scope="session")
def random_server(serve, tiny_model) -> Iterator[Server]:
    """One of a llama with random weights, whose replies depend on the prompt and the seed. Its context is 1024."""
    with serve(tiny_model("aligned")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server) -> Iterator[openai.OpenAI]:
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0, timeout=PATIENCE) as made:
        yield made


def allow_nulls(schema: Any) -> Any:
    """JSON Schema's way to say OpenAPI 3.0's `nullable`, which the specification still uses."""
    if isinstance(schema, list):
        return [allow_nulls(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    converted = {key: allow_nulls(value) for key, value in schema.items()}
    return {"anyOf": [{"type": "null"}, converted]} if schema.get("nullable") is True else converted


@pytest.fixture(scope="session")
def conforms(data_dir) -> Callable[[Any, str], Any]:
    """`conforms(value, "CreateChatCompletionResponse")` fails unless OpenAI's schema accepts it, and returns it."""
    specification = json.loads(gzip.decompress((data_dir / "openapi" / "openapi.json.gz").read_bytes()))
    components = {"schemas": allow_nulls(specification["components"]["schemas"])}

    @functools.cache
    def validator(name: str) -> Any:
        return jsonschema.Draft202012Validator({"$ref": f"#/components/schemas/{name}", "components": components})

    def check(value: Any, name: str) -> Any:
        validator(name).validate(value)
        return value

    return check
