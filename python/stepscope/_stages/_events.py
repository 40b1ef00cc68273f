"""PyTorch's CUDA events, which are only ever asked whether they are done."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

Event = tuple[Any, int]  # and its device

MOST_EVENTS = 16_384
_RELAXED = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


class Events:
    def __init__(self) -> None:
        self._spare: defaultdict[int, list[Any]] = defaultdict(list)
        self._made = 0

    def record(self, device: int) -> Event | None:
        """On its current stream. None in a graph capture, or if too many are waiting."""
        cuda = _cuda()
        with on_device(device):
            if cuda.is_current_stream_capturing():
                return None
            if spare := self._spare[device]:
                event = spare.pop()
            elif self._made < MOST_EVENTS:
                self._made += 1
                event = cuda.Event(enable_timing=True)
            else:
                return None
            event.record(cuda.current_stream(device))
        return event, device

    def give_back(self, event: Event | None) -> None:
        if event is not None:
            self._spare[event[1]].append(event[0])


def _cuda() -> Any:
    return sys.modules["torch"].cuda


def find_device(wanted: int | None) -> int | None:
    """That one, or else the current one, if the program has a context on it."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    device: int = torch.cuda.current_device() if wanted is None else wanted
    return device if torch._C._cuda_hasPrimaryContext(device) else None


def on_device(device: int) -> contextlib.AbstractContextManager[object]:
    cuda = _cuda()
    return contextlib.nullcontext() if cuda.current_device() == device else cuda.device(device)


def elapsed_ns(start: Event | None, end: Event | None) -> int | None:
    if start is None or end is None or start[1] != end[1]:
        return None
    nanoseconds: int = round(start[0].elapsed_time(end[0]) * 1e6)
    return nanoseconds if nanoseconds >= 0 else None  # one stream may overtake another


@functools.cache
def _mode_exchanger() -> Any:
    if sys.modules["torch"].version.hip:
        return None
    try:
        return ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode
    except (OSError, AttributeError):
        return None


@contextlib.contextmanager
def harmless_to_captures() -> Iterator[bool]:
    """Yields whether events may be read. Unguarded, that spoils any thread's graph capture."""
    exchange = _mode_exchanger()
    mode = ctypes.c_int(_RELAXED)
    relaxed = exchange is not None and exchange(ctypes.byref(mode)) == 0
    try:
        yield relaxed or not _cuda().is_current_stream_capturing()
    finally:
        if relaxed:
            exchange(ctypes.byref(mode))
