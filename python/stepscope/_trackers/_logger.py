"""Sends the figures to a tracker, from a thread of its own, and at the end the report."""

from __future__ import annotations

import io
import os
import queue
import threading
import time
from collections.abc import Callable

from .. import _record
from .._util import _import_hook, _patches
from .._util._ranks import current_rank
from .._util._warnings import warn
from ._figures import Figures, reading
from ._services import SERVICES, Service

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 30.0
_PATIENCE_AT_END = 60.0


class _Logger:
    def __init__(self, name: str) -> None:
        self.name = name
        self.is_asked_for = False
        self._service: Service | None = None
        self._thread: threading.Thread | None = None
        self._ends: queue.SimpleQueue[threading.Event] = queue.SimpleQueue()
        self._logged: dict[str, float] = {}
        self._reported: dict[str, float] | None = None
        self._has_warned = False
        os.register_at_fork(after_in_child=self._forget_thread)

    def _forget_thread(self) -> None:
        self._thread, self._ends = None, queue.SimpleQueue()

    def connect(self, module: str) -> None:
        def make() -> None:
            self._service = SERVICES[self.name](self._on_run, self.finish)

        self._attempt(make)

    def _attempt(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                reason = _record.masked(f"{type(error).__name__}: {error}")
                warn(f"cannot log to {self.name}: {reason[:300]}")

    def _is_on(self) -> bool:
        return (
            self.is_asked_for
            and _record.enabled()
            and self._service is not None
            and self._service.has_run()
        )

    def _age_ns(self) -> int | None:
        began = self._service.began_ns if self._service else None
        return began and time.monotonic_ns() - began

    def _on_run(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._serve, name="stepscope-log", daemon=True)
            self._attempt(self._thread.start)

    def _serve(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            try:
                ended = self._ends.get(timeout=pause)
            except queue.Empty:
                self._attempt(self._log)
                pause = min(2 * pause, _LONGEST_PAUSE)
                continue
            self._attempt(self._log)
            with reading.lock:
                self._attempt(self._log_report)
            ended.set()

    def _log(self) -> None:
        recent = _counts()
        if not (recent and self._service and self._is_on()) or recent == self._logged:
            return
        self._logged, basics = recent, _record.summary()
        read = Figures(_record.capture_path(), self._age_ns()).read(basics)
        # In a sweep, the recorder's own figures reach back into earlier runs.
        figures = basics | read if self._service.began_ns else read | basics
        most = max(recent, key=recent.__getitem__).removesuffix("/count")
        step = basics.get("train/step", basics[f"{most}/step"])
        self._service.log({f"stepscope/{key}": own for key, own in figures.items()}, int(step))

    def _log_report(self) -> None:
        from .._reading._run_reader import RunReader
        from .._render._report_text import render_markdown
        from .._render._terminal import Terminal
        from .._viewer._file import as_page

        if not (self._service and self._is_on()) or current_rank() != 0:
            return
        _record.flush()
        run = RunReader(_record.run_path(), _own_attempt())
        report = run._report(last_ns=self._age_ns())
        text = "\n".join(render_markdown(report, Terminal(io.TextIOWrapper(io.BytesIO(), "utf-8"))))
        self._service.log_report(
            report["findings"], text, as_page(run, None, None if self._age_ns() else report)
        )

    def finish(self) -> None:
        """The program's run or the recording is about to end."""
        if self._thread is None or not self._is_on() or self._reported == _counts():
            return
        self._reported = _counts()
        self._ends.put(ended := threading.Event())
        if not ended.wait(_PATIENCE_AT_END):
            warn(f"{self.name} did not take the report in time; it is still in the run")

    def close(self) -> None:
        if self.is_asked_for and self._thread is None and _counts() and current_rank() == 0:
            warn(f"nothing was logged to {self.name}, as the program made no run there")
        self.finish()
        self.is_asked_for = False


def _counts() -> dict[str, float]:
    return {key: value for key, value in _record.summary().items() if key.endswith("/count")}


def _own_attempt() -> int | None:
    """Launches into one run may overlap."""
    from .._reading._run_reader import RunReader

    name = os.path.basename(_record.capture_path())
    processes = RunReader(_record.run_path(), "all").info()["processes"]
    return next((own["attempt"] for own in processes if own["capture"].endswith(name)), None)


_loggers: dict[str, _Logger] = {}


def names_in(text: str) -> list[str]:
    """Raises ValueError for one that is no tracker."""
    names = text.lower().replace(",", " ").split()
    if unknown := [name for name in names if name not in SERVICES]:
        raise ValueError(f"cannot log to {unknown[0]!r}; the choices are wandb and mlflow")
    return names


def after_start(names: list[str]) -> None:
    for name in names * _patches.is_wanted("log_to"):
        if name not in _loggers:
            _loggers[name] = _Logger(name)
            _import_hook.when_imported([name], _loggers[name].connect)
        _loggers[name].is_asked_for = True


def before_stop() -> None:
    for logger in _loggers.values():
        logger.close()
