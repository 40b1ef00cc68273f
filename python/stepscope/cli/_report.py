"""Say where a run's time went, and how each process ended."""

from __future__ import annotations

import argparse
import math
import re
import sys

from ._terminal import Terminal, printable

_NS_PER_UNIT = {"ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9, "d": 86400e9}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's directory, or one .steps file")
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")
    parser.add_argument(
        "--last", type=_duration, metavar="TIME", help="only the steps of the last 30s, 5m, 2h, ..."
    )
    parser.add_argument("--attempt", help="a number, an id or 'all' (default: the latest)")
    parser.add_argument("--ranks", help="only these ranks, such as 0 or 0-3,8")


def run(options: argparse.Namespace) -> int:
    from .._run import Run
    from ._report_text import render

    report = Run(options.run, options.attempt)._report(options.ranks, options.last)
    for warning in report["warnings"]:
        print(f"stepscope: warning: {printable(warning)}", file=sys.stderr)
    if options.json:
        import json

        print(json.dumps(_strict(report), indent=1))
    else:
        terminal = Terminal(sys.stdout)
        terminal.show(render(report, terminal))
    return 0


def _duration(text: str) -> int:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)", text.strip().lower())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 30s, 5m or 2h")
    return int(float(match[1]) * _NS_PER_UNIT[match[2]])


def _strict(value: object) -> object:
    """JSON has no NaN or infinity; they become the strings "nan", "inf" and "-inf"."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value
