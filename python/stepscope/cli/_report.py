"""Say where a run's time went, and how each process ended."""

from __future__ import annotations

import argparse
import os
import sys

from .._render._json import print_json
from .._render._report_operators import SORT_KEYS, sort_operators
from .._render._terminal import Terminal
from ._options import add_run_arguments, add_scheduler_argument, duration, open_run, print_warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TextIO


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, steps=False)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print all of it as JSON")
    form.add_argument(
        "--markdown", action="store_true", help="print its first screen, for an issue"
    )
    parser.add_argument("--html", metavar="FILE", help="write the viewer's page as one file")
    parser.add_argument(
        "--last", type=duration, metavar="TIME", help="only the steps of the last 30s, 5m, 2h, ..."
    )
    parser.add_argument(
        "--sort-operators",
        choices=SORT_KEYS,
        help="default: self-device where there are kernels, else self",
    )
    parser.add_argument(
        "--top-operators", type=_count, default=10, metavar="N", help="how many (default: 10)"
    )
    add_scheduler_argument(parser)


def run(options: argparse.Namespace) -> int:
    if options.html and options.last:
        raise ValueError("--html shows the whole run, so it does not go with --last")
    opened = open_run(options.run, options.attempt)
    report = opened._report(options.ranks, options.last, options.scheduler)
    if options.html:
        from .._util._output import whole_file
        from .._viewer._file import as_page

        target = os.path.expanduser(options.html)
        opened._refuse_to_replace(target)
        with whole_file(target) as file:
            file.write(as_page(opened, options.ranks, report).encode())
    if options.json:
        sort_operators(report["operators"], options.sort_operators)
        print_warnings(report["warnings"])
        print_json(report)
    elif options.markdown:
        from .._render._report_text import render_markdown

        print_warnings(report["warnings"])
        terminal = Terminal(sys.stdout)
        terminal.show(render_markdown(report, terminal))
    elif options.html:
        print_warnings(report["warnings"])
    else:
        show(report, sys.stdout, options.sort_operators, options.top_operators)
    return 0


def show(
    report: dict[str, Any], stream: TextIO, order: str | None = None, top_operators: int = 10
) -> None:
    from .._render._report_text import render

    sort_operators(report["operators"], order)
    # The text begins with what is missing, so the same screen is not told twice.
    said = report["missing"] if stream is sys.stderr or stream.isatty() else ()
    print_warnings([warning for warning in report["warnings"] if warning not in said])
    terminal = Terminal(stream)
    terminal.show(render(report, terminal, top_operators))


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a count")
    return int(text)
