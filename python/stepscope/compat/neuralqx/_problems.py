"""Failures of recording or writing, which must not reach the program."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from ..._signals import raised_by_handler
from ..._text import printable

_said: set[str] = set()


def warn_once(topic: str, text: str) -> None:
    if topic not in _said:
        _said.add(topic)
        with contextlib.suppress(OSError, ValueError):  # closed, at exit
            print(f"stepscope: {printable(text)}", file=sys.stderr)


@contextlib.contextmanager
def survived(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if raised_by_handler(error):
            raise
        warn_once(what, f"cannot {what}: {getattr(error, 'strerror', None) or error}. {remedy}")
