"""What the commands that read a run share."""

from __future__ import annotations

import argparse
import sys

from .._text import printable


def add_run_arguments(parser: argparse.ArgumentParser, *, steps: bool) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's directory, or one .steps file")
    parser.add_argument("--attempt", help="a number, an id or 'all' (default: the latest)")
    parser.add_argument("--ranks", help="only these ranks, such as 0 or 0-3,8")
    if steps:
        parser.add_argument("--steps", help="only these steps, such as 100-200 or eval:7")


def print_warnings(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print(f"stepscope: warning: {printable(warning)}", file=sys.stderr)
