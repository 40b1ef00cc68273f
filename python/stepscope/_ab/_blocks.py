"""The blocks that have been measured, and what they say."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from typing import Any

from .. import _read
from ._gates import Held

_ALIKE = 0.005


@dataclass
class Block:
    settling_steps: int
    steps: int
    held: Held

    def fields(self, unit: str | None = None) -> tuple[float, ...]:
        amount = self.held.tallies.get(unit, 0) if unit else self.steps
        held = self.held
        return self.settling_steps, held.settling_ns, self.steps, held.ns, held.longest_ns, amount


Pair = list[Block]  # A's and B's


def has_rare_cost(pair: Pair, launch: list[Pair]) -> bool:
    return any(
        _read.has_rare_cost(
            pair[side].fields(),
            statistics.median(each[side].held.ns / each[side].steps for each in launch),
        )
        for side in (0, 1)
    )


class Record:
    def __init__(self, threshold: float, luck: float) -> None:
        self.launches: list[list[Pair]] = []
        self._threshold = threshold
        self._luck = luck

    @property
    def pairs(self) -> list[Pair]:
        return [pair for launch in self.launches for pair in launch]

    def in_a_step(self, what: str) -> list[float]:
        pairs = self.pairs
        steps = sum(a.steps for a, _ in pairs)
        return [
            sum(pair[side].held.tallies.get(what, 0) for pair in pairs) / steps for side in (0, 1)
        ]

    def unit(self) -> str | None:
        """The tally that times are divided by. None for steps, if the sides' are equally large."""
        launches = [launch for launch in self.launches if launch]
        everywhere = [
            what
            for what in sorted(launches[0][0][0].held.tallies)
            if all(
                any(pair[side].held.tallies.get(what, 0) > 0 for pair in launch)
                for launch in launches
                for side in (0, 1)
            )
        ]
        if own := [what for what in everywhere if not what.startswith("(")]:
            return own[0] if _differ(self.in_a_step(own[0])) else None
        trains = "(backward passes)" in everywhere
        samples = "(samples)" if trains else "(eval samples)"
        if samples not in everywhere or not _differ(self.in_a_step(samples)):
            return None
        # A side that calls its model more often for one batch has no more samples.
        passes = self.in_a_step("(passes)" if trains else "(eval passes)")
        batches = self.in_a_step("(backward passes)") if trains else [1, 1]
        return None if _differ([passes[0] / batches[0], passes[1] / batches[1]]) else samples

    def judge(self, is_last_look: bool) -> dict[str, Any]:
        unit = self.unit()
        launches = [
            [[block.fields(unit) for block in pair] for pair in launch]
            for launch in self.launches
            if launch
        ]
        found = _read.compare_turns(launches, self._threshold, self._luck, is_last_look)
        return {
            **found,
            "launches": len(launches),
            "unit": unit and unit.strip("()").removeprefix("eval "),
        }


def _differ(amounts: list[float]) -> bool:
    return abs(amounts[1] / amounts[0] - 1) > _ALIKE
