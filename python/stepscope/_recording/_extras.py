"""Automatic recording, operator windows, trackers and the census. Most processes load none."""

from __future__ import annotations

import os
import sys

from .. import _record
from .._util import _patches

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _loaded(name: str) -> Any:
    return sys.modules.get(f"stepscope.{name}")


def start_auto(is_child: bool, asked: bool = False) -> None:
    if asked or os.environ.get("STEPSCOPE_AUTO") or _loaded("_auto._switch"):
        from .._auto import _switch

        if asked:
            _switch.export()
        _switch.after_start(is_child)


def withdraw_auto() -> None:
    if switch := _loaded("_auto._switch"):
        switch.withdraw()


def trackers_in(log_to: str | None) -> list[str]:
    """With those of the setting. Raises ValueError for a name that is no tracker's."""
    if not (text := f"{log_to or ''} {os.environ.get('STEPSCOPE_LOG_TO', '')}".strip()):
        return []
    from .._trackers import _logger

    return _logger.names_in(text)


def start_trackers(names: list[str]) -> None:
    if names:
        from .._trackers import _logger

        _logger.after_start(names)


def stop_trackers() -> None:
    if logger := _loaded("_trackers._logger"):
        logger.before_stop()


def end_reading() -> None:
    if figures := _loaded("_trackers._figures"):
        figures.reading.end_for_good()


def ask_for_windows() -> None:
    if os.environ.get("STEPSCOPE_TRACE_STEPS") or os.environ.get("STEPSCOPE_KERNELS"):
        from .._operators import _requests

        _requests.read_environment()


def on_request() -> None:
    from .._operators import _requests

    _requests.on_request()


def take_census(dataset: object) -> bool:
    if not _patches.is_wanted("census"):
        return False
    try:
        from .._memory import _census

        return _census.take(dataset)
    except Exception as error:
        from .._util._signals import raised_by_handler

        if raised_by_handler(error):
            raise
        _record.set_property("unavailable.census", f"{type(error).__name__}: {error}"[:200])
        return False


def before_stop(failed: bool, exiting: bool) -> None:
    if switch := _loaded("_auto._switch"):
        switch.before_stop(failed)
    if requests := _loaded("_operators._requests"):
        requests.before_stop(exiting)
