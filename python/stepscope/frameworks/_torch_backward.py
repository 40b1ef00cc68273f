"""Scopes for the backward pass of a module's call.

A module's backward hooks wrap its tensors, which breaks in-place operators, so these hook the
graph's own nodes. Autograd numbers the nodes as it makes them and runs them from the highest down,
so the nodes of one call run together: from those of its outputs to its lowest.
"""

from __future__ import annotations

import functools
import math
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch

from .. import _record
from ._adapter import leaves

_C: Any = torch._C


class Call:
    """One forward call. It holds no tensor and no node, as the graph holds it."""

    def __init__(
        self, name: str, parent: Call | None, make_scope: Callable[[str, str], _record.Scope]
    ) -> None:
        self.name = name
        self.parent = parent
        self.make_scope = make_scope
        self.first_node: int = _C._autograd._get_sequence_nr()

    def before_node(self, lowest: int, gradients: object) -> None:
        if not torch.compiler.is_dynamo_compiling() and _record.enabled():
            _Pass.current().begin(self, lowest)

    def after_node(self, number: int, inputs: object, outputs: object) -> None:
        if not torch.compiler.is_dynamo_compiling() and _record.enabled():
            _Pass.current().reach(self, number)


def watch_backward(call: Call, output: object) -> None:
    numbers = range(call.first_node, _C._autograd._get_sequence_nr())
    tensors = [leaf for leaf in leaves(output) if isinstance(leaf, torch.Tensor)]
    # Changing a view in place takes its own node out of the graph.
    tensors += [tensor._base for tensor in tensors if tensor._base is not None]
    unvisited: list[Any] = [tensor.grad_fn for tensor in tensors]
    outputs = set(unvisited)
    nodes = {}
    while unvisited:
        node = unvisited.pop()
        if node is None or (number := node._sequence_nr()) not in numbers or number in nodes:
            continue
        nodes[number] = node
        unvisited += (following for following, _ in node.next_functions)
    # An output may get no gradient, so each has its own end.
    lowest: dict[Any, int] = {}
    for number, node in sorted(nodes.items()):
        lowest[node] = min([number, *(lowest.get(n, number) for n, _ in node.next_functions)])
    for node in outputs & lowest.keys():
        node.register_prehook(functools.partial(call.before_node, lowest[node]))
    for number in {lowest[node] for node in outputs & lowest.keys()}:
        nodes[number].register_hook(functools.partial(call.after_node, number))


_passes: weakref.WeakValueDictionary[int, _Pass] = weakref.WeakValueDictionary()


class _Pass:
    """One backward pass. Only autograd holds it, so it also ends when that pass fails."""

    def __init__(self) -> None:
        self._ends: dict[Call, float] = {}  # of the open calls, the node after which each is over
        self._open: list[tuple[Call, _record.Scope, int]] = []

    @classmethod
    def current(cls) -> _Pass:
        task = _C._current_graph_task_id()
        if (found := _passes.get(task)) is None:
            found = _passes[task] = cls()
            torch.autograd.Variable._execution_engine.queue_callback(found.end_all)
        return found

    def begin(self, call: Call, lowest: float = math.inf) -> None:
        is_open = call in self._ends
        self._ends[call] = min(self._ends.get(call, lowest), lowest)
        if is_open:
            return
        # Where the two end in one node, the inner call's hook comes first.
        if call.parent is not None:
            self.begin(call.parent)
        # A call whose lowest node was not needed has not been ended.
        thread = threading.get_ident()
        for other, _, its_thread in self._open[::-1]:
            if its_thread == thread:
                if _encloses(other, call):
                    break
                self.end(other)
        scope = call.make_scope(f"{call.name} (backward)", "backward")
        self._open.append((call, scope.__enter__(), thread))

    def reach(self, call: Call, number: int) -> None:
        if number <= self._ends.get(call, -1):
            self.end(call)

    def end(self, call: Call) -> None:
        for entry in self._open[::-1]:
            if _encloses(call, entry[0]):
                self._close(entry)

    def end_all(self) -> None:
        for entry in self._open[::-1]:
            self._close(entry)

    __del__ = end_all

    def _close(self, entry: tuple[Call, _record.Scope, int]) -> None:
        try:
            self._open.remove(entry)
        except ValueError:  # another device's thread has closed it
            return
        self._ends.pop(entry[0], None)
        entry[1].__exit__(None, None, None)


def _encloses(outer: Call, inner: Call | None) -> bool:
    while inner is not None and inner is not outer:
        inner = inner.parent
    return inner is not None
