"""A terminal's alternate screen, which is given back however the command ends."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import termios
import tty
from collections.abc import Sequence
from typing import Any

_ENTER = "\x1b[?1049h\x1b[?25l"
_LEAVE = "\x1b[?25h\x1b[?1049l"
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGTSTP)


class Screen:
    def __init__(self) -> None:
        self._keys = [sys.stdin.fileno()] if sys.stdin and sys.stdin.isatty() else []
        self._modes = {keys: termios.tcgetattr(keys) for keys in self._keys}

    def __enter__(self) -> Screen:
        self._handlers = {number: signal.signal(number, self._pass_on) for number in _SIGNALS}
        self._take()
        return self

    def __exit__(self, *exception: object) -> None:
        self._give_back()
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def height(self) -> int:
        return os.get_terminal_size(sys.stdout.fileno()).lines or 24

    def show(self, lines: Sequence[str]) -> None:
        self._write("\x1b[H" + "\r\n".join("\x1b[2K" + line for line in lines) + "\x1b[J")

    def show_status(self, text: str) -> None:
        self._write(f"\x1b[{self.height}H\x1b[2K{text}")

    def wait_for_key(self, seconds: float | None) -> str:
        ready, _, _ = select.select(self._keys, [], [], seconds)
        return (os.read(ready[0], 64).decode(errors="ignore")[:1] or "q") if ready else ""

    def _take(self) -> None:
        for keys in self._keys:
            tty.setcbreak(keys, termios.TCSANOW)
        self._write(_ENTER)

    def _give_back(self) -> None:
        with contextlib.suppress(OSError, termios.error):  # the terminal may be gone
            self._write(_LEAVE)
            for keys, mode in self._modes.items():
                termios.tcsetattr(keys, termios.TCSANOW, mode)

    def _pass_on(self, number: int, frame: Any) -> None:
        self._give_back()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
        # It was only stopped, and has been continued.
        signal.signal(number, self._pass_on)
        self._take()

    @staticmethod
    def _write(text: str) -> None:
        # Not through sys.stdout, which a signal may find in the middle of a write.
        data = text.encode(sys.stdout.encoding, "backslashreplace")
        while data:
            data = data[os.write(sys.stdout.fileno(), data) :]
