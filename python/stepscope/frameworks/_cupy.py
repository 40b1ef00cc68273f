"""CuPy: its stream, waiting and late values."""

from __future__ import annotations

from typing import Any

import cupy

from .. import _record
from ._adapter import Adapter, Series, Stream

_KINDS = {"f": "float", "i": "int", "u": "uint", "b": "uint"}


class _CuPy(Adapter):
    name = "cupy"
    array_types = (cupy.ndarray,)

    def current_stream(self) -> Stream | None:
        if not _record.cuda_running():  # asking CuPy for its device would initialise it
            return None
        device = cupy.cuda.runtime.getDevice()
        stream = cupy.cuda.get_current_stream(device)
        return stream.ptr, device, stream

    def wait(self, values: list[object]) -> bool:
        devices = {value.device.id for value in values if isinstance(value, cupy.ndarray)}
        # Its pool is empty on a device that it has no context on.
        if _record.cuda_running() and cupy.get_default_memory_pool().total_bytes():
            devices.add(cupy.cuda.runtime.getDevice())
        for device in devices:
            with cupy.cuda.Device(device):
                stream = cupy.cuda.get_current_stream()
                if stream.is_capturing():
                    return False
                stream.synchronize()
        return True

    def defer_value(self, value: Any, series: Series) -> bool:
        if value.dtype.kind not in _KINDS or not _record.cuda_running():
            return False
        device = value.device.id
        _record.fetch_value(
            _record.late_value(*series),
            cupy.cuda.get_current_stream(device).ptr,
            device,
            value.data.ptr,
            _KINDS[value.dtype.kind],
            value.itemsize,
        )
        return True


ADAPTER = _CuPy()
