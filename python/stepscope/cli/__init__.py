"""The `stepscope` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import os
import signal
import sys

from .. import __version__
from .._util._text import printable
from . import (
    _ab,
    _cmake_dir,
    _diff,
    _doctor,
    _export,
    _query,
    _report,
    _run,
    _top,
    _trace,
    _view,
    _what_if,
    _why,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

# Each with an example of its arguments.
_COMMANDS = {
    "run": (_run, "train.py --epochs 2"),
    "report": (_report, "stepscope-runs/train --last 5m"),
    "why": (_why, "stepscope-runs/train 150"),
    "what-if": (_what_if, "stepscope-runs/train data=0"),
    "ab": (_ab, "'python train.py' 'python train.py --workers 2'"),
    "diff": (_diff, "runs/before runs/after --fail-above 5%"),
    "view": (_view, "stepscope-runs/train"),
    "top": (_top, "stepscope-runs/train"),
    "export": (_export, "stepscope-runs/train --steps 100-110 -o trace.json"),
    "query": (_query, "stepscope-runs/train 'select max(loss) from steps'"),
    "trace": (_trace, "stepscope-runs/train --steps 5"),
    "doctor": (_doctor, "--json"),
    "cmake-dir": (_cmake_dir, ""),
}
_BAD_INPUT = 2


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # With a width given, argparse spares itself the import of shutil.
        super().__init__(
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=80),
            **options,
        )

    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_INPUT, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(
        prog="stepscope",
        description="A flight recorder and profiler for loops.",
    )
    parser.add_argument("--version", action="version", version=f"stepscope {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (command, example) in _COMMANDS.items():
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        own.epilog = f"Example: stepscope {name} {example}"
        command.add_arguments(own)
    words = list(sys.argv[1:] if arguments is None else arguments)
    words, program = _run.split(words) if words[:1] == ["run"] else (words, [])
    options = parser.parse_args(words, argparse.Namespace(program=program))

    # Python's own handler would wait for the engine to finish.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        status: int = _COMMANDS[options.command][0].run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (OSError, ValueError, ImportError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        print(f"stepscope: {printable(reason)}", file=sys.stderr)
        return _BAD_INPUT
    return status
