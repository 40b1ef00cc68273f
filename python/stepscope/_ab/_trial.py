"""Launches both sides, again and again, and has them take turns until the verdict is known."""

from __future__ import annotations

import contextlib
import math
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ._blocks import Block, Pair, Record, has_rare_cost
from ._gates import Held
from ._side import Ended, Side, SideError, Yard, wait_for

_BLOCK = 0.06  # seconds, as are the next four; a neighbour's moods last longer
_SETTLING = 0.004
_SHORTEST_LAUNCH = 1.0
_LEAST_PATIENCE = 20.0
_LEAST_FOR_START = 60.0
_WARM_UP = 6  # steps
_MEASURED_PER_SETTLING = 4
_LAUNCH_STEPS = 600  # so that a cost that comes every few hundred steps is met
_MOST_OF_TIME = 0.45  # for one launch
_FEWEST_LAUNCHES = 3
_LUCK = 0.01  # of a process: its layout in memory, or the algorithms that it has picked
_LUCK_IN_TURN = 0.03


@dataclass
class Plan:
    commands: list[str]
    environment_of: Callable[[str], dict[str, str]]  # by a side's label
    threshold: float
    seconds: float
    in_turn: bool


class _Renamed(Exception):
    """A side has gone on to steps that count for more, as from a first evaluation to training."""


class Trial:
    def __init__(self, plan: Plan, on_progress: Callable[[Record], None]) -> None:
        self.record = Record(plan.threshold, _LUCK_IN_TURN if plan.in_turn else _LUCK)
        self.labels: list[str] = []  # of the launches that were measured
        self.names = ["", ""]
        self.longest_launch = 0  # in steps
        self._plan = plan
        self._on_progress = on_progress
        self._deadline = time.monotonic() + plan.seconds
        self._random = random.SystemRandom()
        self._most_steps = 10**9  # of a block; less once a program has ended within its first
        self._has_met_end = False
        self._steps_in_turn = 0
        self._start_seconds = 0.0
        self._last_asked = 1  # steps, of the block that is under way
        self._expected = 0.0  # its seconds

    def run(self) -> bool:
        """Whether it has stopped for knowing the verdict."""
        with contextlib.closing(Yard()) as self._yard:
            for number in range(1, 10**6):
                began = time.monotonic()
                self._launch(number)
                if not self.record.pairs:
                    continue
                if self._is_decided():
                    return True
                # A short launch would say little, and miss the rare costs.
                if self._deadline - time.monotonic() < 0.7 * (time.monotonic() - began):
                    break
        return False

    def _is_decided(self) -> bool:
        found = self.record.judge(is_last_look=False)
        is_long = self._has_met_end or self.longest_launch >= _LAUNCH_STEPS
        return bool(found["decided"]) and found["launches"] >= _FEWEST_LAUNCHES and is_long

    def _launch(self, number: int) -> None:
        pairs: list[Pair] = []
        self.record.launches.append(pairs)
        try:
            (self._one_after_the_other if self._plan.in_turn else self._side_by_side)(number, pairs)
        except Ended as ended:
            self._has_met_end = True
            if not pairs and not self._shorten():
                raise SideError(f"{ended.args[0][0]} makes too few steps to compare", []) from None
        finally:
            self.labels += [f"{side}{number}" for side in "AB"] * bool(pairs)

    def _shorten(self) -> bool:
        self._most_steps = min(self._most_steps, self._last_asked) // 2
        self._steps_in_turn = min(self._steps_in_turn, self._most_steps)
        return self._most_steps > 0

    @contextlib.contextmanager
    def _started(self, number: int, which: list[int]) -> Iterator[list[Side]]:
        began = time.monotonic()
        with contextlib.ExitStack() as stack:
            sides = []
            for index in which:
                label = f"{'AB'[index]}{number}"
                environment = self._plan.environment_of(label)
                sides.append(Side(label, self._plan.commands[index], environment, self._yard))
                stack.callback(sides[-1].kill)
            self._last_asked = 1
            wait_for(sides, max(self._plan.seconds, _LEAST_FOR_START))
            self._start_seconds = time.monotonic() - began
            try:
                yield sides
            except (Ended, KeyboardInterrupt):
                for side in sides:
                    side.finish()
                raise
            for side in sides:
                side.finish()

    def _run(self, side: Side, settling: int, steps: int, other: Side | None = None) -> Block:
        before = _held(side)
        self._last_asked = steps
        # It goes on where the other side has left off, as cores differ in their speed and load.
        core = _held(other).core if other is not None else (-1, -1)
        side.resume(before.step + settling, before.step + settling + steps, core)
        wait_for([side], max(self._plan.seconds / 2, _LEAST_PATIENCE) + 3 * self._expected)
        if _held(side).name != before.name:
            raise _Renamed
        return Block(settling, _held(side).step - before.step - settling, _held(side))

    def _warm_up(self, side: Side) -> float:
        """Returns a step's seconds. It uses up what the loader has made ready meanwhile."""
        self._expected = self._plan.seconds / 6
        while True:
            with contextlib.suppress(_Renamed):
                steps = min(_WARM_UP // 2 + 2 * _held(side).workers, self._most_steps)
                block = self._run(side, min(_WARM_UP // 2, self._most_steps - 1), steps)
                self.names["AB".index(side.label[0])] = block.held.name
                return block.held.ns / 1e9 / block.steps

    def _side_by_side(self, number: int, pairs: list[Pair]) -> None:
        # Whatever it gains or loses to be started first, each side does so in every other launch.
        with self._started(number, [0, 1] if number % 2 else [1, 0]) as started:
            seconds = [self._warm_up(side) for side in started]
            sides = sorted(started, key=lambda side: side.label)
            while True:
                try:
                    self._take_turns(sides, max(seconds), pairs)
                    return
                except _Renamed:
                    pairs.clear()
                    seconds = [self._warm_up(side) for side in sides]
                    while _held(sides[0]).standing != _held(sides[1]).standing:
                        self._warm_up(min(sides, key=lambda side: _held(side).standing))
                        if time.monotonic() > self._deadline:
                            break

    def _take_turns(self, sides: list[Side], step_seconds: float, pairs: list[Pair]) -> None:
        began, steps, rare_costs = time.monotonic(), 0, 0
        while True:
            # Each worker may have a batch under way whose wait has passed while it was held.
            workers = max(_held(side).workers for side in sides)
            settling = min(
                max(math.ceil(_SETTLING / step_seconds), workers + 1), self._most_steps - 1
            )
            usual = max(_BLOCK / step_seconds, _MEASURED_PER_SETTLING * settling)
            count = min(math.ceil(usual * self._random.uniform(0.7, 1.3)), self._most_steps)
            self._expected = (settling + count) * step_seconds
            order = self._random.sample([0, 1], 2)
            blocks = {i: self._run(sides[i], settling, count, sides[1 - i]) for i in order}
            pairs.append([blocks[0], blocks[1]])
            self._on_progress(self.record)
            step_seconds = _typical_seconds(pairs)
            steps += settling + count
            self.longest_launch = max(self.longest_launch, steps)
            is_rare = has_rare_cost(pairs[-1], pairs[-32:])
            rare_costs += is_rare
            if self._is_enough(began, steps, rare_costs > 0 and not is_rare):
                return

    def _is_enough(self, began: float, steps: int, awaits_rare_cost: bool) -> bool:
        """A launch that ends just after a rare cost has whole periods of it."""
        now = time.monotonic()
        least = max(self._start_seconds, _SHORTEST_LAUNCH)
        wanted = _LAUNCH_STEPS * (1.5 if awaits_rare_cost else 1)
        is_late = now > self._deadline and (len(self.record.pairs) > 3 or now - began > least)
        is_long = now - began > _MOST_OF_TIME * self._plan.seconds
        return is_late or is_long or (steps >= wanted and now - began >= least)

    def _one_after_the_other(self, number: int, pairs: list[Pair]) -> None:
        blocks = {}
        for index in self._random.sample([0, 1], 2):
            with self._started(number, [index]) as (side,):
                while index not in blocks:
                    seconds = self._warm_up(side)
                    fits = max(self._plan.seconds / 16 / seconds, _WARM_UP)
                    wanted = min(max(_LAUNCH_STEPS, _SHORTEST_LAUNCH / seconds), fits)
                    count = self._steps_in_turn or min(round(wanted), self._most_steps)
                    self._steps_in_turn, self._expected = count, count * seconds
                    with contextlib.suppress(_Renamed):
                        blocks[index] = self._run(side, 0, count)
        self.longest_launch = count
        pairs.append([blocks[0], blocks[1]])
        self._on_progress(self.record)


def _held(side: Side) -> Held:
    assert side.held is not None
    return side.held


def _typical_seconds(pairs: list[Pair]) -> float:
    each = sorted(max(block.held.ns / block.steps for block in pair) for pair in pairs[-9:])
    return each[len(each) // 2] / 1e9
