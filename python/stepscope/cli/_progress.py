"""A progress bar for long work, and stopping it promptly."""

from __future__ import annotations

import contextlib
import signal
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_WIDTH = 30


class _Bar:
    def __init__(self, label: str) -> None:
        self._label = label
        self._next_draw = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._drawn = 0

    def show(self, done: float) -> None:
        if time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _REDRAW_SECONDS
        line = f"{self._label} [{'#' * int(done * _WIDTH):<{_WIDTH}}] {done:4.0%}"
        self._drawn = len(line)
        print("\r" + line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        self._next_draw = float("inf")
        if self._drawn:
            print("\r" + " " * self._drawn + "\r", end="", file=sys.stderr, flush=True)
        self._drawn = 0


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[tuple[Callable[[float], None], Callable[[], None]]]:
    """Gives functions to show and to clear it. Ctrl-C and SIGTERM unwind, so that files go."""
    received = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    bar = _Bar(label)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, unwind)
    try:
        yield bar.show, bar.clear
    finally:
        bar.clear()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
