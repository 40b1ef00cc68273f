"""Opening a run."""

from __future__ import annotations

import io
import os
from typing import Any

from ._reading._run_reader import RunReader
from ._reading._selection import Numbers


def open(path: str | os.PathLike[str] | None = None, attempt: int | str | None = None) -> Run:
    """Open a run's directory or one capture: finished, killed or still running.

    It also takes a torch.profiler trace, gzipped or not, or a folder of them. With no path, it is
    the newest run under stepscope-runs/. `attempt`, which may also be written "RUN@2", is a number
    from 1, -2 for the one before the latest, an id or "all". The result shows the run as it is now.
    Raises CaptureError if there is nothing to read.
    """
    return Run(path, attempt)


class _Report(dict[str, Any]):
    def __repr__(self) -> str:
        from ._render._report_text import render
        from ._render._terminal import Terminal

        terminal = Terminal(io.TextIOWrapper(io.BytesIO(), "utf-8"))
        return "\n".join(map(terminal.safe, render(self, terminal)))


class Run(RunReader):
    """What `open` returns.

    Each table takes `steps` and `ranks`: a number, a list or a `range` of numbers, an inclusive
    pair `(100, 200)`, or text such as "100-200", "eval:7" or "eval:".
    """

    __module__ = "stepscope"

    def report(self, *, ranks: Numbers = None) -> dict[str, Any]:
        """What `stepscope report --json` prints. It displays itself as the report's text."""
        return _Report(self._report(ranks))

    def _repr_html_(self) -> str:
        from ._viewer._file import as_frame

        return as_frame(self)
