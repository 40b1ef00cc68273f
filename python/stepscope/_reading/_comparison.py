"""Comparing attempts."""

from __future__ import annotations

import os

from .. import _read
from ._run_reader import SCHEMA_VERSION, RunReader
from ._selection import Numbers, select

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

AB_RESULT = "ab.json"


def with_attempt_before(run: RunReader) -> tuple[RunReader, RunReader]:
    """The attempt before the one that `run` shows, and that one."""
    info = run.info()
    if str(run._attempt) == "all":
        raise ValueError("one run is compared with its attempt before, so 'all' needs two runs")
    attempts = [each["attempt"] for each in info["attempts"] if not each["empty"]]
    before = [number for number in attempts if number < info["attempt"]]
    if not before:
        raise ValueError(
            f"{run._path} has no attempt before attempt {info['attempt']}; record into it again,"
            " or give two runs"
        )
    return RunReader(run._path, before[-1]), run


def diff(
    a: list[RunReader],
    b: list[RunReader],
    threshold: float,
    ranks: Numbers = None,
    work: tuple[str, str, list[float]] | None = None,
) -> Json:
    """What `stepscope diff --json` prints, but for its verdict.

    `work` is a step name, a unit, and how much of it each side does in a step.
    """
    runs = a + b
    infos = [run._describe(run._select_some(None, ranks)) for run in runs]
    _refuse_repeats(infos)
    readers = [[run._reader for run in side] for side in (a, b)]
    found = _read.diff(readers[0], readers[1], select(None, ranks), threshold, work)
    missing = [
        part for run, info in zip(runs, infos, strict=True) for part in run._missing(info, ranks)
    ]
    return {
        "schema_version": SCHEMA_VERSION,
        "a": [info["path"] for info in infos[: len(a)]],
        "b": [info["path"] for info in infos[len(a) :]],
        "attempts_a": [info["attempt"] for info in infos[: len(a)]],
        "attempts_b": [info["attempt"] for info in infos[len(a) :]],
        "threshold": threshold,
        **found,
        "complete": not missing,
        "warnings": missing,
    }


def stored_sides(run: RunReader, info: Json) -> Json | None:
    """The result of `stepscope ab`, if the attempt that `info` shows is one of its sides."""
    import json

    try:
        with open(os.path.join(run._path, AB_RESULT), encoding="utf-8") as file:
            result: Json = json.load(file)
        return result if info["attempt"] in result["attempts_a"] + result["attempts_b"] else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _identity(info: Json, process: Json) -> object:
    """The same for a copy of a capture, and under any spelling of its path."""
    if not process["imported"]:
        return tuple(process[key] for key in ("host", "pid", "start_ns", "rank"))
    folder = os.path.isdir(info["path"])
    return os.path.realpath(
        os.path.join(info["path"], process["capture"]) if folder else info["path"]
    )


def _refuse_repeats(infos: list[Json]) -> None:
    """An attempt always passes against itself, and twice on a side it seems steadier."""
    seen: dict[object, Json] = {}
    for info in infos:
        for process in info["processes"]:
            other = seen.setdefault(_identity(info, process), info)
            if other is not info:
                copy = f", as {other['path']} has it too" * (other["path"] != info["path"])
                raise ValueError(
                    f"attempt {process['attempt']} of {info['path']} would be compared with"
                    f" itself{copy}. For the latest two attempts, give the run once; RUN@1 and"
                    " RUN@2 name any two"
                )
