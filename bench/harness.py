"""What the benchmarks share."""

from __future__ import annotations

import json
import operator
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import stepscope as ss

_RELATIONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt}


@dataclass
class Result:
    what: str
    figures: str
    value: float
    unit: str
    relation: str = ""  # to the target, if there is one
    target: float = 0

    @property
    def missed(self) -> bool:
        return bool(self.relation) and not _RELATIONS[self.relation](self.value, self.target)


@dataclass
class Places:
    build: Path
    scratch: Path

    def native(self, mode: str) -> dict[str, float]:
        """Runs bench/native.cpp, which records into `scratch / mode`."""
        command: list[str | Path] = [
            self.build / "bench" / "bench_native",
            mode,
            self.scratch / mode,
        ]
        results: dict[str, float] = json.loads(subprocess.check_output(command))
        require_complete(self.scratch / mode)
        return results

    def recorded(self, mode: str) -> str:
        """The run of that mode, made once."""
        if not (self.scratch / mode).exists():
            self.native(mode)
        return str(self.scratch / mode)


class DroppedError(Exception):
    """A timing during which events were dropped is no result."""

    def __init__(self, count: int) -> None:
        super().__init__(f"{count:,} events were dropped")
        self.count = count


def require_complete(run: Path) -> None:
    if dropped := ss.open(run, "all").info()["dropped"]:
        raise DroppedError(dropped)


def side_by_side(measures: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each one's median, taken in turns so that all see the same noise."""
    values = defaultdict(list)
    for _ in range(rounds):
        for name, measure in measures.items():
            values[name].append(measure())
    return {name: statistics.median(taken) for name, taken in values.items()}
