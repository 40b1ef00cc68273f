"""Numbers as people read them."""

from __future__ import annotations

from .. import _read

size = _read.say_bytes


def duration(ns: float | None) -> str:
    return "-" if ns is None else _read.say_time(ns)


def signed(text: str, value: float) -> str:
    """`text` spells the size of `value`."""
    return ("-" if value < 0 else "+") + text


def number(value: float | None) -> str:
    return "-" if value is None else _read.say_number(value)


def flops(count: float) -> str:
    power = next((power for power in (5, 4, 3, 2, 1) if count >= 0.9995 * 1000**power), 0)
    return f"{count / 1000**power:.3g} {' kMGTP'[power].strip()}FLOP"


def share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.1f}%" if whole else "-"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
