"""PyTorch: its stream, waiting, late values and allocators."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

import torch

from .. import _record
from .._util import _patches
from . import _pending, _torch_oom
from ._adapter import CHANGE, LEVEL, Adapter, Series, Stream
from ._torch_peaks import SharedPeaks

_C: Any = torch._C  # its CUDA calls are private, and ten times as fast as the public ones

_KINDS = {
    **dict.fromkeys((torch.float16, torch.float32, torch.float64), "float"),
    **dict.fromkeys((torch.int8, torch.int16, torch.int32, torch.int64), "int"),
    **dict.fromkeys((torch.uint8, torch.bool), "uint"),
    torch.bfloat16: "bfloat",
}


class _Torch(Adapter):
    name = "torch"
    array_types = (torch.Tensor,)

    def __init__(self) -> None:
        super().__init__()
        self._peaks: SharedPeaks | None = None
        self._retries: dict[int, int] = {}

    def _cuda_devices(self) -> list[int]:
        if not torch.cuda.is_initialized():
            return []
        return [i for i in range(torch.cuda.device_count()) if _C._cuda_hasPrimaryContext(i)]

    def _mps_bytes(self) -> int:
        usable = _C._has_mps and not _C._mps_is_in_bad_fork() and torch.backends.mps.is_available()
        return torch.mps.current_allocated_memory() if usable else 0

    def prepare(self) -> None:
        _torch_oom.watch()
        # A plug-in allocator has no statistics, which the first reading of the counters reports.
        with contextlib.suppress(RuntimeError):
            self._retries = {
                i: _C._cuda_memoryStats(i)["num_alloc_retries"] for i in self._cuda_devices()
            }

    def async_device(self) -> str | None:
        if self._cuda_devices():
            return "cuda"
        return "mps" if "mps:0" in self._memory_sources else None

    def current_stream(self) -> Stream | None:
        if not torch.cuda.is_initialized():
            return None
        device = _C._cuda_getDevice()
        has_context = _C._cuda_hasPrimaryContext(device)  # asking for its stream would create one
        return _C._cuda_getCurrentRawStream(device) if has_context else 0, device, None

    def note_memory(self, reset: bool) -> None:
        if "_cuda_memoryStats" in _C.__dict__:
            if self._peaks is None and _patches.is_wanted("torch_peaks"):
                self._peaks = SharedPeaks(self.note_level)
            for device in self._cuda_devices():
                if self._peaks is not None:
                    self._peaks.note(device, reset)
                else:  # the program's resets go unseen, so the allocator's peak says nothing
                    allocated = _C._cuda_memoryStats(device)["allocated_bytes"]["all"]
                    self.note_level(f"cuda:{device}", allocated["current"])
        elif _C._has_mps and ((used := self._mps_bytes()) or "mps:0" in self._memory_sources):
            self.note_level("mps:0", used)

    def read_counters(self) -> None:
        for i in self._cuda_devices():
            stats = (self._peaks.real_statistics if self._peaks else _C._cuda_memoryStats)(i)
            for name in ("allocated_bytes", "reserved_bytes"):
                _record.add_value(f"cuda{i}_{name}", "B", LEVEL, stats[name]["all"]["current"])
            _torch_oom.note_level(i, stats["allocated_bytes"]["all"]["current"])
            before, self._retries[i] = self._retries.get(i, 0), stats["num_alloc_retries"]
            # If the count went back, the program has reset it.
            retries = self._retries[i] - (before if before <= self._retries[i] else 0)
            _record.add_value(f"cuda{i}_allocator_retries", "", CHANGE, retries)
        if "mps:0" in self._memory_sources:  # looking for it would initialise it
            used = self._mps_bytes()
            _record.add_value("mps0_allocated_bytes", "B", LEVEL, used)
            reserved = torch.mps.driver_allocated_memory()
            _record.add_value("mps0_reserved_bytes", "B", LEVEL, reserved)

    def wait(self, values: list[object]) -> bool:
        devices = {value.device for value in values if isinstance(value, torch.Tensor)}
        with_context = self._cuda_devices()
        if with_context and (current := _C._cuda_getDevice()) in with_context:
            if torch.cuda.is_current_stream_capturing():
                return False
            devices.add(torch.device("cuda", current))
        for device in devices:
            if device.type == "cuda":
                if device.index in with_context:  # else it is a fake tensor's
                    torch.cuda.current_stream(device).synchronize()
            elif device.type not in ("cpu", "meta", "mps"):
                torch.accelerator.current_stream(device).synchronize()
        if used := self._mps_bytes():
            self.note_level("mps:0", used)
            torch.mps.synchronize()
        return True

    def defer_value(self, value: Any, series: Series) -> bool:
        if value.is_cpu or value.is_meta or value.is_complex():
            return False
        if (value := plain_tensor(value)) is None:
            return False
        if value.is_cuda and not torch.version.hip and _record.cuda_running():
            if value.dtype not in _KINDS or value.is_neg():
                value = value.detach().resolve_neg().to(torch.float64)
            device = value.get_device()
            _record.fetch_value(
                _record.late_value(*series),
                _C._cuda_getCurrentRawStream(device),
                device,
                value.data_ptr(),
                _KINDS[value.dtype],
                value.element_size(),
            )
        else:
            if value.is_mps:
                self.note_level("mps:0", self._mps_bytes())
            _copy_with_torch(value, series)
        return True


def plain_tensor(value: Any, own_part: bool = False) -> torch.Tensor | None:
    """The ordinary tensor that holds `value`'s numbers, or None if they may be anywhere.

    A DTensor has one if each rank holds all of it, or if this rank's `own_part` will do.
    """
    kind = type(value)
    if kind in (torch.Tensor, torch.nn.Parameter):
        hidden = value.layout is not torch.strided or _C._functorch.is_functorch_wrapped_tensor(
            value
        )
        return None if hidden else value
    if not isinstance(value, torch.Tensor):
        return None
    if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:  # it only adds behaviour
        with _C.DisableTorchFunctionSubclass():
            return plain_tensor(torch.Tensor.detach(value))
    if isinstance(value, _distributed_class("tensor", "DTensor")):
        whole = all(placement.is_replicate() for placement in value.placements)
        return plain_tensor(value._local_tensor) if whole or own_part else None
    if isinstance(value, _distributed_class("_functional_collectives", "AsyncCollectiveTensor")):
        return plain_tensor(value.trigger_wait())  # on a GPU, only the stream waits
    return None


def _distributed_class(module: str, name: str) -> Any:
    """Nothing is an instance of the result, unless the program has imported that module."""
    return getattr(sys.modules.get(f"torch.distributed.{module}"), name, ())


def _copy_with_torch(value: torch.Tensor, series: Series) -> None:
    on_cuda = value.is_cuda

    def capturing() -> bool:
        return on_cuda and torch.cuda.is_current_stream_capturing()

    if capturing():
        _record.give_value(_record.late_value(*series))
        return
    copy = value.detach().to("cpu", non_blocking=True)
    event = torch.Event(value.device)
    event.record(torch.accelerator.current_stream(value.device))
    # A query from another thread could break a capture.
    _pending.add(series, lambda: not capturing() and event.query(), copy.item, any_thread=False)


ADAPTER = _Torch()
