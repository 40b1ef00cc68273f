"""What the commands that read a run share."""

from __future__ import annotations

import argparse
import re
import sys

from .._text import printable

_NS_PER_UNIT = {"ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9, "d": 86400e9}


def add_run_arguments(parser: argparse.ArgumentParser, *, steps: bool) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        help="a run's directory, one .steps or .vor file, or a torch.profiler trace",
    )
    parser.add_argument("--attempt", help="a number, an id or 'all' (default: the latest)")
    parser.add_argument("--ranks", help="only these ranks, such as 0 or 0-3,8")
    if steps:
        parser.add_argument("--steps", help="only these steps, such as 100-200 or eval:7")


def add_scheduler_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="read the captures on this Dask cluster: tcp://HOST:PORT, or its scheduler file",
    )


def duration(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)", text.strip().lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 30s, 5m or 2h")
    return int(float(match[1]) * _NS_PER_UNIT[match[2]])


def print_warnings(warnings: list[str]) -> None:
    for warning in dict.fromkeys(warnings):
        print(f"stepscope: warning: {printable(warning)}", file=sys.stderr)
