"""Brings in the adapters of the frameworks that the user imports, and none before."""

from __future__ import annotations

import atexit

from .. import _record
from .._util import _import_hook, _patches
from . import _args, _exceptions, _extras, _threads

_any_seen = False


def watch() -> None:
    _import_hook.when_imported(("torch", "torch._dynamo", "jax", "cupy"), _adopt)


def _adopt(name: str) -> None:
    global _any_seen
    # Not later, in the loop: torch.profiler's stacks point into a module's code after it is freed.
    from .._util import _ranks  # noqa: F401
    from ..frameworks import _devices

    if name == "torch._dynamo":
        from .._operators import _requests
        from ..frameworks import _dynamo

        if _patches.is_wanted("compile_stand_ins"):
            _dynamo.register_stand_ins()
        helpers = (_args.to_json, _threads.greet_thread, _threads.current_task, _threads.note_group)
        extras = (_extras.on_request, _extras.take_census)
        _dynamo.keep_out_of((*helpers, *_devices.HOOKS, *_requests.HOOKS, *extras))
    else:
        _devices.adopt(name)
        _any_seen = True
        atexit.register(_before_exit)  # to run before the handler that takes the framework down


def after_start(is_child: bool, auto: bool = False) -> None:
    _extras.start_auto(is_child, auto)
    if _any_seen and _record.enabled():
        from ..frameworks import _devices

        _devices.after_start()


def before_stop(failed: bool = False, exiting: bool = False) -> None:
    _extras.before_stop(failed, exiting)
    if _any_seen and _record.enabled():
        from ..frameworks import _devices

        _devices.before_stop()


def _before_exit() -> None:
    before_stop(failed=_exceptions.uncaught() is not None)


def at_exit() -> None:
    before_stop(failed=_exceptions.uncaught() is not None, exiting=True)
    _record.set_auto(False)
    _record.watch_frameworks(False, None)  # their modules are about to be taken apart
