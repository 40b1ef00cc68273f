"""Ends what `stepscope ab` has started. As a program, it does so once that has gone, however.

It imports nothing of the package. It reads a line for each process or group that comes or goes.
"""

import contextlib
import glob
import os
import shutil
import signal
import sys
from collections.abc import Iterable

_MOST_SWEEPS = 20


def is_marked(pid: int, mark: str) -> bool:
    """Whether STEPSCOPE_AB begins with `mark` in its environment. Only Linux tells."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            return b"\0STEPSCOPE_AB=" + os.fsencode(mark) in b"\0" + file.read()
    except OSError:
        return False


def send(targets: Iterable[int], number: int) -> None:
    for target in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def kill_all(targets: Iterable[int], mark: str) -> None:
    """A negative target is a group. The sweep finds what has left its group."""
    send(targets, signal.SIGKILL)
    for _ in range(_MOST_SWEEPS):
        pids = (int(os.path.basename(folder)) for folder in glob.glob("/proc/[0-9]*"))
        if not (left := [pid for pid in pids if is_marked(pid, mark)]):
            return
        send(left, signal.SIGKILL)


if __name__ == "__main__":
    known: set[int] = set()
    for line in sys.stdin:
        known ^= {int(line)}
    kill_all(known, sys.argv[1] + os.sep)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
