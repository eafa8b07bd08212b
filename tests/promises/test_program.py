"""Scripts that call the program go on working: its flags, and the fields of the JSON and CSV that it writes."""

import csv
import json

from ledger import columns, shape
from test_transcribe import LOW


def describe_option(option):
    value = option.get("value")
    is_optional = value and value.startswith("[") and value.endswith("]")
    yield "may take a value" if is_optional else "takes a value" if value else "takes no value"
    yield from (f"takes {choice}" for choice in option.get("choices", []))
    if "minimum" in option:
        yield f"takes {option['minimum']} to {option['maximum']}"
    if "help" in option:
        yield "has an effect"


def test_the_flags(promised, cli):
    table = json.loads(cli.ok("help", "--json").text)
    facts = [f"{name} {command['usage']}".strip() for name, command in table.items()]
    for name, command in table.items():
        for option in command["options"]:
            facts += [f"{name} {flag}: {fact}" for flag in option["names"] for fact in describe_option(option)]
    promised("flags", facts)


def test_the_fields(promised, cli, models):
    model = models / "aligned.gguf"
    run = "run", model, "-p", "Hello", "-n", 3, "--temp", 0, "--ignore-eos", "-t", 1, "--disable", "speculation"
    bench = "bench", model, "-p", 4, "-n", 4, "-r", 1, "-t", 1, "-o"
    transcribe = "transcribe", models / "speech", "-nf", "-t", 1, "--format", "json", "--word-timestamps"
    perplexity = "perplexity", model, "-f", "-", "-c", 16, "-t", 1, "--json"

    def lines(*arguments):
        return [json.loads(line) for line in cli.ok(*arguments).out.splitlines()]

    documents = {
        "run --stats": cli.stats(*run, "--profile", "profile.json"),
        "--profile .json": json.loads((cli.folder / "profile.json").read_text()),
        "transcribe json": json.loads(cli.ok(*transcribe, "--stats", "stats.json", input=LOW).out),
        "transcribe --stats": cli.read_stats(),
        "bench json": json.loads(cli.ok(*bench, "json").out),
        "bench jsonl": lines(*bench, "jsonl"),
        "perplexity --json": json.loads(cli.ok(*perplexity, input=b"Some text. " * 8).out),
        "tokenize": json.loads(cli.ok("tokenize", model, "-p", "Hello").out),
        "help --json": list(json.loads(cli.ok("help", "--json").out).values()),
    }
    facts = [fact for name, document in documents.items() for fact in shape(f"{name} $", document)]

    # Which figures are null depends on the processor.
    for row in lines("ops", "--perf", "--op", "add", "--json", "-t", 1):
        facts += [f"ops --perf --json, {'a timing' if 'op' in row else 'the limits'}: {key}" for key in row]

    cli.ok(*run, "--profile", "profile.csv")
    profile = (cli.folder / "profile.csv").read_text()
    facts += [*columns("--profile .csv", profile), *columns("bench csv", cli.ok(*bench, "csv").text)]
    for row in csv.DictReader(profile.splitlines()):
        facts += [f"--profile .csv {key}: {row[key]}" for key in ("phase", "status")]
    promised("fields", facts)
