#!/usr/bin/env python3
"""Measures Quern against its peers, in turns, and writes the tables and the chart of a page.

docs/performance.md has the dense suite, and docs/performance-families.md the other.
They say how to prepare the peers and the models. Timed jobs need the machine to themselves.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import accuracy
import chart
import dense_page
import family_page
import family_studies
import flag_search
import race_tables
import studies
import targets
from jobs import Jobs, add_job_options, exit_status, positive, run_suite
from lab import Lab
from processes import BenchError
from programs import BUILT_QUERN
from race import race
from results import Entries, Results
from targets import IK_LLAMA_CPP, LLAMA_CPP, MAIN, OPENVINO, QUERN, SMALL


def accuracy_jobs(lab: Lab, results: Results, rows: Sequence[targets.Row]) -> Jobs:
    def openvino_perplexity(row: targets.Row) -> Any:
        return accuracy.openvino_perplexity(lab, row, results.read())

    native = [row for row in rows if not row.avx2]
    jobs: Jobs = {f"batches/{row.name}": partial(accuracy.same_logits, lab, row) for row in rows}
    jobs |= {f"perplexity/{QUERN}/{row.name}": partial(accuracy.quern_perplexity, lab, row) for row in rows}
    jobs |= {f"perplexity/{LLAMA_CPP}/{row.name}": partial(accuracy.llama_cpp_perplexity, lab, row) for row in native}
    if (OPENVINO, False) in lab.peer_paths:
        jobs |= {f"perplexity/{OPENVINO}/{row.name}": partial(openvino_perplexity, row) for row in native}
    return jobs


def dense_jobs(lab: Lab, results: Results) -> Jobs:
    """The timed jobs come first, and among them the rows without a target come last."""
    jobs: Jobs = {f"speed/{row.name}": partial(race, lab, row) for row in targets.ROWS if row.targets[0].ratio}
    jobs |= {f"start/{kind}": partial(studies.start_up, lab, kind) for kind in targets.QUANTIZED}
    jobs |= {f"speculation/{task}": partial(studies.speculation, lab, task) for task in targets.SPECULATION}
    jobs["disable/small"] = partial(studies.optimizations, lab, SMALL, "Q8_0", 1)
    jobs["disable/main"] = partial(studies.optimizations, lab, MAIN, "Q4_0", 4)
    jobs["types"] = partial(studies.tensor_types, lab)
    jobs["scaling"] = partial(studies.scaling, lab)
    jobs |= {f"speed/{row.name}": partial(race, lab, row) for row in targets.ROWS if not row.targets[0].ratio}

    def quantized_file(family: str, kind: str) -> Any:
        return accuracy.quantized_file(lab, family, kind, results.read())

    jobs |= accuracy_jobs(lab, results, targets.ACCURACY_ROWS)
    return jobs | {f"quantize/{'-'.join(file)}": partial(quantized_file, *file) for file in targets.QUANTIZED_FILES}


def family_jobs(lab: Lab, results: Results) -> Jobs:
    rows = targets.FAMILY_ROWS
    jobs: Jobs = {
        flag_search.job_name(row, peer): partial(flag_search.search, lab, row, peer)
        for row in rows
        for peer in lab.peers()
        if peer.source(lab.model(row.family, row.type))
    }
    jobs |= {f"speed/{row.name}": partial(race, lab, row, partial(flag_search.kept, results, row)) for row in rows}
    jobs["scan"] = partial(family_studies.scan, lab)
    jobs["context"] = partial(family_studies.long_context, lab)
    jobs["loading"] = partial(family_studies.loading, lab)
    return jobs | accuracy_jobs(lab, results, [targets.FAMILY_ACCURACY_ROW])


@dataclass(frozen=True)
class Suite:
    list_jobs: Callable[[Lab, Results], Jobs]
    rows: Sequence[targets.Row]
    render: Callable[[Entries, int, str], str]
    start_mark: str  # of its own, so that it cannot write over another's tables


SUITES = {
    "dense": Suite(dense_jobs, targets.ROWS, dense_page.render, dense_page.START_MARK),
    "families": Suite(family_jobs, targets.FAMILY_ROWS, family_page.render, family_page.START_MARK),
}


def render(suite: Suite, chunks: int, path: Path | None, entries: Entries) -> str:
    """Also draws the chart, beside the page."""
    picture = (path or Path("performance.md")).with_suffix(".svg")
    if path and race_tables.limits_seen(entries, suite.rows):
        picture.write_text(chart.draw(list(race_tables.speed_lines(entries, suite.rows))))
    return suite.render(entries, chunks, picture.name)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--models", type=Path, required=True, metavar="FOLDER")
    add("--threads", type=positive, required=True)
    add("--suite", choices=list(SUITES), default="dense", help="the jobs, and the page that they fill")
    add("--quern", type=Path, default=BUILT_QUERN, metavar="PROGRAM")
    for peer in ("llama-cpp", "ik-llama-cpp"):
        add(f"--{peer}", type=Path, metavar="FOLDER", help="of its programs, built for this processor")
        add(f"--{peer}-avx2", type=Path, metavar="FOLDER", help="of its llama-bench, built for AVX2")
    add("--openvino", type=Path, metavar="PYTHON", help="a Python that has openvino-genai")
    add("--text", type=Path, metavar="FILE", help="for perplexity")
    add_job_options(parser)
    add("--rounds", type=positive, default=5)
    add("--chunks", type=positive, default=16)
    add("--main", default=MAIN, metavar="NAME", help=f"a model to use in place of {MAIN}")
    add("--shrink", type=positive, default=1, metavar="N", help="divide the token counts by N, to check a setup")
    return parser.parse_args()


def make_lab(options: argparse.Namespace) -> Lab:
    paths = {
        (LLAMA_CPP, False): options.llama_cpp,
        (LLAMA_CPP, True): options.llama_cpp_avx2,
        (IK_LLAMA_CPP, False): options.ik_llama_cpp,
        (IK_LLAMA_CPP, True): options.ik_llama_cpp_avx2,
        (OPENVINO, False): options.openvino,
    }
    for path in (options.models, options.quern, options.text, *paths.values()):
        if path and not path.exists():
            raise BenchError(f"{path} does not exist")
    given = {key: path.absolute() for key, path in paths.items() if path}
    counts = (options.threads, options.rounds, options.chunks, options.shrink)
    return Lab(options.models.absolute(), options.quern.absolute(), *counts, options.main, options.text, given)


def compare(options: argparse.Namespace) -> list[str]:
    lab = make_lab(options)
    results = Results(options.results, {"main": lab.main_family, "shrink": lab.shrink, "chunks": lab.chunks})
    suite = SUITES[options.suite]
    tables = partial(render, suite, lab.chunks, options.write)
    return run_suite(suite.list_jobs(lab, results), results, options, suite.start_mark, tables)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: compare(parse_options())))
