"""Starting and stopping."""

from __future__ import annotations

import os

from .. import _record
from .._util import _patches
from . import _args, _children, _exceptions, _extras, _frameworks, _thinning, _threads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path
    from types import TracebackType

    from .._trackers._figures import Figures

_current: Recording | None = None


class Recording:
    """What `start` returns. As a context manager, it stops the recording at the end."""

    __module__ = "stepscope"

    def __init__(self) -> None:
        self._number = _record.recording_number()
        self._path = _record.run_path()
        self._capture = _record.capture_path()
        self._last_summary: dict[str, float] | None = None
        self._figures: Figures | None = None

    @property
    def path(self) -> Path:
        """The run's directory, as an absolute path."""
        from pathlib import Path

        return Path(self._path)

    def summary(self) -> dict[str, float]:
        """The figures of about the last 100 steps, as a flat dict for a tracker."""
        from .._trackers._figures import Figures

        values = _record.summary() if self._last_summary is None else self._last_summary
        is_over = _record.recording_number() != self._number
        # A child process has no capture before its first event.
        self._capture = self._capture if is_over else _record.capture_path()
        if self._capture:
            self._figures = self._figures or Figures(self._capture)
            values = self._figures.latest(values, is_over) | values
        return {f"stepscope/{key}": value for key, value in values.items()}

    def stop(self) -> None:
        """Stop, unless another recording has taken this one's place."""
        self._stop(None)

    def _stop(self, error: BaseException | None, *exit_code: int) -> None:
        if _record.recording_number() in (self._number, 0):
            _stop(error, *exit_code)

    def __enter__(self) -> Recording:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, SystemExit):
            code = error.code or 0
            self._stop(None, code & 0xFF if isinstance(code, int) else 1)
        else:
            self._stop(None if kind is GeneratorExit else error)

    def __repr__(self) -> str:
        return f"<stepscope.Recording of {self._path!r}>"


def start(
    path: str | os.PathLike[str] | None = None,
    *,
    auto: bool = False,
    tags: Mapping[str, object] | None = None,
    scopes_every: int | None = None,
    scopes_mb: int | None = None,
    log_to: str | None = None,
) -> Recording:
    """Record into the directory `path`, until `stop` or the end of the process.

    STEPSCOPE_RECORD wins over `path`. If the process is recording elsewhere, that recording ends.
    `auto` adds what `stepscope run` does: steps, phases, collections and stacks, with no edit.
    `scopes_every=N` keeps the scopes of one step in N, and `scopes_mb` only the newest that fit.
    `log_to` is "wandb" or "mlflow", whose run then gets the figures and the report.
    Raises OSError if it cannot record there.
    """
    global _current
    encoded_path = b"" if path is None else os.fsencode(path)
    if path is not None and not encoded_path:
        raise ValueError("path is empty; give None for the default")
    encoded_tags = {str(key): _args.to_json(value) for key, value in dict(tags or {}).items()}
    thinning = _thinning.variables(scopes_every, scopes_mb)
    trackers = _extras.trackers_in(log_to)
    _children.send_courier_with_children()
    _threads.note_versions()
    summary_so_far = _record.summary()
    # Such a child belongs to its parent's run, and creates nothing before its first event.
    if not (_children.is_being_spawned() and _record.enabled()):
        _frameworks.before_stop()
        before = _record.recording_number()
        try:
            _thinning.start_with(thinning, encoded_path)
            if _record.recording_number() != before:
                _extras.withdraw_auto()
        finally:
            _children.mirror_environment()
            _record.resume_watchdog()
        for key, value in encoded_tags.items():
            _record.set_tag(key, value)
    _children.watch_exit_if_child()
    _frameworks.after_start(_children.is_being_spawned(), auto)
    _extras.start_trackers(trackers)

    if _current is None or _current._number != _record.recording_number():
        if _current is not None:
            _current._last_summary = summary_so_far
        _current = Recording()
    return _current


def stop() -> None:
    """Write out what is left and stop recording. Does nothing while off."""
    _stop(None)


def _stop(error: BaseException | None, *exit_code: int) -> None:
    _frameworks.before_stop(failed=error is not None)
    _extras.stop_trackers()
    _children.note_daemon_workers()
    _threads.note_versions()
    _threads.note_group()
    _exceptions.note_traceback(error)
    _record.stop("" if error is None else _exceptions.describe(error), *exit_code)
    _exceptions.note_traceback(None)
    _extras.withdraw_auto()
    _patches.undo_all()
    _thinning.withdraw()
    _children.mirror_environment()
