"""A callback that gives the Transformers Trainer its steps, numbered by `state.global_step`."""

from __future__ import annotations

import math
import re
from typing import Any

from transformers import trainer, trainer_callback

from .. import _record
from . import _torch

_TOTALS = re.compile(r"_runtime$|_per_second$|^total_flos$|^train_loss$")


class StepscopeCallback(trainer_callback.TrainerCallback):
    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        _record.drive_begin(True, state.global_step)

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        _record.drive_end(True)

    def on_log(self, *args: Any, logs: Any = None, **kwargs: Any) -> None:
        for name, value in (logs or {}).items():
            if type(name) is not str or type(value) not in (int, float) or _TOTALS.search(name):
                continue
            # A scaler lets gradients overflow now and then, to find its factor.
            if name != "grad_norm" or math.isfinite(value):
                _record.trainer_metric(name, value)

    def on_prediction_step(self, *args: Any, **kwargs: Any) -> None:
        # It comes after the batch, whose step is dated back to its fetch.
        _record.drive_begin(False)
        _record.drive_end(False)


def _detach(handler: Any) -> None:
    handler.callbacks[:] = [c for c in handler.callbacks if not isinstance(c, StepscopeCallback)]
    _record.drive_steps(None)


def _attach(handler: Any) -> None:
    _detach(handler)
    if _record.is_auto():
        handler.callbacks.append(StepscopeCallback())
        _record.drive_steps("transformers")


def _after_training(ended: Any) -> None:
    if handler := getattr(ended, "callback_handler", None):
        _detach(handler)


def install() -> None:
    _record.expect_trainer_metrics()
    _torch.call_after("transformers", trainer.Trainer, "train", _after_training)
    _torch.call_after("transformers", trainer_callback.CallbackHandler, "on_train_begin", _attach)
    _torch.replace("transformers", trainer.Trainer, "_save_checkpoint", "checkpoint")
