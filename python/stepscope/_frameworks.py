"""Brings in the adapters of the frameworks that the user imports, and none before."""

from __future__ import annotations

import atexit

from . import _args, _auto, _exceptions, _import_hook, _operators, _places, _record

_any_seen = False


def watch() -> None:
    _import_hook.when_imported(("torch", "torch._dynamo", "jax", "cupy"), _adopt)


def _adopt(name: str) -> None:
    global _any_seen
    # Not later, in the loop: torch.profiler's stacks point into a module's code after it is freed.
    from . import _devices, _ranks  # noqa: F401

    if name == "torch._dynamo":
        from .frameworks import _dynamo

        _dynamo.register_stand_ins()
        helpers = (_args.to_json, _places.greet_thread, _places.current_task, _places.note_group)
        _dynamo.keep_out_of((*helpers, *_devices.HOOKS, *_operators.HOOKS))
    else:
        _devices.adopt(name)
        _any_seen = True
        atexit.register(_before_exit)  # to run before the handler that takes the framework down


def after_start(is_child: bool) -> None:
    _auto.after_start(is_child)
    if _any_seen and _record.enabled():
        from . import _devices

        _devices.after_start()


def before_stop(failed: bool = False) -> None:
    _auto.before_stop(failed)
    _operators.before_stop()
    if _any_seen and _record.enabled():
        from . import _devices

        _devices.before_stop()


def _before_exit() -> None:
    before_stop(failed=_exceptions.uncaught() is not None)


def at_exit() -> None:
    _auto.before_stop(failed=_exceptions.uncaught() is not None)
    _operators.before_stop(exiting=True)
    before_stop()
    _record.set_auto(False)
    _record.watch_frameworks(False, None)  # their modules are about to be taken apart
