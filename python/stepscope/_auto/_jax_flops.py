"""The FLOPs of a jitted call, by XLA's cost analysis of what JAX has already lowered."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import Any

import jax
from jax._src.core import jaxprs_in_params
from jaxlib import _jax

from . import _hardware


def _flops_of(equation: Any) -> int:
    """Of a product of matrices or a convolution, and else 0."""
    name, options = equation.primitive.name, equation.params
    if name not in ("dot_general", "conv_general_dilated"):
        return 0
    left, right = (given.aval for given in equation.invars[:2])
    if name == "dot_general":
        terms = prod(left.shape[axis] for axis in options["dimension_numbers"][0][0])
    else:
        features = right.shape[options["dimension_numbers"].rhs_spec[0]]
        terms = right.size // max(features * prod(options["lhs_dilation"]), 1)
    return int(2 * equation.outvars[0].aval.size * terms)


def _products(
    jaxpr: Any, times: int | None = 1, copies: int = 1
) -> Iterator[tuple[int, int, int, str]]:
    """Each one's FLOPs, how often it runs, how often XLA has counted it, and its type."""
    for equation in jaxpr.eqns:
        name, options = equation.primitive.name, equation.params
        if flops := _flops_of(equation):
            if times is None:
                raise ValueError("a while loop, a branch or a Pallas kernel does not show its work")
            is_exact = "HIGHEST" in str(options.get("precision"))
            dtype = str(equation.invars[0].aval.dtype)
            yield flops, times, copies, "tf32" if dtype == "float32" and not is_exact else dtype
        inner, unrolled = None if name in ("while", "cond", "pallas_call") else times, 1
        if inner is not None and name == "shard_map":
            inner *= options["mesh"].size
        if inner is not None and name == "scan":
            length, unroll = options["length"], options["unroll"] or options["length"] or 1
            inner, unrolled = inner * length, min(unroll + length % unroll, length)
        for body in jaxprs_in_params(options):
            yield from _products(body, inner, copies * unrolled)


def count(
    function: Any, args: tuple[Any, ...], keywords: dict[str, Any], result: Any
) -> tuple[float, set[int]]:
    """This process's part, and the lengths of the outermost scans.

    Analysis of the compiled code would miss what it leaves to cuBLAS.
    """
    with jax.no_tracing(True):  # the program's code must not run again
        traced = function.trace(*args, **keywords)
        lowered = traced.lower()
    # A plug-in's backend has no such analysis, and the CPU's gives the same.
    costs = lowered.cost_analysis() or _jax.hlo_module_cost_analysis(
        jax.devices("cpu")[0].client, lowered.compiler_ir("hlo").as_hlo_module()
    )
    flops = max(costs.get("flops", 0.0), 0.0)
    by_type: Counter[str] = Counter()
    for each, times, copies, dtype in _products(traced.jaxpr.jaxpr):
        flops += each * (times - copies)  # XLA counts a loop's body once
        by_type[dtype] += each * times
    arrays = [leaf for leaf in jax.tree_util.tree_leaves(result) if isinstance(leaf, jax.Array)]
    scans = {own.params["length"] for own in traced.jaxpr.eqns if own.primitive.name == "scan"}
    if not arrays:
        return 0.0, scans
    sharding = max((array.sharding for array in arrays), key=lambda own: own.num_devices)
    local: list[Any] = [*sharding.addressable_devices]
    if by_type:
        _hardware.note(local[0].device_kind, by_type.most_common(1)[0][0], len(local))
    return float(flops * len(local) / sharding.num_devices), scans
