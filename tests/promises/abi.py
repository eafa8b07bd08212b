"""What a compiled program relies on in a header, for 64-bit Linux. clang parses it, and a program prints its layout."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Callers allocate these and do not say their size, so they cannot grow.
FIXED = ("quern_error", "quern_logit_bias")


def type_of(node: Any) -> str:
    return str(node["type"]["qualType"]).replace("_Bool", "bool")


def describe(node: Any) -> Iterator[tuple[str, str | None]]:
    """Each fact of a declaration, with the C expression for any number that ends it."""
    kind, name, members = node["kind"], node.get("name", ""), node.get("inner", [])
    if kind == "EnumDecl":
        for constant in (member["name"] for member in members if member["kind"] == "EnumConstantDecl"):
            if constant.startswith("QUERN_"):
                yield f"constant {constant} =", constant
    elif not name.startswith("quern_"):
        return
    elif kind == "FunctionDecl":
        yield f"function {name}: {type_of(node)}", None
    elif kind == "TypedefDecl":
        yield f"typedef {name}: {type_of(node)}", None
    elif kind == "RecordDecl":
        fields = [member for member in members if member["kind"] == "FieldDecl"]
        for place, field in enumerate(fields):
            offset = f"offsetof({name}, {field['name']})"
            yield f"struct {name} field {place:02}: {field['name']}, {type_of(field)}, at", offset
        if name in FIXED:
            yield f"struct {name} has {len(fields)} fields, and the size", f"sizeof({name})"


def facts_of(header: Path, scratch: Path) -> list[str]:
    tree = json.loads(subprocess.check_output(["clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", header]))
    prints = [
        f'printf("{text} %lld\\n", (long long){number});' if number else f'puts("{text}");'
        for node in tree["inner"]
        for text, number in describe(node)
    ]
    source = "\n".join([f'#include "{header}"', "#include <stdio.h>", "int main(void) {", *prints, "}"])
    subprocess.run(["cc", "-x", "c", "-", "-o", scratch / "layout"], input=source, text=True, check=True)
    return subprocess.check_output([scratch / "layout"], text=True).splitlines()
