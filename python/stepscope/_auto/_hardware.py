"""Notes what the counted FLOPs ran on, from which a reader gives the MFU."""

from __future__ import annotations

import json
import os

from . import _notes


def note(device: str, dtype: str, devices: int = 1) -> None:
    facts = {"device": device, "dtype": dtype, "devices": devices}
    _notes.note(
        "flops_hardware", json.dumps(facts | {"peak": os.environ.get("STEPSCOPE_PEAK_TFLOPS", "")})
    )


def say_uncounted(error: Exception) -> None:
    _notes.note("unavailable.flops", (str(error) or type(error).__name__).splitlines()[0][:200])
