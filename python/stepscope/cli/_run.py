"""Record a program with no edit, and report on it however it ends."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys

from .._reading._run_names import DEFAULT_FOLDER
from .._util._text import printable
from .._util._warnings import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._ending import Launch

_BOOT = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_boot")
_USAGE = "stepscope run [options] (SCRIPT | -m MODULE | -- COMMAND) [ARGUMENT ...]"
_OPTIONS_WITH_VALUES = ("-o", "--output", "--step-on", "--log-to")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = _USAGE
    parser.add_argument(
        "-o", "--output", metavar="RUN", help="the run's directory (default: stepscope-runs/NAME)"
    )
    add_step_on_argument(parser)
    parser.add_argument(
        "--kernels",
        action="store_true",
        help="record kernels for a few steps, once they are steady",
    )
    parser.add_argument(
        "--log-to",
        action="append",
        choices=("wandb", "mlflow"),
        help="add the figures and the report to the program's own run there",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="print no report")


def add_step_on_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--step-on",
        action="append",
        default=[],
        type=_function,
        metavar="MODULE:FUNCTION",
        help="make a step of each call of this function",
    )


def split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Ours and the program's. argparse would take options out of the program's, and its `--`."""
    at = 1
    while at < len(arguments) and re.match(r"-[^m-]|--.", arguments[at]):
        at += 2 if arguments[at] in _OPTIONS_WITH_VALUES else 1
    return arguments[:at], arguments[at:]


def _function(text: str) -> str:
    module, _, path = text.partition(":")
    module = module.removesuffix(".py")
    if not module or "," in module or not all(map(str.isidentifier, path.split("."))):
        raise argparse.ArgumentTypeError(f"{text!r} is not like train:train_step")
    return f"{module}:{path}"


def _command(program: list[str]) -> tuple[list[str], str]:
    """With the default name of its run."""
    if program in ([], ["--"], ["-m"]):
        raise ValueError(f"there is nothing to run; usage: {_USAGE}")
    if program[0].startswith("-m"):
        module = program[0][2:] or program[1]
        if not _can_be_found(module.partition(".")[0]):
            raise ValueError(f"there is no module {module}")
        return [sys.executable, *program], module
    if program[0] == "--":
        command = program[1:]
        named = next((word for word in command if word.endswith(".py")), command[0])
    elif program[0] == "-" or os.path.exists(program[0]):
        _refuse_other_programs(program[0])
        command, named = [sys.executable, *program], program[0]
    else:
        raise ValueError(f"there is no script {program[0]}; for a command, put -- before it")
    return command, os.path.splitext(os.path.basename(os.path.abspath(named)))[0]


def _can_be_found(package: str) -> bool:
    """Where `python -m` would look. Looking inside a package would run its code."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec

    return bool(package and (PathFinder.find_spec(package, [""]) or find_spec(package)))


def _refuse_other_programs(path: str) -> None:
    if os.path.isfile(path):
        with open(path, "rb") as file:
            first_line = file.readline(200)
        if re.match(rb"\x7fELF|#!\S*(/| +)(ba|da|z|k)?sh\b", first_line):
            raise ValueError(f"{path} is no Python script; for a command, put -- before it")


def environment(path: str, launch: str, step_on: list[str], more: dict[str, str]) -> dict[str, str]:
    variables = dict(os.environ, STEPSCOPE_RECORD=path, STEPSCOPE_LAUNCH=launch, **more)
    variables.pop("STEPSCOPE_PARENT", None)
    variables.setdefault("STEPSCOPE_AUTO", "1")
    if step_on:
        variables["STEPSCOPE_STEP_ON"] = ",".join(step_on)
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [_BOOT, os.environ.get("PYTHONPATH")]))
    # DeepSpeed passes on to other hosts only a few prefixes, such as this one.
    settings = "\0".join(f"{k}={v}" for k, v in variables.items() if k.startswith("STEPSCOPE_"))
    variables["PYTHON_STEPSCOPE"] = os.fsencode(settings).hex()
    return variables


def _missing_folders(path: str) -> list[str]:
    return [] if os.path.exists(path) else [path, *_missing_folders(os.path.dirname(path))]


def make_folder(output: str | None, name: str) -> tuple[str, list[str]]:
    """The run's directory, and the folders that had to be made for it."""
    if output == "":
        raise ValueError("the run's directory is empty; leave -o out for the default")
    chosen = output or os.environ.get("STEPSCOPE_RECORD") or f"{DEFAULT_FOLDER}/{name}"
    path = os.path.realpath(os.path.expanduser(chosen))
    made = _missing_folders(path)
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot record into {path}: {error.strerror}") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise ValueError(f"cannot record into {path}: Permission denied")
    return path, made


def run(options: argparse.Namespace) -> int:
    from .._util._oom_kills import OomCounter
    from ._child import Child, exit_like
    from ._ending import Launch

    command, name = _command(options.program)
    path, made = make_folder(options.output, name)
    settings = {"STEPSCOPE_KERNELS": "1"} if options.kernels else {}
    if options.log_to:
        settings["STEPSCOPE_LOG_TO"] = ",".join(options.log_to)
    oom_kills, launch = OomCounter(), Launch()
    try:
        child = Child(command, environment(path, launch.id, options.step_on, settings))
    except OSError as error:
        for folder in made:
            with contextlib.suppress(OSError):  # another launch may have begun to use it
                os.rmdir(folder)
        raise ValueError(f"cannot run {command[0]}: {error.strerror}") from None
    status = child.wait()
    try:
        _finish(path, launch, child.pid, status, oom_kills.count(), options.quiet)
    except Exception as error:  # the program's status must get through
        warn(f"no report: {printable(str(error))}")
    return exit_like(status)


def _finish(path: str, launch: Launch, pid: int, status: int, oom_kills: int, quiet: bool) -> None:
    from .._errors import CaptureError
    from .._reading._run_reader import RunReader
    from .._util._ranks import current_rank
    from ._ending import note_ending, wait_for_other_ranks
    from ._report import show

    try:
        processes = launch.own(RunReader(path, "all").info()["processes"])
    except CaptureError:
        processes = []
    if not processes:
        reason = "the command ran no Python and no program linked to stepscope"
        warn(f"nothing was recorded: {reason if os.path.isdir(path) else path + ' was deleted'}.")
        return
    note_ending(path, processes, pid, status, oom_kills)
    if quiet or sys.stderr is None or current_rank() != 0:
        return
    # A shell script may run other Pythons after the job.
    attempts = sorted({process["attempt"] for process in processes}, reverse=True)
    wait_for_other_ranks(path, attempts[0])
    reports = (RunReader(path, attempt)._report() for attempt in attempts)
    latest = next(reports)
    print(file=sys.stderr)
    show(
        latest if latest["steps"] else next((r for r in reports if r["steps"]), latest), sys.stderr
    )
