"""Say what changed between two runs, or two sets of runs; a gate for CI."""

from __future__ import annotations

import argparse
import os
import re
import sys

from .._render._json import print_json
from .._render._terminal import Terminal
from ._options import open_run, print_warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._reading._run_reader import RunReader

_DEFAULT_THRESHOLD = 0.05
_GATE = {"regressed": 1, "inconclusive": 3}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "\n       ".join(
        f"%(prog)s {runs} [options]" for runs in ("[RUN]", "A B", "A1 A2 ... --vs B1 B2 ...")
    )
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        default=[],
        help="the run before, and the run after; or one run, for its latest two attempts."
        " RUN@2 is its second attempt",
    ).required = False
    parser.add_argument(
        "--vs", nargs="+", metavar="RUN", help="the runs after, where a side has several"
    )
    add_gate_arguments(parser)
    parser.add_argument(
        "--step-name", metavar="NAME", help="the steps to judge (default: those with the most time)"
    )
    parser.add_argument(
        "--attempt", help="a number, an id, or 'all' to take each as a run (default: the latest)"
    )
    parser.add_argument("--ranks", help="only these ranks, such as 0 or 0-3,8")


def add_gate_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-above",
        type=_percentage,
        metavar="PERCENT",
        help="exit 1 if steps got slower by more than this, such as 5%%, and 3 if it cannot tell",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print all of it as JSON")
    form.add_argument("--markdown", action="store_true", help="print it for a pull request")


def threshold_of(options: argparse.Namespace) -> float:
    return _DEFAULT_THRESHOLD if options.fail_above is None else float(options.fail_above)


def exit_status(verdict: str, options: argparse.Namespace) -> int:
    return 0 if options.fail_above is None else _GATE.get(verdict, 0)


def run(options: argparse.Namespace) -> int:
    from .._reading._comparison import diff
    from .._render._diff_text import summarize
    from .._render._summary import as_markdown, as_text

    a, b = _sides(options)
    result = diff(a, b, threshold_of(options), options.ranks)
    if options.step_name is not None:
        result["steps"].sort(key=lambda steps: steps["name"] != options.step_name)
        if result["steps"][0]["name"] != options.step_name:
            names = ", ".join(steps["name"] for steps in result["steps"][:8])
            raise ValueError(f"the runs share no steps named {options.step_name}, only {names}")
    judged = result["steps"][0]
    result = {"verdict": judged["verdict"], "step_name": judged["name"], **result}

    print_warnings(result["warnings"])
    terminal = Terminal(sys.stdout)
    if options.json:
        print_json(result)
    else:
        terminal.show((as_markdown if options.markdown else as_text)(summarize(result), terminal))
    return exit_status(result["verdict"], options)


def _sides(options: argparse.Namespace) -> list[list[RunReader]]:
    from .._reading._comparison import with_attempt_before

    if len(options.runs) < 2 and not options.vs:
        only = open_run(next(iter(options.runs), None), options.attempt)
        return [[attempt] for attempt in with_attempt_before(only)]
    if options.vs and options.runs:
        sides = [options.runs, options.vs]
    elif len(options.runs) == 2:
        sides = [_split(name) for name in options.runs]
    else:
        raise ValueError("give one run, two runs, or several a side: A1 A2 --vs B1 B2")
    return [[open_run(name, options.attempt) for name in side] for side in sides]


def _split(names: str) -> list[str]:
    path, _, attempt = names.rpartition("@")
    is_one = os.path.exists(names) or (os.path.exists(path) and "," not in attempt)
    return [names] if is_one else names.split(",")


def _percentage(text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)\s*%", text.strip())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a percentage such as 5%")
    return float(match[1]) / 100
