"""The processes of one side that make steps, each of which waits for orders at a step's end."""

from __future__ import annotations

import contextlib
import socket
import struct
import sys
from dataclasses import dataclass

_TALLY_SCALE = 1000


@dataclass
class Held:
    """What a process says of its last block, as src/record/turns.cpp spells it."""

    name: str
    standing: int
    step: int
    settling_ns: int
    ns: int
    longest_ns: int
    workers: int
    core: tuple[int, int]
    tallies: dict[str, float]


def _parse(line: str) -> Held:
    _, name, *fields = line.split("\t")
    standing, step, settling, measured, longest, workers, core, node = map(int, fields[:8])
    amounts = (int(amount) / _TALLY_SCALE for amount in fields[9::2])
    tallies = dict(zip(fields[8::2], amounts, strict=True))
    return Held(name, standing, step, settling, measured, longest, workers, (core, node), tallies)


class Gate:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.held: Held | None = None
        self.is_done = False
        self._unread = b""
        if sys.platform == "linux":
            level, option, size = socket.SOL_SOCKET, socket.SO_PEERCRED, 12
        else:
            level, option, size = 0, 2, 4  # LOCAL_PEERPID
        self.pid: int = struct.unpack_from("i", connection.getsockopt(level, option, size))[0]

    def fileno(self) -> int:
        return self.connection.fileno()

    def listen(self) -> bool:
        """False once its process has gone."""
        try:
            more = self.connection.recv(1 << 16)
        except ConnectionError:
            return False
        *lines, self._unread = (self._unread + more).split(b"\n")
        for line in lines:
            self.is_done = line == b"done"
            self.held = None if self.is_done else _parse(line.decode(errors="backslashreplace"))
        return bool(more)

    def order(self, *words: object) -> None:
        self.held = None
        with contextlib.suppress(ConnectionError):  # the next `listen` learns of it
            self.connection.sendall(" ".join(map(str, words)).encode() + b"\n")
