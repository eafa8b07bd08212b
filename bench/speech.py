#!/usr/bin/env python3
"""Measures Quern's transcription against its peers and transformers, and writes the tables of a page.

docs/performance-speech.md says how to prepare the peers and the models. Timed jobs need the machine to themselves.
"""

import argparse
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import speech_accuracy
import speech_page
import speech_studies
from jobs import Jobs, add_job_options, exit_status, positive, run_suite
from processes import BenchError
from programs import BUILT_QUERN, Quern
from results import Results
from speech_lab import SpeechLab
from speech_race import race
from speech_targets import ACCURACY_SIZES, CASES
from targets import QUERN


def list_jobs(lab: SpeechLab, other_quants: list[str]) -> Jobs:
    """The timed jobs come first."""
    jobs: Jobs = {case.job: partial(race, lab, case) for case in CASES}
    jobs["state-init"] = partial(speech_studies.state_init, lab)
    jobs["memory"] = partial(speech_studies.memory, lab)
    for size in ACCURACY_SIZES:
        jobs[f"text/{size}"] = partial(speech_accuracy.same_text, lab, size)
        for quant in (lab.quant, *other_quants):
            jobs[f"errors/{size}/{quant}"] = partial(speech_accuracy.error_rates, lab, size, quant)
    return jobs


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--models", type=Path, required=True, metavar="FOLDER")
    add("--data", type=Path, required=True, metavar="FOLDER", help="of clips, with their transcripts.tsv")
    add("--work", type=Path, required=True, metavar="FOLDER", help="for long recordings, and transformers' texts")
    add("--python", type=Path, required=True, metavar="PROGRAM", help="a Python that has bench/requirements.txt")
    add("--threads", type=positive, required=True)
    add("--quern", type=Path, default=BUILT_QUERN, metavar="PROGRAM")
    add("--quant", default="Q8_N", metavar="TYPE", help="Quern's precision")
    others = f"more precisions for the jobs under errors/. '{speech_accuracy.FULL}' is the model's own"
    add("--also-quant", nargs="+", default=[], metavar="TYPE", help=others)
    add("--whisper-cpp", type=Path, metavar="FOLDER", help="of its programs, built for this processor")
    add_job_options(parser)
    add("--rounds", type=positive, default=5)
    add("--shrink", type=positive, default=1, metavar="N", help="divide the long recordings by N, to check a setup")
    return parser.parse_args()


def make_lab(options: argparse.Namespace) -> SpeechLab:
    for path in (options.models, options.data, options.python, options.quern, options.whisper_cpp):
        if path and not path.exists():
            raise BenchError(f"{path} does not exist")
    options.work.mkdir(parents=True, exist_ok=True)
    paths = (path.absolute() for path in (options.models, options.data, options.work, options.python))
    models, data, work, python = paths
    quern = Quern(QUERN, options.quern.absolute(), options.threads)
    whisper_cpp = options.whisper_cpp and options.whisper_cpp.absolute()
    return SpeechLab(models, data, work, python, whisper_cpp, quern, options.quant, options.rounds, options.shrink)


def measure(options: argparse.Namespace) -> list[str]:
    with closing(make_lab(options)) as lab:
        results = Results(options.results, {"suite": "speech", "shrink": lab.shrink})
        jobs = list_jobs(lab, options.also_quant)
        return run_suite(jobs, results, options, speech_page.START_MARK, speech_page.render)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: measure(parse_options())))
