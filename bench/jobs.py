"""Choosing among a benchmark's jobs, running them, and keeping its page up to date."""

import argparse
import signal
import sys
import time
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import page
from processes import BenchError, say
from results import Entries, Results

PROGRAM = Path(sys.argv[0]).name

Jobs = dict[str, Callable[[], Any]]


def add_job_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--results", type=Path, required=True, metavar="FILE", help="keeps each finished job, so that a run can resume")
    add("--write", type=Path, metavar="PAGE", help="put the tables into this page")
    add("--only", nargs="+", metavar="JOB", help="run these, finished or not. A name may have wildcards")
    add("--skip", nargs="+", metavar="JOB", default=[], help="leave these out. With '*', only the page is made")
    add("--list", action="store_true", help="list the jobs, and run none")


def listing(jobs: Jobs, results: Results) -> str:
    finished = results.read()
    return "\n".join(name + " (finished)" * (name in finished) for name in jobs)


def matching(jobs: Jobs, patterns: list[str]) -> list[str]:
    names = []
    for pattern in patterns:
        found = [name for name in jobs if fnmatchcase(name, pattern)]
        if not found:
            raise BenchError(f"no job is named like {pattern!r}: --list shows them")
        names += found
    return list(dict.fromkeys(names))


def chosen(jobs: Jobs, results: Results, options: argparse.Namespace) -> list[str]:
    finished, skipped = results.read(), matching(jobs, options.skip)
    names = matching(jobs, options.only) if options.only else [name for name in jobs if name not in finished]
    return [name for name in names if name not in skipped]


def run_jobs(jobs: Jobs, names: list[str], results: Results, after_each: Callable[[], object]) -> list[str]:
    """Returns the names of those that failed. One failure does not cost the rest of a long run."""
    failed = []
    for name in names:
        say(name)
        start = time.monotonic()
        try:
            results.save(name, jobs[name]())
        except (BenchError, OSError) as error:
            say(f"{PROGRAM}: {name}: {error}")
        except (ValueError, LookupError) as error:
            say(f"{PROGRAM}: {name}: a program's output was not as expected: {error!r}")
        else:
            say(f"  took {time.monotonic() - start:.0f} s")
            after_each()
            continue
        failed.append(name)
    return failed


def run_suite(
    jobs: Jobs, results: Results, options: argparse.Namespace, start_mark: str, render: Callable[[Entries], str]
) -> list[str]:
    """Does what the options of `add_job_options` ask, and returns the names of the jobs that failed."""
    if options.list:
        print(listing(jobs, results))
        return []

    def publish() -> str:
        tables = render(results.read())
        if options.write:
            page.rewrite(options.write, start_mark, tables)
        return tables

    names = chosen(jobs, results, options)
    if options.write:
        page.split_page(options.write, start_mark)  # a wrong page fails now, and not after the first job
    failed = run_jobs(jobs, names, results, publish)
    print(publish(), end="")
    return failed


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def exit_status(work: Callable[[], list[str]]) -> int:
    """`work` returns the names of the jobs that failed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the stopped programs are ended too
    try:
        failed = work()
    except (BenchError, OSError) as error:
        say(f"{PROGRAM}: {error}")
        return 1
    except KeyboardInterrupt:
        say(f"{PROGRAM}: stopped. The finished jobs are kept.")
        return 130
    if failed:
        say(f"{PROGRAM}: these jobs failed: {' '.join(failed)}")
    return 1 if failed else 0
