"""Tells a kill for lack of memory from any other."""

from __future__ import annotations

import re


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""


class OomCounter:
    """The kernel's kills for lack of memory: in this cgroup, or else on the whole machine."""

    def __init__(self) -> None:
        files = []
        for line in _read("/proc/self/cgroup").splitlines():
            _, controllers, group = line.split(":", 2)
            root, name = "/sys/fs/cgroup", "memory.events"
            if "memory" in controllers.split(","):
                root, name = "/sys/fs/cgroup/memory", "memory.oom_control"
            elif controllers:
                continue
            files += [f"{root}{group}/{name}", f"{root}/{name}"]  # a container sees its own on top
        self._file = next((path for path in files if self._kills(path) is not None), "/proc/vmstat")
        self._before = self._kills(self._file) or 0

    @staticmethod
    def _kills(path: str) -> int | None:
        found = re.search(r"^oom_kill (\d+)$", _read(path), re.MULTILINE)
        return int(found[1]) if found else None

    def count(self) -> int:
        return (self._kills(self._file) or 0) - self._before
