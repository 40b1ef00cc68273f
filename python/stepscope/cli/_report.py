"""Say where a run's time went, and how each process ended."""

from __future__ import annotations

import argparse
import re
import sys

from ._json import strict
from ._options import add_run_arguments, print_warnings
from ._terminal import Terminal

_NS_PER_UNIT = {"ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9, "d": 86400e9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser, steps=False)
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    parser.add_argument(
        "--last", type=_duration, metavar="TIME", help="only the steps of the last 30s, 5m, 2h, ..."
    )


def run(options: argparse.Namespace) -> int:
    from .._run import Run
    from ._report_text import render

    report = Run(options.run, options.attempt)._report(options.ranks, options.last)
    print_warnings(report["warnings"])
    if options.json:
        import json

        print(json.dumps(strict(report), indent=1))
    else:
        terminal = Terminal(sys.stdout)
        terminal.show(render(report, terminal))
    return 0


def _duration(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)", text.strip().lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 30s, 5m or 2h")
    return int(float(match[1]) * _NS_PER_UNIT[match[2]])
