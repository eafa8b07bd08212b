"""`quern bench`: the work behind its figures, and its formats. Nothing here judges a speed."""

import csv
import io
import json
import re
import shutil
import statistics

import pytest

from driving import Terminal


def test_the_default_tests_are_llama_benchs(cli, tiny_gguf):
    rows = json.loads(cli.ok("bench", "-m", tiny_gguf, "-t", 1, "-o", "json").out)
    tests = [(row["n_prompt"], row["n_gen"], row["n_depth"], len(row["samples_ts"])) for row in rows]
    assert tests == [(512, 0, 0, 5), (0, 128, 0, 5)]


def test_lists_and_ranges_give_every_combination(cli, tiny_gguf):
    flags = ["-p", "2-8*2", "-p", "3", "-n", "1-5+4", "-pg", "6,7", "-d", "0,9", "-t", "1,2", "-r", "1", "-o", "jsonl"]
    rows = [json.loads(line) for line in cli.ok("bench", tiny_gguf, *flags).out.splitlines()]
    names = ["pp2", "pp4", "pp8", "pp3", "tg1", "tg5", "pp6+tg7"]
    expected = [(threads, name + depth) for threads in (1, 2) for depth in ("", " @ d9") for name in names]
    assert [(row["n_threads"], row["test"]) for row in rows] == expected


def test_rows_name_the_cache_types(cli, tiny_gguf):
    arguments = ("bench", tiny_gguf, "-p", 2, "-n", 0, "-r", 1, "-t", 1, "-ctv", "Q8_0")
    [row] = json.loads(cli.ok(*arguments, "-o", "json").out)
    assert (row["type_k"], row["type_v"]) == ("f16", "q8_0")
    table = cli.ok(*arguments).text
    assert "type_v" in table and "q8_0" in table and "type_k" not in table


def test_the_figures_follow_from_the_samples(cli, tiny_gguf):
    [row] = json.loads(cli.ok("bench", tiny_gguf, *["-p", "0", "-n", "10", "-np", "3", "-r", "4", "-o", "json"]).out)
    rates = [30e9 / nanoseconds for nanoseconds in row["samples_ns"]]
    assert row["samples_ts"] == pytest.approx(rates, rel=1e-3)
    assert row["avg_ts"] == pytest.approx(statistics.mean(row["samples_ts"]))
    assert row["stddev_ts"] == pytest.approx(statistics.stdev(row["samples_ts"]), abs=1e-3)
    assert row["avg_ns"] == pytest.approx(statistics.mean(row["samples_ns"]), abs=2)


def test_the_latencies_add_up_to_the_time_of_a_run(cli, tiny_gguf):
    arguments = ("bench", tiny_gguf, "-p", 30, "-n", 10, "-pg", "20,5", "-d", 70, "-r", 2, "-o")
    rows = json.loads(cli.ok(*arguments, "json").out)
    assert [row["next_token_ms"] is None for row in rows] == [True, False, False]
    for row, later_tokens in zip(rows, (0, 9, 5), strict=True):
        milliseconds = row["first_token_ms"] + later_tokens * (row["next_token_ms"] or 0)
        assert milliseconds == pytest.approx(row["avg_ns"] / 1e6, abs=1e-4)

    rows = list(csv.DictReader(io.StringIO(cli.ok(*arguments, "csv", "-np", 2).text)))
    assert [row["next_token_ms"] == "" for row in rows] == [True, False, False]
    assert all(float(row["first_token_ms"]) > 0 for row in rows)


@pytest.mark.parametrize(
    ("flags", "steps", "cached"),
    [
        ("-p 0 -n 10", 1 + 3 * 10, 0),
        ("-p 0 -n 10 --no-warmup", 3 * 10, 0),
        ("-p 40 -n 0 -ub 16", 4 * 3, 0),
        ("-p 0 -n 0 -pg 8,5 --no-warmup", 3 * 6, 0),
        ("-p 0 -n 10 -np 4 --no-warmup", 3 * 10, 0),
        ("-p 0 -n 10 -d 70 --no-warmup", 1 + 3 * 10, 2 * 70),
        ("-p 8 -n 0 -d 70 --no-warmup", 1 + 3, 2 * 70),
        ("-p 8 -n 0 -d 70 --no-warmup --disable prefix-cache", 3 * 2, 0),
    ],
)
def test_each_test_does_the_work_that_it_names(cli, tiny_gguf, flags, steps, cached):
    stats = cli.stats("bench", tiny_gguf, "-r", 3, *flags.split())
    assert (stats["steps"], stats["cached_tokens"]) == (steps, cached)


def test_parallel_sequences_start_from_their_depth_or_say_why_not(cli, tiny_gguf):
    arguments = ("bench", tiny_gguf, *["-p", "5", "-n", "3", "-d", "70", "-np", "3", "-r", "2", "-o", "json"])
    assert [row["test"] for row in json.loads(cli.ok(*arguments).out)] == ["pp5 @ d70", "tg3 @ d70"]
    assert "prefix cache" in cli.fails(1, *arguments, "--disable", "prefix-cache")


def test_an_awkward_file_name_stays_one_field_in_every_format(cli, tiny_gguf, tmp_path):
    name = '=a,"b"|\n.gguf'
    shutil.copy(tiny_gguf, tmp_path / name)
    arguments = ("bench", name, "-p", 4, "-n", 0, "-r", 1, "-o")

    assert json.loads(cli.ok(*arguments, "json").out)[0]["model_filename"] == name
    [row] = csv.DictReader(io.StringIO(cli.ok(*arguments, "csv").text))
    assert (row["model_filename"], row["n_prompt"]) == ("'" + name, "4")
    header, rule, values = (re.split(r"(?<!\\)\|", line) for line in cli.ok(*arguments, "md").text.splitlines())
    assert len(header) == len(rule) == len(values)
    assert re.fullmatch(r" +pp4 ; +[\d.]+ ± 0.00 ; +[\d.]+ ; +;", ";".join(values[-5:]))


def test_a_later_failure_leaves_valid_json(cli, tiny_gguf):
    outcome = cli.call("bench", "-m", f"{tiny_gguf},absent.gguf", "-p", 4, "-n", 0, "-r", 1, "-o", "json")
    assert outcome.status == 1 and len(json.loads(outcome.out)) == 1


def test_progress_is_shown_on_a_terminal_or_on_request(cli, tiny_gguf):
    arguments = ("bench", tiny_gguf, "-p", 4, "-n", 0, "-r", 2)
    assert cli.ok(*arguments).err == ""
    assert "pp4: run 2 of 2" in cli.ok(*arguments, "--progress").err
    with Terminal(cli, *arguments) as terminal:
        terminal.expect(r"\[#+-+\]  50% pp4: run 2 of 2.*\r\x1b\[K\| model")
