"""Tells the engine's walk of each framework's arrays and graphs, without waiting for a device.

Only the frameworks' own descriptors are used, as a subclass may have replaced any attribute.
"""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

# A buffer's address and size; whether it is on a device; its shape in words; whether this is a
# node of a graph; and what else it keeps alive.
Facts = tuple[int, int, bool, str | None, bool, list[object]]
Reader = Callable[[Any], Facts]

_NOTHING: Facts = (0, 0, False, None, False, [])
_HAS_STORAGE = ("cpu", "cuda", "mps", "xpu")
_HEAP_TYPE = 1 << 9


def _of_type(kind: type, name: str) -> Any:
    """As `kind.NAME`, which a metaclass could intercept."""
    return vars(type)[name].__get__(kind)


def _say(dtype: object, shape: Any) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


def _read_tensor(tensor: Any) -> Facts:
    core: Any = sys.modules["torch._C"]
    base = core.TensorBase
    with core.DisableTorchFunction():
        device = base.device.__get__(tensor).type
        try:
            # A view's would be made anew if its base has changed since.
            node = None if base._is_view(tensor) else base.grad_fn.__get__(tensor)
            others = [node, base._base.__get__(tensor)]
            if base.is_leaf.__get__(tensor):
                others.append(base.grad.__get__(tensor))
            if device not in _HAS_STORAGE:
                return _NOTHING
            storage = base.untyped_storage(tensor)
            address, size = storage.data_ptr(), storage.nbytes()
            shape = _say(str(base.dtype.__get__(tensor))[6:], base.size(tensor))
        except RuntimeError:  # it is sparse, nested or a tracer's
            return _NOTHING
        if size > 2 * base.numel(tensor) * base.element_size(tensor):
            shape = f"view of {shape}"
    return address, size, device != "cpu", shape, False, [o for o in others if o is not None]


def _read_node(saved: tuple[Any, ...], edges: Any, node: Any) -> Facts:
    others = [following for following, _ in edges.__get__(node) if following is not None]
    for descriptor in saved:
        try:  # `data` is as it was packed, where unpacking would call the program's hooks
            found = descriptor.__get__(node)
            slots = found if type(found) is tuple else (found,)
            others += [slot.data for slot in slots if slot is not None]
        except (RuntimeError, AttributeError):  # a backward pass has freed them
            continue
    return 0, 0, False, None, True, [other for other in others if other is not None]


def _read_ndarray(array: Any) -> Facts:
    base: Any = sys.modules["numpy"].ndarray
    owner, size = base.base.__get__(array), base.nbytes.__get__(array)
    shape = _say(base.dtype.__get__(array).name, base.shape.__get__(array))
    if owner is None:
        return base.__array_interface__.__get__(array)["data"][0], size, False, shape, False, []
    is_part = issubclass(type(owner), base) and base.nbytes.__get__(owner) > 2 * size
    return 0, 0, False, "view of " * is_part + shape, False, [owner]


def _read_jax_array(array: Any) -> Facts:
    if array.is_deleted():
        return _NOTHING
    devices = array.sharding.addressable_devices
    each = math.prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize
    on_device = any(device.platform != "cpu" for device in devices)
    return id(array), each * len(devices), on_device, _say(array.dtype, array.shape), False, []


def _read_cupy_array(array: Any) -> Facts:
    memory = array.data.mem
    return memory.ptr, memory.size, True, _say(array.dtype, array.shape), False, []


def _node_reader(fields: Any) -> Reader:
    saved = tuple(value for name, value in fields.items() if name.startswith("_raw_saved_"))
    return functools.partial(_read_node, saved, fields["next_functions"])


def reader_for(kind: type) -> Reader | bool | None:
    """True for a type of another extension's, whose instances may hold any amount."""
    is_foreign = False
    for base in _of_type(kind, "__mro__"):
        fields, name = _of_type(base, "__dict__"), _of_type(base, "__name__")
        module = _of_type(base, "__module__") if "__module__" in fields else None
        if not _of_type(base, "__flags__") & _HEAP_TYPE:
            module = _of_type(base, "__module__")
        package = module.partition(".")[0] if type(module) is str else ""
        if ("__torch_dispatch__" in fields and package != "torch") or name == "DTensor":
            return None  # its fields have the real tensors
        if (package, name) == ("torch", "TensorBase"):
            return _read_tensor
        if type(fields.get("next_functions")).__name__ == "getset_descriptor":
            return _node_reader(fields)
        if (package, name) == ("numpy", "ndarray"):
            return _read_ndarray
        if (package, name) == ("jaxlib", "ArrayImpl"):
            return _read_jax_array
        if (package, name) == ("cupy", "ndarray") and base is kind:
            return _read_cupy_array
        is_foreign = is_foreign or _is_extensions(base, name, package)
    return is_foreign or None


def _is_extensions(base: type, name: str, package: str) -> bool:
    has_collector = _of_type(base, "__flags__") & 1 << 14
    if package == "builtins":  # as is any C type with no dot in its name
        return name[:1].isupper() and name != "NoneType" and not has_collector
    return not has_collector and package not in (*sys.stdlib_module_names, "numpy", "stepscope")
