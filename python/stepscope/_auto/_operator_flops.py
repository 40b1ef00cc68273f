"""The FLOPs of ATen's operators, from their inputs' shapes, as FlopCounterMode counts them."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

Shape = list[int]
Shapes = list[Shape]


class Uncountable(Exception):
    """It says why."""


def _product(left: Shape, right: Shape) -> int:
    return 2 * prod(left) * right[-1]


def _attention(query: Shape, key: Shape, value: Shape, times: tuple[int, int]) -> int:
    """`times` says how many products have the width of the keys, and of the values."""
    return 2 * prod(query[:-1]) * key[-2] * (times[0] * key[-1] + times[1] * value[-1])


def _recurrence(shapes: Shapes) -> int:
    return 2 * prod(shapes[0][:-1]) * (prod(shapes[1]) + prod(shapes[2]))


def _convolution(given: Shape, weight: Shape, result: Shape) -> int:
    """The weights go over the result, or in a transposed one over the input: over the smaller."""
    return 2 * given[0] * prod(weight) * min(prod(given[2:]), prod(result[2:]))


_FORMULAS: dict[str, Callable[[Shapes], int]] = {
    **dict.fromkeys(("mm", "bmm", "_scaled_mm", "_int_mm"), lambda s: _product(s[0], s[1])),
    **dict.fromkeys(
        ("addmm", "addmm_", "baddbmm", "baddbmm_", "_addmm_activation"),
        lambda s: _product(s[1], s[2]),
    ),
    "mkldnn_rnn_layer": _recurrence,
    "mkldnn_rnn_layer_backward": lambda s: 2 * _recurrence(s),
}
for _kind in ("flash", "efficient", "cudnn"):
    _name = f"_scaled_dot_product_{_kind}_attention"
    _FORMULAS[_name] = lambda s: _attention(s[0], s[1], s[2], (1, 1))
    _FORMULAS[f"{_name}_backward"] = lambda s: _attention(s[1], s[2], s[3], (3, 2))
_FORMULAS = {f"aten::{name}": formula for name, formula in _FORMULAS.items()}

_FORWARD, _BACKWARD = "aten::convolution", "aten::convolution_backward"
_ACCUMULATION = "torch::autograd::AccumulateGrad"
_CALL_OF_CONVOLUTION = re.compile(r"aten::(conv(_transpose)?[123]d|_convolution_mode)$")
# Much of a model's work may be in these, and their shapes do not say how much.
_OPAQUE = re.compile(
    r"aten::(_cudnn_rnn|miopen_rnn|_lstm_mps|_(scaled_)?grouped_mm|_(flash|efficient)_attention_)"
    r"|aten::_?sparse_\w*mm"
    r"|(?!aten::|prims?::|autograd::|torch::)\w+::\w*(attn|attention|gemm|matmul|linear|_mm\b)"
)


class _Call(NamedTuple):
    name: str
    shapes: Shapes
    caller: str
    place: int  # among the events


def _calls(events: list[Any]) -> list[_Call]:
    """Those that count, of one thread, without what they call.

    Where an operator calls itself, as for autocast or a DTensor's shard, the last such call counts.
    """
    found: list[_Call] = []
    running: dict[int, str] = {}  # by their handles, the outermost first
    counted: list[int] = []
    for place, event in enumerate(events):
        if (kind := event.kind()) == "pop":
            running.pop(handle := event.handle(), None)
            if counted[-1:] == [handle]:
                counted.pop()
                found[-1] = found[-1]._replace(place=place)
        if kind != "push" or event.is_async():
            continue
        name, caller = event.name(), next(reversed(running.values()), "")
        running[event.handle()] = name
        if counted and name == found[-1].name:
            found[-1] = found[-1]._replace(shapes=event.shapes())
        elif counted:
            continue
        elif name in _FORMULAS or name in (_FORWARD, _BACKWARD, _ACCUMULATION):
            found.append(_Call(name, event.shapes(), caller, place))
            counted.append(event.handle())
        elif _OPAQUE.match(name):
            raise Uncountable(f"{name} does not show its work")
    return found


def _result_of(call: _Call, events: list[Any], last: Shapes) -> Shape | None:
    """A convolution's is not recorded, but the next operators take it. Fused code hides them."""
    if not _CALL_OF_CONVOLUTION.match(call.caller):
        return None
    given, weight = call.shapes[:2]
    if "transpose" in call.caller:
        return given
    later = (shape for event in events[call.place : call.place + 64] for shape in event.shapes())
    for shape in (*later, *last):
        if len(shape) == len(given) and shape[:2] == [given[0], weight[0]]:
            return list(shape)
    return None


def count(threads: list[list[Any]], results: Shapes, deferred: dict[str, bool]) -> tuple[int, int]:
    """All the FLOPs, and those of convolutions.

    `deferred` has the convolutions that are counted with their gradients, by their weights' shapes,
    and whether one still waits for that.
    """
    others = convolutions = 0
    for events in threads:
        calls = _calls(events)
        trained = [call.shapes[0] for call in calls if call.name == _ACCUMULATION and call.shapes]
        calls = [call for call in calls if call.name != _ACCUMULATION]
        for call in calls:
            if call.name == _FORWARD and (result := _result_of(call, events, results)):
                convolutions += _convolution(call.shapes[0], call.shapes[1], result)
            elif call.name == _FORWARD:
                deferred[str(call.shapes[1])] = True
            elif call.name == _BACKWARD:
                result, given, weight = call.shapes[:3]
                # The first layer, which comes last, needs no gradient for its input.
                times = (call is not calls[-1]) + (weight in trained or not trained)
                if str(weight) in deferred:
                    deferred[str(weight)], times = False, times + 1
                convolutions += times * _convolution(given, weight, result)
            else:
                others += _FORMULAS[call.name](call.shapes)
    return others + convolutions, convolutions
