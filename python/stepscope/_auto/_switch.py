"""Switches automatic recording on and off."""

from __future__ import annotations

import os
import sys

from .. import _record
from . import _notes

VARIABLE = "STEPSCOPE_AUTO"
_PROPERTIES = (
    *("auto", "step_rule", "loader_workers", "loader_batch", "loader_tensors"),
    *("collectives", "model_shape", "memory_peak", "loader_objects", "worker_deaths"),
    "native_tracer",
)

_exported = False
_used = False


def export() -> None:
    """Child processes learn of it by the variable."""
    global _exported
    if not _is_wanted():
        os.environ[VARIABLE] = "1"
        _exported = True


def withdraw() -> None:
    global _exported
    if _exported:
        os.environ.pop(VARIABLE, None)
    _exported = _notes.is_on = False
    if _used:
        from . import _settings

        for key in (*_PROPERTIES, *_settings.KEYS, _settings.GROWING_STATE, *_notes.known):
            _record.set_property(key, "")


def _is_wanted() -> bool:
    return os.environ.get(VARIABLE, "").strip().lower() not in ("", "0", "false", "no", "off")


def after_start(is_child: bool = False) -> None:
    global _used
    if _record.is_auto():
        _record.resume_watchdog()
    elif _record.enabled() and _is_wanted():
        from . import _probes, _stacks

        _notes.is_on = True
        _record.set_auto(True)
        for key, value in {"auto": "1", **_notes.known}.items():
            _record.set_property(key, value)
        if _probes.is_due("stacks"):
            _stacks.watch(at_once=not is_child)
        if not _used:
            _used = True
            os.register_at_fork(after_in_child=_after_fork)
            if sys.version_info >= (3, 12):  # these warn about a fork beside any other thread
                os.register_at_fork(
                    before=_record.pause_watchdog, after_in_parent=_record.resume_watchdog
                )
        _probes.install()


def _after_fork() -> None:
    _record.forget_watchdog()
    if _notes.is_on:
        after_start(is_child=True)


def before_stop(failed: bool) -> None:
    if _used:
        if failed and (flights := sys.modules.get(f"{__package__}._flight_recorder")):
            flights.note_last_entries()
        if workers := sys.modules.get(f"{__package__}._workers"):
            workers.before_stop()
        _record.finish_watchdog()
        _record.settle_steps(failed)
