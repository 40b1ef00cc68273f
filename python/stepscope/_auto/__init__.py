"""Switches automatic recording on and off. Its probes are installed once, and idle while off."""

from __future__ import annotations

import os
import sys

from .. import _record

VARIABLE = "STEPSCOPE_AUTO"
_PROPERTIES = ("auto", "step_rule", "loader_workers")

_exported = False
_on = False
_used = False
_notes: dict[str, str] = {}


def note(key: str, value: str) -> None:
    """A fact about the probes, for every automatic recording of this process and no other."""
    _notes[key] = value
    if _on:
        _record.set_property(key, value)


def export() -> None:
    """Child processes learn of it by the variable."""
    global _exported
    if not _is_wanted():
        os.environ[VARIABLE] = "1"
        _exported = True


def withdraw() -> None:
    global _exported, _on
    if _exported:
        os.environ.pop(VARIABLE, None)
    _exported = _on = False
    for key in (*_PROPERTIES, *_notes) if _used else ():
        _record.set_property(key, "")


def _is_wanted() -> bool:
    return os.environ.get(VARIABLE, "").strip().lower() not in ("", "0", "false", "no", "off")


def after_start(is_child: bool = False) -> None:
    global _on, _used
    if _record.is_auto():
        _record.resume_watchdog()
    elif _record.enabled() and _is_wanted():
        from . import _probes, _stacks

        _on = True
        _record.set_auto(True)
        for key, value in {"auto": "1", **_notes}.items():
            _record.set_property(key, value)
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
    if _on:
        after_start(is_child=True)


def before_stop(failed: bool) -> None:
    if _used:
        _record.pause_watchdog()
        _record.settle_steps(failed)
