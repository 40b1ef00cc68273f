"""Run SQL over a run's steps, scopes, metrics, events, samples and operators."""

from __future__ import annotations

import argparse
import sys

from ._options import add_run_arguments, print_warnings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, steps=True)
    parser.add_argument("sql", metavar="SQL", help="in DuckDB's dialect")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--format", choices=["table", "csv", "json"], help="default: table")
    for name in ("csv", "json"):
        output.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"--format {name}"
        )


def run(options: argparse.Namespace) -> int:
    from .._run import Run
    from ._progress import progress_bar
    from ._query_output import PRINTERS

    opened = Run(options.run, options.attempt)
    warnings: list[str] = []
    with (
        progress_bar("reading") as (show, clear),
        opened._query(options.sql, options.steps, options.ranks, warnings, show) as result,
    ):
        if sys.stdout.isatty():
            clear()
        PRINTERS[options.format or "table"](result)
    print_warnings(warnings)
    return 0
