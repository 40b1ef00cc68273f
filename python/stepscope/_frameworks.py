"""Brings in the adapters of the frameworks that the user imports, and none before."""

from __future__ import annotations

import atexit

from . import _import_hook, _operators, _record

_any_seen = False


def watch() -> None:
    _import_hook.when_imported(("torch", "torch._dynamo", "jax", "cupy"), _adopt)


def _adopt(name: str) -> None:
    global _any_seen
    from . import _devices

    if name == "torch._dynamo":
        from .frameworks import _dynamo

        _dynamo.register_stand_ins()
        _dynamo.keep_out_of((*_devices.HOOKS, *_operators.HOOKS))
    else:
        _devices.adopt(name)
        _any_seen = True
        atexit.register(before_stop)  # to run before the handler that takes the framework down


def after_start() -> None:
    if _any_seen and _record.enabled():
        from . import _devices

        _devices.after_start()


def before_stop() -> None:
    _operators.before_stop()
    if _any_seen and _record.enabled():
        from . import _devices

        _devices.before_stop()


def at_exit() -> None:
    _operators.before_stop(exiting=True)
    before_stop()
    _record.watch_frameworks(False, None)  # their modules are about to be taken apart
