"""What happens to one run of a program, and what that really cost, by the program's own clock."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

_T = TypeVar("_T")


@dataclass
class Truth:
    kind: str
    what: str
    steps: list[int] = field(default_factory=list)
    cost: float = 0  # seconds; bytes a step for a leak; the time that a hang began
    planted: bool = True

    def add(self, step: int, cost: float) -> None:
        if step not in self.steps[-1:]:
            self.steps.append(step)
        self.cost += cost


def _lost_to_the_machine() -> float:
    """By the kernel's count: stolen from any core, and this process's waits for one."""
    stolen = int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
    waited = 0
    for thread in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            waited += int((thread / "schedstat").read_text().split()[1])
    return stolen + waited / 1e9


class Plan:
    def __init__(self, program: str, steps: int, step_time: float, folder: Path) -> None:
        self.program = program
        self.steps = steps
        self.step_time = step_time
        self.folder = folder
        self.step = 0
        self.first_nan = math.inf
        self.state: dict[str, Any] = {}
        self.truths: list[Truth] = []
        self.at_end: list[Callable[[], object]] = []
        self.waits: list[float] = []  # for each batch
        self.walls: list[float] = []  # of each step
        self.off_core: list[float] = []
        self._lost_before = 0.0
        self._actions: dict[str, list[Callable[[int], object]]] = {}
        self._visited: dict[str, int] = {}

    @property
    def duration(self) -> float:
        return self.steps * self.step_time

    def on(self, place: str, action: Callable[[int], object]) -> None:
        self._actions.setdefault(place, []).append(action)

    def expect(self, kind: str, what: str, planted: bool = True) -> Truth:
        self.truths.append(Truth(kind, what, planted=planted))
        return self.truths[-1]

    def at(self, place: str, step: int | None = None) -> None:
        step = self.step if step is None else step
        if self._visited.get(place) != step:
            self._visited[place] = step
            for action in self._actions.get(place, ()):
                action(step)

    def loss_factor(self) -> float:
        return math.nan if self.step >= self.first_nan else 1.0

    def loop(self, items: Iterable[_T]) -> Iterator[_T]:
        self._lost_before = _lost_to_the_machine()
        began, ran = time.perf_counter(), time.thread_time()
        for item in items:
            self.waits.append(time.perf_counter() - began)
            yield item
            # In this order, as the kernel may stop the thread when it is asked for its time.
            running, now = time.thread_time(), time.perf_counter()
            self.walls.append(now - began)
            self.off_core.append(now - began - (running - ran))
            began, ran = now, running
            self.step += 1

    def save(self) -> None:
        for finish in self.at_end:
            finish()
        saved = {"seconds": sum(self.walls[1:]), "truths": [asdict(t) for t in self.truths]}
        saved["lost_to_the_machine"] = _lost_to_the_machine() - self._lost_before
        (self.folder / "truth.tmp").write_text(json.dumps(saved))
        (self.folder / "truth.tmp").rename(self.folder / "truth.json")
