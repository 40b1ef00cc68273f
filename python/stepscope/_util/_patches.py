"""The one list of what stepscope changes in a process. docs/patches.md shows it."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

VARIABLE = "STEPSCOPE_LEAVE_OUT"

# `stop` undoes these.
UNDONE = {
    "gc": "a callback in gc.callbacks",
    "stacks": "a thread that samples Python's stacks",
    "torch_forward": "the call slot of each nn.Module class, and two methods of torch.fx",
    "torch_backward": "torch.autograd._engine_run_backward and torch.utils.swap_tensors",
    "torch_optimizer": "PyTorch's global hooks before and after an optimizer's step",
    "torch_scaler": "GradScaler.scale and GradScaler.step",
    "torch_data": "DataLoader.__iter__, and its iterators' __next__",
    "torch_workers": "a DataLoader's iterator, WorkerInfo, and a thread in each worker",
    "torch_peak": "readings of memory at the edges of the first two steps' phases",
    "torch_work": "PyTorch's legacy profiler, during the first pass with each size of input",
    "torch_checkpoint": "torch.save",
    "torch_sharded_checkpoint": "torch.distributed.checkpoint.save",
    "safetensors_checkpoint": "safetensors.torch.save_file",
    "torch_collectives": "the inner functions of torch.distributed's collectives",
    "torch_native_collectives": "Work.wait, _broadcast_coalesced, ProcessGroup.send and recv",
    "torch_functional_collectives": "AsyncCollectiveTensor.wait and trigger_wait",
    "torch_pipelining": "the constructor of a pipeline's stage",
    "torch_flight_recorder": "_update_default_pg, and a thread that reads the flight recorder",
    "torch_group_counts": "_update_default_pg, and from PyTorch 2.14 a hook on each process group",
    "torch_gradient_wait": "_update_default_pg, and a hook on the root of each backward pass",
    "torch_graphs": "CUDAGraph.replay, capture_begin and capture_end",
    "torch_compile": "Dynamo's callbacks around a compilation, and their clear",
    "torch_compiled_functions": "OptimizeContext.__call__, and each compiled function's inner one",
    "jax_compile": "two listeners of jax.monitoring",
    "jax_work": "XLA's cost analysis, after a jitted function's first call with each shape",
    "lightning": "a callback for each Trainer, and Trainer.save_checkpoint",
    "pytorch_lightning": "the same, under Lightning's older name",
    "transformers": "a callback for each Trainer, Trainer.train and Trainer._save_checkpoint",
    "transformers_generate": "GenerationMixin.generate",
    "cuda_edges": "an event on the current CUDA stream at each edge of a step",
    "jax_calls": "the call slot of jitted functions, and two threads that watch their results",
    "os_exit": "os._exit, in a child process",
    "profiler_guard": "the ways to start a profiler or a memory history, in an operator window",
}
# These are still needed afterwards, or cannot be taken back.
LASTING = {
    "import_finder": "one finder in sys.meta_path, which waits for frameworks to be imported",
    "compile_stand_ins": "what torch.compile traces in place of stepscope's calls",
    "multiprocessing": "an entry in the configuration that multiprocessing gives each child",
    "census": "a walk of Python's heap at a step's edge, while memory keeps growing",
    "step_on": "the functions of --step-on, jax.jit, jax.pmap and OptimizeContext.__call__",
    "log_to": "three methods of W&B's Run or four of MlflowClient, and a thread",
    "torch_out_of_memory": "an observer of CUDA's out-of-memory errors",
    "torch_peaks": "four functions of torch._C that read and reset CUDA's memory statistics",
    "getrusage": "resource.getrusage, which keeps the peak that a scope has reset",
}

_ABSENT = object()


class _Applied:
    def __init__(self) -> None:
        # By the owner's id and the name: the owner, what it had first, and what it has now.
        self.attributes: dict[tuple[int, str], tuple[Any, object, object]] = {}
        self.undoers: list[Callable[[], object]] = []


_applied: dict[str, _Applied] = {}


def left_out() -> set[str]:
    names = set(os.environ.get(VARIABLE, "").lower().replace(",", " ").split())
    return {*UNDONE, *LASTING} if "all" in names else names


def complaint() -> str | None:
    unknown = ", ".join(sorted(left_out() - {*UNDONE, *LASTING}))
    return (
        f"{VARIABLE} names no patch with {unknown}; `stepscope doctor` lists them"
        if unknown
        else None
    )


def is_wanted(patch: str) -> bool:
    if patch not in UNDONE and patch not in LASTING:
        raise LookupError(f"{patch} is not on the list of patches")
    return patch not in left_out()


def is_applied(patch: str) -> bool:
    return patch in _applied


def _own(owner: Any, name: str) -> object:
    return owner.cell_contents if name == "cell_contents" else vars(owner).get(name, _ABSENT)


def replace(patch: str, owner: Any, name: str, value: object) -> None:
    """Sets an attribute of a module, a class or a closure's cell, until the patch is undone."""
    attributes = _applied.setdefault(patch, _Applied()).attributes
    _, first, _ = attributes.get((id(owner), name), (owner, _own(owner, name), None))
    setattr(owner, name, value)
    attributes[id(owner), name] = owner, first, value


def on_undo(patch: str, undoer: Callable[[], object]) -> None:
    _applied.setdefault(patch, _Applied()).undoers.append(undoer)


def undo(patch: str) -> None:
    """If the program has put something over a part of it, all of it stays, and is idle."""
    applied = _applied.get(patch)
    if applied is None or any(
        _own(owner, name) is not ours for (_, name), (owner, _, ours) in applied.attributes.items()
    ):
        return
    _applied.pop(patch, None)
    for (_, name), (owner, first, _) in applied.attributes.items():
        if first is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, first)
    for undoer in applied.undoers:
        undoer()


def undo_all() -> None:
    for patch in reversed([*_applied]):
        undo(patch)
