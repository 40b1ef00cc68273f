"""Cuts a stream of stages into steps, and stamps each stage."""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter_ns

from ._readings import Readings, Stamp, Step
from ._trail import Trail, begin_trail

# A step that loops among its stages is handed on in pieces.
_MOST_STAMPS = 1024


class Stepper:
    """Stages are positions in `labels`, which name their scopes."""

    def __init__(self, name: str, labels: Sequence[str], readings: Readings) -> None:
        self.every = 1
        self.opening = 0  # the stage that every step begins with; one before it is occasional
        self._name = name
        self._labels = labels
        self._last = len(labels) - 1
        self._readings = readings
        self._next_number = 0
        self._step: Step | None = None
        self._trail: Trail | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_step": None, "_trail": None}

    def abandon_in_child(self) -> None:
        self._readings.abandon_in_child(self._step)
        self._step = self._trail = None

    def mark(self, stage: int, number: int | None, leave_trail: bool) -> None:
        now = perf_counter_ns()
        step = self._step
        if step is not None:
            if number is not None and number != step.number:
                step = None
                self.end_step()
            elif stage == self.opening > step.stamps[0][0]:
                self._readings.discard(step.stamps[1:])  # a priming pass, as below
                del step.stamps[1:]
            elif stage <= self.opening:
                # What came first under the same number, such as a priming pass, was no step.
                primed = number is not None and step.stamps[0][0] > stage and not step.continued
                step = None
                self.end_step(keep=not primed)
            elif stage == step.stamps[-1][0]:
                return
        if step is None:
            if stage == self._last:
                return
            step = self._begin_step(self._next_number if number is None else number, leave_trail)
            now = perf_counter_ns()

        device = step.device
        stamp: Stamp = stage, now, None if device is None else self._readings.record(device)
        step.stamps.append(stamp)
        if stage == self._last:
            self.end_step()
            return
        if (trail := self._trail) is not None:
            trail.leave()
            trail.enter(self._labels[stage], device)
        if len(step.stamps) > _MOST_STAMPS:
            self._step = Step(step.number, step.timed, device, [step.stamps.pop()], continued=True)
            self._readings.take(step)

    def _begin_step(self, number: int, leave_trail: bool) -> Step:
        self._trail = begin_trail(self._name, number) if leave_trail else None
        self._next_number = number + 1
        timed = number % self.every == 0
        step = Step(number, timed, self._readings.find_device() if timed else None, [])
        self._step = step
        return step

    def end_step(self, keep: bool = True) -> None:
        step, self._step = self._step, None
        trail, self._trail = self._trail, None
        if step is None:
            return
        keep = keep and (len(step.stamps) > 1 or step.continued)
        if trail is not None:
            trail.end(withdrawn=not keep)
        if keep:
            self._readings.take(step)
        else:
            self._readings.discard(step.stamps)
