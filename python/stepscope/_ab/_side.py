"""One launch of one side: all its processes, which run only in its turn."""

from __future__ import annotations

import contextlib
import os
import re
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace

from .. import _record
from . import _janitor
from ._gates import Gate, Held

_LONGEST_SOCKET_FOLDER = 60
_POLL = 0.05  # seconds, as are the next three
_FOR_OTHER_RANKS = 2.0
_FOR_EXIT = 15.0
_FOR_CAPTURES = 10.0
_LAST_BYTES = 8000
_LAST_LINES = 15


class SideError(Exception):
    def __init__(self, message: str, output: list[str]) -> None:
        super().__init__(message)
        self.output = output


class Ended(Exception):
    """A side has come to its program's own end."""


class Yard:
    """A private folder, and the process that cleans up after this one."""

    def __init__(self) -> None:
        fits = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_SOCKET_FOLDER
        self.folder = tempfile.mkdtemp(prefix="stepscope-ab-", dir=None if fits else "/tmp")
        self._janitor = subprocess.Popen(
            [sys.executable, "-IS", _janitor.__file__, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def toggle(self, target: int) -> None:
        assert self._janitor.stdin is not None
        self._janitor.stdin.write(b"%d\n" % target)

    def close(self) -> None:
        self._janitor.communicate()


class Side:
    def __init__(self, label: str, command: str, environment: dict[str, str], yard: Yard) -> None:
        """`label` is such as A1."""
        self.label = label
        self.held: Held | None = None  # over all its ranks
        self._yard = yard
        self._path = os.path.join(yard.folder, f"{label}.socket")
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._path)
        self._listener.listen(socket.SOMAXCONN)
        self._gates: list[Gate] = []
        self._order = (0, 1)  # the steps at which it has settled, and is held
        self._name: str | None = None
        self._first_held: float | None = None
        self._left: float | None = None
        self._targets: list[int] = []
        self._output = open(os.path.join(yard.folder, f"{label}.log"), "w+b")  # noqa: SIM115
        self._process = subprocess.Popen(
            _with_python(command),
            shell=True,
            env={"PYTHONUNBUFFERED": "1"} | environment | {"STEPSCOPE_AB": self._path},
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._adopt(-self._process.pid)

    @property
    def has_stepped(self) -> bool:
        return bool(self._gates) or self._left is not None

    def _adopt(self, target: int) -> None:
        if target not in self._targets:
            self._targets.append(target)
            self._yard.toggle(target)

    def resume(self, settled_at: int, until: int, core: tuple[int, int] = (-1, -1)) -> None:
        self.held, self._order, self._first_held = None, (settled_at, until), None
        for gate in self._gates:
            if gate.held is not None:
                gate.order("run", *self._order, *(core if len(self._gates) == 1 else (-1, -1)))
        _janitor.send(self._targets, signal.SIGCONT)

    def readers(self) -> list[socket.socket | Gate]:
        return [self._listener, *self._gates]

    def hear(self, ready: Sequence[object]) -> None:
        """Once all its ranks are at the block's end, it stops them and their loaders' workers."""
        if self._listener in ready:
            self._admit(Gate(self._listener.accept()[0]))
        for gate in [gate for gate in self._gates if gate in ready and not gate.listen()]:
            gate.connection.close()
            self._gates.remove(gate)
            self._left = time.monotonic()
        self._check_exit()
        arrived = self._arrived()
        if not arrived:
            return
        self._first_held = self._first_held or time.monotonic()
        patience = max(_FOR_OTHER_RANKS, arrived[0].ns / 1e9)
        if len(arrived) == len(self._gates) or time.monotonic() - self._first_held > patience:
            _janitor.send(self._targets, signal.SIGSTOP)
            self.held = _over_ranks(arrived)
            self._name = self.held.name

    def _admit(self, gate: Gate) -> None:
        self._gates.append(gate)
        with contextlib.suppress(ProcessLookupError):
            # torchrun gives each rank a group. One that a scheduler's daemon leads is not ours.
            group = os.getpgid(gate.pid)
            is_ours = group == gate.pid or _janitor.is_marked(group, self._path)
            if -group not in self._targets:
                self._adopt(-group if is_ours else gate.pid)

    def _arrived(self) -> list[Held]:
        best = max((gate.held.standing for gate in self._gates if gate.held), default=0)
        for gate in [*self._gates]:
            if gate.held is None:
                continue
            if gate.held.standing < best:  # its steps are of another kind
                gate.order("free")
                self._gates.remove(gate)
                gate.connection.close()
            elif gate.held.step < self._order[1] and gate.held.name == self._name:  # a late rank
                gate.order("run", *self._order, -1, -1)
        return [gate.held for gate in self._gates if gate.held is not None]

    def _check_exit(self) -> None:
        status = self._process.poll()
        if status:
            how = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            raise self.failure(how)
        if status == 0 and not self.has_stepped:
            raise self.failure("ended without making a step")
        if (
            self._left
            and not self._gates
            and (status == 0 or time.monotonic() - self._left > _FOR_EXIT)
        ):
            raise Ended(self.label)

    def failure(self, how: str) -> SideError:
        self._output.seek(max(os.fstat(self._output.fileno()).st_size - _LAST_BYTES, 0))
        text = _record.masked(self._output.read().decode(errors="backslashreplace"))
        return SideError(f"{self.label[0]} {how}", text.splitlines()[-_LAST_LINES:])

    def finish(self) -> None:
        """Has it end its recordings, if it is at a step's end."""
        asked = [gate for gate in self._gates if gate.held is not None]
        for gate in asked:
            gate.order("quit")
        _janitor.send(self._targets, signal.SIGCONT)
        deadline = time.monotonic() + _FOR_CAPTURES
        while asked and time.monotonic() < deadline:
            for gate in select.select(asked, [], [], _POLL)[0]:
                if not gate.listen() or gate.is_done:
                    asked.remove(gate)

    def kill(self) -> None:
        _janitor.kill_all(self._targets, self._path)
        self._process.wait()
        while self._targets:
            self._yard.toggle(self._targets.pop())
        for connection in (self._listener, *(gate.connection for gate in self._gates)):
            connection.close()
        self._output.close()


def _with_python(command: str) -> str:
    """A bare script is run as `stepscope run` would."""
    is_script = re.match(r"\s*[^\s=]+\.py(\s|$)", command)
    return f"{shlex.quote(sys.executable)} {command}" if is_script else command


def _over_ranks(ranks: list[Held]) -> Held:
    names = {name for rank in ranks for name in rank.tallies}
    tallies = {name: sum(rank.tallies.get(name, 0) for rank in ranks) for name in names}
    return replace(max(ranks, key=lambda rank: rank.ns), tallies=tallies)


def wait_for(sides: Sequence[Side], patience: float) -> None:
    """Until each is held."""
    deadline = time.monotonic() + patience
    while waiting := [side for side in sides if side.held is None]:
        readers = [reader for side in waiting for reader in side.readers()]
        ready = select.select(readers, [], [], _POLL)[0]
        for side in waiting:
            side.hear(ready)
        if waiting[0].held is None and time.monotonic() > deadline:
            did = (
                "has not ended its block of steps" if waiting[0].has_stepped else "has made no step"
            )
            raise waiting[0].failure(f"{did} in {patience:.0f} s; if it needs longer, raise --time")
