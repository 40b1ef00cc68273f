"""A callback that gives Lightning's loops their steps, numbered by `trainer.global_step`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _record
from . import _torch
from ._notes import give_up


def _of_batch(trainer: Any) -> Iterator[tuple[str, Any]]:
    for logged in (trainer._results or {}).values():
        if logged.is_tensor:
            yield logged.meta.name, logged._forward_cache


def _of_epoch(trainer: Any) -> Iterator[tuple[str, Any]]:
    for logged in (trainer._results or {}).values():
        yield logged.meta.name, logged._computed


class _Steps:
    """Mixed into the `Callback` of whichever of Lightning's two packages is in use."""

    package = ""
    _begun_at = 0

    def __init__(self) -> None:
        self._recorded: dict[str, object] = {}

    def _record_new(self, values: Iterable[tuple[str, Any]]) -> None:
        """From what Lightning has cached, as asking for its metrics may wait for all ranks."""
        try:
            for name, value in values:
                is_new = value is not None and self._recorded.get(name) is not value
                if is_new and value.numel() == 1:
                    self._recorded[name] = value
                    _record.trainer_metric(name, value)
        except Exception as error:
            give_up("logged_metrics", error)

    def on_validation_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        if not trainer.sanity_checking:
            self._record_new(_of_epoch(trainer))

    def on_train_batch_start(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        self._begun_at = trainer.global_step
        _record.drive_begin(True, self._begun_at)

    def on_train_batch_end(self, trainer: Any, *args: Any, **kwargs: Any) -> None:
        self._record_new(_of_batch(trainer))
        if trainer.global_step != self._begun_at:  # else it accumulates gradients
            _record.drive_end(True)

    def on_validation_batch_start(self, *args: Any, **kwargs: Any) -> None:
        _record.drive_begin(False)

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        _record.drive_end(False)

    def teardown(self, *args: Any, **kwargs: Any) -> None:
        _record.drive_steps(None)

    on_test_batch_start = on_predict_batch_start = on_validation_batch_start
    on_test_batch_end = on_predict_batch_end = on_validation_batch_end
    on_test_end = on_validation_end
    on_exception = teardown

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the trainer gets the real one when it runs.
        return importlib.import_module(self.package).Callback, ()


def install(package: str = "lightning.pytorch") -> None:
    _record.expect_trainer_metrics()
    lightning = importlib.import_module(package)
    callback = type("StepscopeCallback", (_Steps, lightning.Callback), {"package": package})
    connectors = importlib.import_module(f"{package}.trainer.connectors.callback_connector")

    def attach(connector: Any) -> None:
        callbacks = connector.trainer.callbacks
        callbacks[:] = [other for other in callbacks if not isinstance(other, _Steps)]
        if _record.is_auto():
            callbacks.append(callback())
            _record.drive_steps("lightning")

    patch = package.partition(".")[0]
    _torch.call_after(patch, connectors._CallbackConnector, "_attach_model_callbacks", attach)
    _torch.replace(patch, lightning.Trainer, "save_checkpoint", "checkpoint")


install_under_old_name = functools.partial(install, "pytorch_lightning")
