from __future__ import annotations


class Running:
    """Of any number of durations, in constant memory, by Welford's method."""

    def __init__(self) -> None:
        self.count = self.total = self.lowest = self.highest = 0
        self.mean = self._squares = 0.0

    def add(self, value: int) -> None:
        if value < self.lowest or not self.count:
            self.lowest = value
        if value > self.highest:
            self.highest = value
        self.count += 1
        self.total += value
        offset = value - self.mean
        self.mean += offset / self.count
        self._squares += offset * (value - self.mean)

    @property
    def deviation(self) -> float | None:
        return (self._squares / (self.count - 1)) ** 0.5 if self.count > 1 else None
