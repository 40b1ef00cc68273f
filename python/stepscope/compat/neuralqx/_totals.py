"""The columns of the metrics file that the recorder's sampler does not have."""

from __future__ import annotations

import contextlib
import mmap
import threading
from pathlib import Path

from ... import _record
from ...frameworks._adapter import LEVEL


def _record_totals() -> None:
    with contextlib.suppress(OSError):  # not Linux
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        _record.add_value("process_virtual_bytes", "B", LEVEL, pages * mmap.PAGESIZE)
        for line in Path("/proc/self/io").read_text().splitlines():
            name, _, count = line.partition("_bytes:")
            if name in ("read", "write"):
                _record.add_value(f"process_disk_{name}_total_bytes", "B", LEVEL, int(count))


class Totals(threading.Thread):
    def __init__(self, period: float) -> None:
        super().__init__(name="stepscope-totals", daemon=True)
        self._period = period
        self._stopped = threading.Event()
        _record_totals()
        self.start()

    def run(self) -> None:
        while not self._stopped.wait(self._period):
            _record_totals()

    def stop(self) -> None:
        self._stopped.set()
        self.join(1)
