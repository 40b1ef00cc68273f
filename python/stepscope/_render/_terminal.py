"""Lays text out for a terminal or a pipe. Users' text is never taken for a control sequence."""

from __future__ import annotations

import os
import unicodedata

from .._util._text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import TextIO

_BARS = "▁▂▃▄▅▆▇█"
_ASCII_BARS = "_.-:=+*#"
_DEFAULT_WIDTH = 80
_WIDEST = 120
_NARROWEST = 60


def _cells(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def _head(text: str, width: int) -> str:
    text = text[:width]
    while _cells(text) > width:
        text = text[:-1]
    return text


class Terminal:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._encoding = stream.encoding or "ascii"
        interactive = stream.isatty()
        columns = os.environ.get("COLUMNS", "")
        width = int(columns) if columns.isdecimal() else 0
        if not width and interactive:
            width = os.get_terminal_size(stream.fileno()).columns
        self.width = max(_NARROWEST, min(width or _DEFAULT_WIDTH, _WIDEST))
        self._styled = (
            interactive and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        self._bars = _BARS if self.safe(_BARS) == _BARS else _ASCII_BARS

    def use_for_markdown(self) -> None:
        self.width, self._styled = _WIDEST, False

    def safe(self, text: str) -> str:
        return printable(text).encode(self._encoding, "backslashreplace").decode(self._encoding)

    def _fit(self, text: str, width: int) -> str:
        """Cuts from the middle, as a qualified name says the most at its end."""
        text = self.safe(text)
        if _cells(text) <= width:
            return text
        front = (width - 3) // 2
        return _head(text, front) + "..." + _head(text[::-1], width - 3 - front)[::-1]

    def line(self, text: str) -> str:
        return self._fit(text, self.width)

    def heading(self, text: str) -> str:
        return f"\x1b[1m{self.line(text)}\x1b[0m" if self._styled else self.line(text)

    def paragraph(self, text: str, indent: int = 2) -> list[str]:
        """Wraps at spaces; further lines are indented more."""
        lines = [" " * (indent - 1)]
        for word in text.split(" "):
            fitted = self._fit(word, self.width - indent - 2)
            if lines[-1].strip() and _cells(lines[-1]) + 1 + _cells(fitted) > self.width:
                lines.append(" " * (indent + 1))
            lines[-1] += " " + fitted
        return lines

    def table(self, rows: Sequence[Sequence[str]]) -> list[str]:
        """The first column is text and gives way; the others are figures, set to the right."""
        widths = [
            max(_cells(self.safe(cell)) for cell in cells) for cells in zip(*rows, strict=True)
        ]
        widths[0] = min(widths[0], max(self.width - 2 - sum(w + 2 for w in widths[1:]), 8))
        lines = []
        for first, *figures in rows:
            name = self._fit(first, widths[0])
            line = "  " + name + " " * (widths[0] - _cells(name))
            for figure, width in zip(figures, widths[1:], strict=True):
                line += self.safe(figure).rjust(width + 2)
            lines.append(line.rstrip())
        return lines

    def grid(
        self, rows: Sequence[Sequence[str]], to_right: list[bool], widths: list[int]
    ) -> list[str]:
        """Cuts nothing. It widens `widths` as needed, so that further rows can line up."""
        safe = [[self.safe(cell) for cell in row] for row in rows]
        for row in safe:
            widths[:] = map(max, widths, map(_cells, row))
        lines = []
        for row in safe:
            cells = []
            for cell, right, width in zip(row, to_right, widths, strict=True):
                padding = " " * (width - _cells(cell))
                cells.append(padding + cell if right else cell + padding)
            lines.append("  ".join(cells).rstrip())
        return lines

    def sparkline(self, values: Sequence[int]) -> str:
        """From zero to the largest, so that noise looks small. Neighbours merge to fit."""
        while len(values) > self.width - 2:
            values = [max(values[i : i + 2]) for i in range(0, len(values), 2)]
        top = max(values) or 1
        return "".join(self._bars[max(round(8 * value / top) - 1, 0)] for value in values)

    def show(self, lines: Iterable[str]) -> None:
        self._stream.write("".join(line + "\n" for line in lines))
