"""What a jitted call does: its batch, known by what it does not carry over, and its FLOPs."""

from __future__ import annotations

import weakref
from typing import Any

import jax
import numpy as np

from .. import _record
from .._util import _patches
from .._util._signals import raised_by_handler
from . import _compiles, _hardware, _jax_flops
from ._notes import give_up

_MOST_SIGNATURES = 256
_NOTHING = (0.0, 0.0, 0.0, False, True)


def _arrays(tree: object) -> list[Any]:
    leaves = jax.tree_util.tree_leaves(tree)
    return [leaf for leaf in leaves if isinstance(leaf, (jax.Array, np.ndarray))]


def _may_be_a_batch(array: Any) -> bool:
    is_key = (array.shape, array.dtype) == ((2,), np.uint32)
    return (
        array.ndim > 0 and not is_key and not jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key)
    )


class _Function:
    def __init__(self) -> None:
        self.flops: dict[object, float] = {}  # by signature
        self.calls = 0
        self.given: list[weakref.ref[Any]] = []  # in its first call
        self.returned: list[weakref.ref[Any]] = []
        self.batch: list[int] = []  # places among the arrays that it is given
        self.carries_state = False
        self.scans: set[int] = set()  # their lengths
        self.executables = 0
        self.numbers: tuple[int, ...] = ()  # the integers that it was last analysed with
        self.numbers_are_static = False

    def find_batch(self, given: list[Any], numbers: tuple[int, ...], result: object) -> None:
        """In its second call: what is new, or else what was not its own result."""
        self.calls += 1
        if self.calls == 1:
            self.given = [*map(weakref.ref, given)]
            self.returned = [*map(weakref.ref, _arrays(result))]
            return
        carried, before = ({id(each()) for each in own} for own in (self.returned, self.given))
        self.given = self.returned = []
        self.carries_state = any(id(array) in carried for array in given)
        others = [
            at for at, own in enumerate(given) if id(own) not in carried and _may_be_a_batch(own)
        ]
        # What has the shape of the state is its gradient.
        state = {own.shape for own in given if id(own) in carried and own.ndim > 1}
        is_gradient = any(given[at].shape in state and id(given[at]) not in before for at in others)
        changed = [at for at in others if id(given[at]) not in before] * (not is_gradient)
        # If an index or a key has changed, the rest may be a whole data set.
        repeats = numbers == self.numbers and all(id(own) in carried | before for own in given)
        self.batch = changed or others * (self.carries_state and repeats)

    def sizes(self, given: list[Any]) -> tuple[float, float]:
        batch = [given[at] for at in self.batch if at < len(given) and given[at].ndim]
        if len({array.shape[0] for array in batch}) != 1 or batch[0].shape[0] in self.scans:
            return 0, 0
        ids = [array for array in batch if array.dtype.kind in "iu" and array.dtype.itemsize > 1]
        has_features = any(array.ndim > 2 for array in batch)
        tokens = next((own.size for own in ids if own.ndim == 2 and not has_features), 0)
        is_local = getattr(batch[0], "is_fully_addressable", True)
        share = 1 if is_local else 1 / jax.process_count()
        return share * batch[0].shape[0], share * tokens


_functions: weakref.WeakKeyDictionary[Any, _Function] = weakref.WeakKeyDictionary()


def _describe(
    function: Any, args: tuple[Any, ...], keywords: dict[str, Any], result: object
) -> tuple[float, float, float, bool, bool]:
    own = _functions.get(function) or _functions.setdefault(function, _Function())
    given = _arrays((args, keywords))
    numbers = tuple(each for each in (*args, *keywords.values()) if type(each) is int)
    if own.calls < 2:
        own.find_batch(given, numbers, result)
    flags = [each for each in (*args, *keywords.values()) if type(each) in (bool, str)]
    signature: tuple[object, ...] = (*(array.shape for array in given), *flags)
    executables, own.executables = own.executables, function._cache_size()
    if own.executables > executables and signature in own.flops and numbers != own.numbers:
        own.flops[signature + own.numbers] = own.flops.pop(signature)
        own.numbers_are_static = True
    signature += numbers * own.numbers_are_static
    if signature not in own.flops and len(own.flops) < _MOST_SIGNATURES:
        own.flops[signature], own.numbers = 0, numbers
        try:
            own.flops[signature], own.scans = _jax_flops.count(function, args, keywords, result)
        except Exception as error:
            if raised_by_handler(error):
                raise
            _hardware.say_uncounted(error)
    is_settled = own.calls == 2 and len(own.flops) == 1
    return *own.sizes(given), own.flops.get(signature, 0), own.carries_state, is_settled


def describe(
    function: Any, args: tuple[Any, ...], keywords: dict[str, Any] | None, result: object
) -> tuple[float, float, float, bool, bool]:
    """Samples, tokens and FLOPs; whether it is an update; whether its next calls are the same."""
    try:
        return _describe(function, args, keywords or {}, result)
    except Exception as error:
        give_up("jax_work", error)
        return _NOTHING


def _on_compilation() -> None:
    if _patches.is_applied("jax_work"):
        _record.set_jit_work_helper(describe)  # which forgets what was settled


def install() -> None:
    _compiles.listeners["jax"] = _on_compilation
    _record.set_jit_work_helper(describe)
    _patches.on_undo("jax_work", lambda: _record.set_jit_work_helper(None))
