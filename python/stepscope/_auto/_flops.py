"""Counts the FLOPs of one pass.

PyTorch's legacy profiler only watches, on the host and in this thread. A dispatch mode, such as
FlopCounterMode, would change which code runs, and make torch.compile give up on a function.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from .. import _record
from .._util import _patches
from .._util._signals import raised_by_handler
from ..frameworks._dynamo import keep_out_of
from . import _batches, _compiles, _hardware, _operator_flops
from ._model_state import modules_of, note_trained
from ._operator_flops import Shapes, Uncountable

_C: Any = torch._C
_profilers: Any = torch.autograd.profiler
_HALVES = (torch.float16, torch.bfloat16)
_MOST_NODES = 200
_MOST_EVENTS = 400_000
# The profiler prints a warning for each operator that is given a nested tensor.
_NESTED = "nested tensors do not show their shapes"
_NESTING = ("nested_tensor", "as_nested_tensor", "nested_tensor_from_jagged", "narrow")


class _Count:
    def __init__(self, model: Any) -> None:
        self.model = model  # None for a backward pass
        self.thread = threading.get_ident()
        self.is_watching = self.is_spoiled = self.is_refused = False
        self._originals: list[tuple[Any, str, Any]] = []

    def _before(self, owner: Any, name: str, action: Callable[[], None]) -> None:
        original = getattr(owner, name)

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            action()
            return original(*args, **kwargs)

        self._originals.append((owner, name, original))
        setattr(owner, name, wrapper)

    def start(self) -> None:
        kinds = _C._profiler
        options = (True, False, False, False, False, kinds._ExperimentalConfig())  # with shapes
        config = kinds.ProfilerConfig(kinds.ProfilerState.CPU, *options)
        self._before(_profilers, "_run_on_profiler_start", spoil)
        for name in _NESTING:
            self._before(torch.nested, name, lambda: refuse(_NESTED))
        self.is_watching = True
        _C._autograd._enable_profiler_legacy(config)

    def stop(self) -> list[list[Any]]:
        while self._originals:
            setattr(*self._originals.pop())
        was_watching, self.is_watching = self.is_watching, False
        is_on = was_watching and _C._autograd._profiler_enabled()
        return _C._autograd._disable_profiler_legacy() if is_on else []


_count: _Count | None = None
_deferred: dict[str, bool] = {}
_device = torch.device("cpu")
_dtype = torch.float32


def spoil() -> None:
    """A compiler's or a profiler's turn has come. The next such pass is counted instead."""
    if count := _count:
        count.is_spoiled = True
        if count.model is not None and count.thread == threading.get_ident():
            count.stop()


def refuse(reason: str) -> None:
    """No later pass would do either."""
    if (count := _count) and count.thread == threading.get_ident():
        _hardware.say_uncounted(Uncountable(reason))
        count.is_refused = True
        spoil()


def _refuse_nested_tensors(modules: list[tuple[str, Any]]) -> None:
    jagged = sys.modules.get("torch.nested._internal.nested_tensor")
    nests = any(vars(own).get("use_nested_tensor") and not own.training for _, own in modules)
    if getattr(jagged, "_tensor_id_counter", 0) or (nests and not torch.is_grad_enabled()):
        raise Uncountable(_NESTED)


def _study(model: Any) -> None:
    global _device, _dtype
    modules = modules_of(model) if isinstance(model, torch.nn.Module) else []
    _refuse_nested_tensors(modules)
    with _C.DisableTorchFunction():
        weights = [
            each for _, own in modules for each in own._parameters.values() if each is not None
        ]
        note_trained(model, weights)
        if weights and _dtype not in _HALVES:
            largest = max(weights, key=torch.Tensor.numel)
            _device, _dtype = largest.device, largest.dtype
    if not weights and torch.cuda.is_initialized():
        _device = torch.device("cuda", torch.cuda.current_device())
    if _device.type != "meta" and torch.is_autocast_enabled(_device.type):
        _dtype = torch.get_autocast_dtype(_device.type)


def _look_for_halves(roots: tuple[Any, ...]) -> None:
    """Autocast may be entered inside the model, and FSDP casts its weights there."""
    global _dtype
    with _C.DisableTorchFunction():
        nodes = [node for root in roots if (node := getattr(root, "grad_fn", None))]
    for node in nodes:
        _dtype = next((own.dtype for own in node._input_metadata if own.dtype in _HALVES), _dtype)
        if len(nodes) < _MOST_NODES:
            nodes += [each for each, _ in node.next_functions if each and each not in nodes]


def _allows_tf32(backend: Any) -> bool:
    try:
        return bool(backend.allow_tf32)
    except RuntimeError:  # the program has used the newer setting, which the older then refuses
        return bool(getattr(backend, "conv", backend).fp32_precision == "tf32")


def _note_hardware(convolves: bool) -> None:
    on_cuda = _device.type == "cuda"
    name = str(_dtype).removeprefix("torch.")
    if name == "float32" and on_cuda:
        backend = torch.backends.cudnn if convolves else torch.backends.cuda.matmul
        name = "tf32" if _allows_tf32(backend) else name
    _hardware.note(torch.cuda.get_device_name(_device) if on_cuda else _device.type, name)


def _refuse_hidden_kernels() -> None:
    if "transformer_engine" in sys.modules:
        raise Uncountable("Transformer Engine's kernels do not show their work")
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    for module in getattr(cache, "modules", ()):
        if any(name.startswith("triton_tem_") for name in vars(module)):
            raise Uncountable("torch.compile has made kernels of its own for matrices")


def _shapes_in(result: object) -> Iterator[list[int]]:
    items = result.values() if isinstance(result, Mapping) else result
    for item in items if isinstance(result, (Mapping, tuple, list)) else [result]:  # type: ignore[attr-defined]
        if type(item) is torch.Tensor and not item.is_nested:
            yield [*item.shape]


def _total(count: _Count, threads: list[list[Any]], subject: Any, trains: bool) -> float:
    _refuse_hidden_kernels()
    if sum(map(len, threads)) > _MOST_EVENTS:
        raise Uncountable("a pass has too many operators")
    results: Shapes = [] if count.model is None else [*_shapes_in(subject)]
    deferred = _deferred if trains else {}
    total, of_convolutions = _operator_flops.count(threads, results, deferred)
    if count.model is None:
        _look_for_halves(subject)
    if (count.model is None or not trains) and any(deferred.values()):
        raise Uncountable("compiled convolutions without gradients do not show their work")
    if total:
        _note_hardware(convolves=2 * of_convolutions > total)
    return float(total)


def begin(model: Any) -> bool:
    global _count
    try:
        if _count or _C._autograd._profiler_enabled() or _C._len_torch_dispatch_stack():
            return False
        _count = _Count(model)
        if model is not None:
            _study(model)
        _count.start()
    except BaseException as error:
        if not isinstance(error, Exception) or raised_by_handler(error):
            end(..., False)
            raise
        _hardware.say_uncounted(error)
        if _count:
            _count.stop()
    return _count is not None


def end(subject: Any, trains: bool) -> float | bool | None:
    """`subject` is the pass's result or the roots of a backward pass, and `...` if it failed.

    None means that another pass may do, and False that none will.
    """
    global _count
    count, _count = _count, None
    if count is None:
        return None
    was_watching = count.is_watching
    try:
        threads = count.stop()
        if subject is ... or count.is_spoiled:
            return False if count.is_refused else None
        return was_watching and _total(count, threads, subject, trains)
    except Exception as error:
        if raised_by_handler(error):
            raise
        _hardware.say_uncounted(error)
        return False


def install() -> None:
    keep_out_of((_batches.describe, begin, end, spoil, refuse))
    _compiles.listeners["torch"] = spoil
    _record.set_work_helpers(_batches.describe, begin, end, refuse)
    _patches.on_undo("torch_work", lambda: _record.set_work_helpers(None, begin, end, refuse))
