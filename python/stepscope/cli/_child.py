"""Runs the program as a child that gets each signal once, as if it had been started directly."""

from __future__ import annotations

import contextlib
import os
import resource
import signal
import subprocess
import sys
import time

_PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGABRT),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
    *(signal.SIGVTALRM, signal.SIGPROF, signal.SIGURG),
    *range(getattr(signal, "SIGRTMIN", 1), getattr(signal, "SIGRTMAX", 0) + 1),
}

# A signal does not say whether it went to the whole group, as a terminal's and Slurm's do. This
# process is in the group too, and tells which ones it has had. It also passes on our SIGKILL.
_WITNESS = """
import os, signal, sys
while asked := os.read(0, 1):
    had = asked[0] in signal.sigpending() and signal.sigwait(asked)
    os.write(1, b"y" if had else b"n")
os.kill(int(sys.argv[1]), 9)
"""
_SPREAD = 0.05  # seconds in which a sender has reached every process that it means


class Child:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        signal.signal(signal.SIGCHLD, lambda *_: None)  # if ignored, it would never be pending
        self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        self.pid = os.posix_spawnp(
            command[0],
            command,
            environment,
            setsigmask=self._mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python has ignored these
        )
        self._witness: subprocess.Popen[bytes] | None = None
        with contextlib.suppress(OSError):
            self._witness = subprocess.Popen(
                [sys.executable, "-ISc", _WITNESS, str(self.pid)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )

    def wait(self) -> int:
        """Returns its exit status, or the negative of the signal that ended it."""
        while True:
            number = signal.sigwait({*_PASSED_ON, signal.SIGCHLD})
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if pid:
                break
            if number != signal.SIGCHLD and not self._has_had(number):
                os.kill(self.pid, number)
        if self._witness is not None:
            self._witness.kill()
            self._witness.communicate()
        # What was meant for the program must not cut the report short; a further signal may.
        for number in signal.sigpending() & _PASSED_ON:
            signal.sigwait({number})
        signal.pthread_sigmask(signal.SIG_SETMASK, self._mask)
        return os.waitstatus_to_exitcode(status)

    def _has_had(self, number: int) -> bool:
        witness = self._witness
        if witness is None or witness.stdin is None or witness.stdout is None:
            return False
        time.sleep(_SPREAD)
        try:
            witness.stdin.write(bytes([number]))
            return witness.stdout.read(1) == b"y" and os.getpgid(self.pid) == os.getpgrp()
        except OSError:
            return False


def exit_like(status: int) -> int:
    """Dies of the same signal, so that a shell or a scheduler sees what it would have."""
    if status >= 0:
        return status
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status
