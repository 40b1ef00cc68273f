"""A title, some sentences and some tables, as text or as Markdown."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._terminal import Terminal


class Summary(NamedTuple):
    title: str
    notes: list[str]
    tables: list[list[list[str]]]  # each begins with its heads


def as_text(summary: Summary, terminal: Terminal) -> Iterator[str]:
    yield terminal.heading(summary.title)
    for note in summary.notes:
        yield from terminal.paragraph(note)
    for rows in summary.tables:
        yield ""
        yield from terminal.table(rows)


def as_markdown(summary: Summary, terminal: Terminal) -> Iterator[str]:
    def text(words: str) -> str:
        # An entity is text in any Markdown, and calls on nobody as @name or #1 would.
        special = r"[\\`*_\[\]<>|&~@#$!]|:(?=\S)|(?<=www)\."
        return re.sub(special, lambda found: f"&#{ord(found[0])};", terminal.safe(words))

    yield f"### {text(summary.title)}"
    yield ""
    yield text(" ".join(summary.notes))
    for head, *body in summary.tables:
        yield ""
        for row in (map(text, head), [":--", *["--:"] * (len(head) - 1)]):
            yield f"| {' | '.join(row)} |"
        for cells in body:
            yield f"| {' | '.join(map(text, cells))} |"
