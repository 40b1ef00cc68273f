"""Prove a change: run two commands in turns, a few steps at a time, and compare them."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time

from .._render._json import print_json, strict
from .._render._terminal import Terminal
from .._util._text import printable
from . import _diff, _run
from ._options import duration

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .._ab._blocks import Record

_BETWEEN_UPDATES = {True: 0.5, False: 10.0}  # seconds, by whether it is a terminal
_FAILED = 2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] 'COMMAND A' 'COMMAND B'"
    parser.add_argument(
        "commands", nargs="+", metavar="COMMAND", help="a shell's command line, before and after"
    )
    parser.add_argument(
        "-o", "--output", metavar="RUN", help="the run's directory (default: stepscope-runs/ab)"
    )
    _diff.add_gate_arguments(parser)
    parser.add_argument(
        "--time", type=duration, default="2m", help="stop by then at the latest (default: 2m)"
    )
    parser.add_argument(
        "--in-turn",
        action="store_true",
        help="alternate whole launches, if both do not fit at once",
    )
    parser.add_argument(
        "--step-name", metavar="NAME", help="the steps to count (default: those that train)"
    )
    _run.add_step_on_argument(parser)


class _Progress:
    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty()
        self._began = time.monotonic()
        self._due = self._began

    def show(self, record: Record) -> None:
        from .._render._ab_text import say_progress

        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _BETWEEN_UPDATES[self._is_live]
        line = say_progress(record.judge(is_last_look=True), time.monotonic() - self._began)
        sys.stderr.write(f"\r{line}\x1b[K" if self._is_live else f"{line}\n")
        sys.stderr.flush()

    def clear(self) -> None:
        sys.stderr.write("\r\x1b[K" * self._is_live)


def run(options: argparse.Namespace) -> int:
    from .._ab._result import describe
    from .._ab._side import SideError
    from .._ab._trial import Plan, Trial

    if len(options.commands) != 2 or not all(map(str.strip, options.commands)):
        raise ValueError("give two commands, each in quotes: 'python a.py' 'python b.py'")
    if options.time <= 0:
        raise ValueError("--time must be longer than 0")
    path, _ = _run.make_folder(options.output, "ab")
    ids: dict[str, str] = {}

    def environment_of(label: str) -> dict[str, str]:
        ids[label] = f"{label}-{os.urandom(3).hex()}"
        own = {"STEPSCOPE_ATTEMPT": ids[label], "STEPSCOPE_AB_STEPS": options.step_name or ""}
        return _run.environment(path, ids[label], options.step_on, own)

    plan = Plan(
        options.commands,
        environment_of,
        _diff.threshold_of(options),
        options.time / 1e9,
        options.in_turn,
    )
    progress = _Progress()
    trial = Trial(plan, progress.show)
    if signal.getsignal(signal.SIGINT) == signal.SIG_DFL:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        stopped = "verdict" if trial.run() else "time"
    except KeyboardInterrupt:
        stopped = "interrupt"
    except SideError as error:
        progress.clear()
        lines = [f"stepscope: {error}{'. Its last output:' * bool(error.output)}"]
        print(
            *map(printable, lines + [f"  {line}" for line in error.output]),
            sep="\n",
            file=sys.stderr,
        )
        return _FAILED
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    progress.clear()
    result = describe(trial, plan, path, ids, stopped) if trial.record.pairs else None
    if result is not None:
        _show(result, options)
    if result is None or stopped == "interrupt":
        sys.stdout.flush()
        os.kill(os.getpid(), signal.SIGINT)
        return _FAILED
    return _diff.exit_status(result["verdict"], options)


def _show(result: dict[str, Any], options: argparse.Namespace) -> None:
    import json

    from .._reading._comparison import AB_RESULT
    from .._render._ab_text import summarize
    from .._render._summary import as_markdown, as_text

    if options.json:
        print_json(result)
    else:
        terminal = Terminal(sys.stdout)
        terminal.show((as_markdown if options.markdown else as_text)(summarize(result), terminal))
    with open(os.path.join(result["path"], AB_RESULT), "w", encoding="utf-8") as file:
        json.dump(strict(result), file)
