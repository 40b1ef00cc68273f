"""Set one step beside a typical one, and say what took the extra time."""

from __future__ import annotations

import argparse
import os
import sys

from .._render._json import print_json
from .._render._terminal import Terminal
from ._options import add_run_and_argument, open_run, print_warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_and_argument(parser, "step", "such as 7 or eval:7 (default: the slowest)", steps=False)
    parser.add_argument("--json", action="store_true", help="print all of it as JSON")


def _is_step(word: str) -> bool:
    return word.rpartition(":")[2].removeprefix("-").isdecimal() and not os.path.exists(word)


def _slowest(report: dict[str, Any]) -> str:
    """Of the name with the most time, and after its warm-up if any step is."""
    if not report["steps"]:
        raise ValueError("the run has no finished steps")
    name, slowest = report["steps"][0]["name"], report["steps"][0]["slowest"]
    warm_ups = [own["steps"] for own in report["warm_up"] if own["step_name"] == name]
    numbers = [own["step"] for own in slowest] or [report["steps"][0]["last_step"]]
    later = [n for n in numbers if not any(low <= n <= high for low, high in warm_ups)]
    return f"{name}:{(later or numbers)[0]}"


def run(options: argparse.Namespace) -> int:
    name, step = options.run, options.step
    if step is None and name is not None and _is_step(name):
        name, step = None, name
    opened = open_run(name, options.attempt)
    why = opened._why(
        _slowest(opened._report(options.ranks)) if step is None else step, options.ranks
    )
    print_warnings(why["warnings"])
    if options.json:
        print_json(why)
    else:
        from .._render._why_text import render

        terminal = Terminal(sys.stdout)
        terminal.show(render(why, terminal))
    return 0
