"""The recorder as C++ sees it."""

from __future__ import annotations

from collections.abc import Iterator

from harness import DroppedError, Places, Result


def cpp_scope(places: Places) -> Iterator[Result]:
    ns = places.native("scope")
    figures = f"{ns['on']:.1f} ns; two clock reads {ns['clock']:.1f} ns"
    yield Result("C++ scope", figures, ns["on"] / ns["clock"], "x", "<=", 1.25)
    figures = f"{ns['off']:.2f} ns; empty loop {ns['empty']:.2f} ns"
    yield Result("C++ scope, off", figures, ns["off"] - ns["empty"], "ns more")


def sustained(places: Places) -> Iterator[Result]:
    rates = places.native("sustained")
    yield Result("Sustained", "5 s, none dropped", rates["steady"] / 1e6, "M/s", ">=", 5)
    yield Result("After idling", "1 s, none dropped", rates["after_idling"] / 1e6, "M/s", ">=", 5)


def burst(places: Places) -> Iterator[Result]:
    try:
        rate = places.native("flat-out")["rate"]
    except DroppedError as error:  # on some CPUs, a loop of nothing but scopes outruns the writer
        yield Result("Unpaced burst", "50 M scopes, no timing", error.count / 1e6, "M dropped")
    else:
        yield Result("Unpaced burst", "50 M scopes, none dropped", rate / 1e6, "M/s")


def worst_scope(places: Places) -> Iterator[Result]:
    us = {name: ns / 1e3 for name, ns in places.native("checkpoint").items()}
    for key, what in (("p99.99", "p99.99"), ("max", "the slowest of 10 M")):
        figures = f"two clock reads {us[f'clock_{key}']:,.1f} us"
        yield Result(f"C++ scope beside a checkpoint, {what}", figures, us[f"scope_{key}"], "us")


def memory(places: Places) -> Iterator[Result]:
    megabytes = {name: size / 1e6 for name, size in places.native("memory").items()}
    figures = f"{megabytes['1M']:.2f} MB after 1 M scopes, then 10 M"
    yield Result("Recorder memory", figures, megabytes["10M"], "MB", "<=", 16)
