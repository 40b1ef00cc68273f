"""PyTorch's phases. Each is hooked below the names that torch.compile and users' mocks look at."""

from __future__ import annotations

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from .. import _record
from .._util import _patches
from ..frameworks._dynamo import keep_out_of
from . import _gradients, _losses, _model_state, _notes, _parameters, _rollouts

_COLLECTIVES = (
    *("all_gather", "all_gather_into_tensor", "all_gather_object", "all_gather_single"),
    *("all_reduce", "all_to_all", "all_to_all_single", "barrier", "broadcast"),
    *("broadcast_object_list", "gather", "gather_object", "recv", "recv_object_list", "reduce"),
    *("reduce_scatter", "reduce_scatter_single", "reduce_scatter_tensor", "scatter"),
    *("scatter_object_list", "send", "send_object_list"),
)
_most_workers = -1


def _set_scopes(device: bool) -> None:
    passes = ("forward", "backward", "optimizer", "compiled", "graph_replay")
    scopes = {name: _record.scope(name, device=device) for name in passes}
    scopes |= {name: _record.scope(name) for name in ("generate", "prefill", "decode")}
    _record.set_phase_scopes(scopes | {n: _record.scope(n, n) for n in ("data", "checkpoint")})


def note_loader(loader: object) -> None:
    global _most_workers
    fields = getattr(loader, "__dict__", {})
    workers = fields.get("num_workers")
    if not isinstance(workers, int):
        return
    if workers > _most_workers:
        dataset, batch = fields.get("dataset"), fields.get("batch_size")
        while type(dataset) is torch.utils.data.Subset:
            dataset = dataset.dataset
        in_memory = type(dataset) in (torch.utils.data.TensorDataset, torch.Tensor)
        _record.set_property("loader_tensors", "1" * in_memory)
        _record.set_property("loader_batch", str(batch) if type(batch) is int else "")
    _most_workers = max(_most_workers, workers)
    _record.set_property("loader_workers", str(_most_workers))


def is_loader_worker() -> bool:
    return torch.utils.data.get_worker_info() is not None


def prepare() -> None:
    _record.set_loop_helpers(
        torch.is_grad_enabled,
        is_loader_worker,
        _parameters.watch,
        _parameters.check,
        note_loader,
        _gradients.watch,
        _losses.loss_of,
        _rollouts.is_acting,
        _model_state.count,
        torch.Tensor,
        torch.nn.Module,
    )
    _set_scopes(device=False)
    torch.cuda._lazy_call(functools.partial(_set_scopes, device=True))


def replace(patch: str, owner: Any, name: str, kind: str, *detail: Any) -> Any:
    hook = _record.hook(getattr(owner, name), kind, *detail)
    # torch.compile knows an extension's method by the type that binds it.
    binder: Any = type(vars(owner).get(name))
    is_native = binder.__name__ == "instancemethod"
    _patches.replace(patch, owner, name, binder(hook) if is_native else hook)
    return hook


def call_after(patch: str, owner: Any, name: str, action: Callable[[Any], object]) -> None:
    """`action` gets the method's `self`, however the call ends."""
    keep_out_of([action])
    replace(patch, owner, name, "then", action)


def _family(root: type) -> Iterator[type]:
    yield root
    subclasses: list[type] = type.__subclasses__(root)
    for subclass in subclasses:
        yield from _family(subclass)


def _hook_classes(root: type) -> None:
    for cls in _family(root) if _patches.is_applied("torch_forward") else ():
        _record.hook_module_class(cls)


def _unhook_modules() -> None:
    for each in (*_family(torch.nn.Module), torch.nn.Module._call_impl):
        _record.unhook_module(each)


def install_forward() -> None:
    module: Any = torch.nn.Module
    if "__init_subclass__" in vars(module) or not _record.hook_module_class(module):
        raise RuntimeError("torch.nn.Module is not laid out as expected")
    _patches.on_undo("torch_forward", _unhook_modules)
    _hook_classes(module)

    def on_subclass(cls: type, /, **options: Any) -> None:
        super(module, cls).__init_subclass__(**options)
        _record.hook_module_class(cls)

    keep_out_of([on_subclass])
    _patches.replace("torch_forward", module, "__init_subclass__", classmethod(on_subclass))
    # A saved `model.__call__`, as in Transformers' `generate()`, goes round the class's slot.
    _record.hook_module_method(module._call_impl)
    replace("torch_forward", torch.fx.Tracer, "trace", "tracing")
    # These two assign to `__call__`, which takes the hook away.
    call_after("torch_forward", torch.fx.Tracer, "trace", lambda tracer: _hook_classes(module))
    call_after(
        "torch_forward", torch.fx.GraphModule, "recompile", lambda graph: _hook_classes(type(graph))
    )


def install_backward() -> None:
    if swap := getattr(torch.utils, "swap_tensors", None):

        @functools.wraps(swap)
        def swap_tensors(*args: Any, **kwargs: Any) -> Any:
            _parameters.let_go()
            _record.forget_batches()
            return swap(*args, **kwargs)

        _patches.replace("torch_backward", torch.utils, "swap_tensors", swap_tensors)
    replace("torch_backward", torch.autograd, "_engine_run_backward", "backward")


def install_optimizer() -> None:
    hooks = importlib.import_module("torch.optim.optimizer")
    before = hooks.register_optimizer_step_pre_hook(_record.before_update)
    after = hooks.register_optimizer_step_post_hook(_record.after_update)
    for handle in (before, after):
        _patches.on_undo("torch_optimizer", handle.remove)


def _hook_scaler_classes(root: type) -> None:
    for cls in _family(root):
        if inspect.isfunction(vars(cls).get("scale")):
            replace("torch_scaler", cls, "scale", "scale", _losses.note_scaled)


def install_scaler() -> None:
    scaler: Any = torch.amp.GradScaler
    replace("torch_scaler", scaler, "step", "scaler")
    _hook_scaler_classes(scaler)

    def on_subclass(cls: type, /, **options: Any) -> None:  # FSDP's has a `scale` of its own
        super(scaler, cls).__init_subclass__(**options)
        _hook_scaler_classes(cls)

    keep_out_of([on_subclass])
    _patches.replace("torch_scaler", scaler, "__init_subclass__", classmethod(on_subclass))


def install_data() -> None:
    replace("torch_data", torch.utils.data.dataloader._BaseDataLoaderIter, "__next__", "fetch")
    replace("torch_data", torch.utils.data.DataLoader, "__iter__", "new_epoch")


def install_graphs() -> None:
    for name in ("capture_begin", "capture_end", "replay"):
        replace("torch_graphs", torch.cuda.CUDAGraph, name, name)


def _rebind(old: object, new: object) -> None:
    """In all modules, as after `from torch import save`."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")  # a lazy module stays unloaded
            names.update({key: new for key, value in [*names.items()] if value is old})


def _replace_saver(patch: str, package: Any, home: Any, name: str) -> None:
    hook = replace(patch, home, name, "checkpoint")
    if package is not home:
        _patches.replace(patch, package, name, hook)
    if package.__name__ in _notes.imported_earlier:
        _rebind(hook.__wrapped__, hook)
    _patches.on_undo(patch, lambda: _rebind(hook, hook.__wrapped__))


def install_checkpoint() -> None:
    _replace_saver("torch_checkpoint", torch, torch.serialization, "save")


def install_sharded_save() -> None:
    package: Any = sys.modules["torch.distributed.checkpoint"]
    _replace_saver("torch_sharded_checkpoint", package, package.state_dict_saver, "save")


def install_safetensors() -> None:
    package = sys.modules["safetensors.torch"]
    _replace_saver("safetensors_checkpoint", package, package, "save_file")


def install_collectives() -> None:
    if not torch.distributed.is_available():
        return
    cells = {}
    for name in _COLLECTIVES:
        function: Any = getattr(torch.distributed, name, None)
        variables = getattr(getattr(function, "__code__", None), "co_freevars", ())
        if "func" in variables:
            cell = function.__closure__[variables.index("func")]
            cells[name] = cell, cell.cell_contents
    if "all_reduce" not in cells:
        raise RuntimeError("torch.distributed no longer wraps its collectives")

    # Each function stays the same object, for all who have imported it or know it by identity.
    def hook_all(device: bool) -> None:
        for name, (cell, original) in cells.items():
            scope = _record.scope(name, "collective", device=device)
            hook = _record.hook(original, "collective", scope)
            _patches.replace(patch, cell, "cell_contents", hook)

    patch = "torch_collectives"
    hook_all(device=False)
    torch.cuda._lazy_call(lambda: hook_all(device=True) if _patches.is_applied(patch) else None)


# What the engine calls, perhaps between the graphs of a compiled function.
HOOKS = (
    _set_scopes,
    note_loader,
    is_loader_worker,
    _parameters.watch,
    _parameters.check,
    _losses.loss_of,
    _losses.note_scaled,
    *_gradients.HOOKS,
    *_model_state.HOOKS,
    *_rollouts.HOOKS,
)
