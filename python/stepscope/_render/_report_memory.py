"""The report's account of where the memory goes, of running out of it, and of loader workers."""

from __future__ import annotations

import signal

from . import _units as units
from ._report_processes import describe_place

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]

_MOST_FAILURES = 3
_MOST_HOLDERS = 5
_MOST_LINES = 3
_PARTS = ("parameters", "gradients", "optimizer_state", "activations", "cached", "rest")
_CAUSES = {
    "growth": "It was growth: what stays from step to step had risen since the first. Free what"
    " the holders keep.",
    "fragmentation": "It was fragmentation: enough was cached, but in pieces that are too small."
    " Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    "large_batch": "It was one large batch: this step needed more than the first ones did. Cap"
    " the size of a batch, as by its number of tokens.",
    "too_large": "Not even one step fits. Use a smaller batch with gradient accumulation,"
    " activation checkpointing, or a sharded optimizer.",
    "others_on_device": "Much of the device is held outside PyTorch's allocator, by another"
    " process or library. `nvidia-smi` lists the processes.",
}


def _is_size(value: object) -> bool:
    """Any program may make an event of that name."""
    return type(value) is int and 0 <= value < 2**63


def _say_split(split: object) -> str:
    sizes = split if isinstance(split, dict) else {}
    parts = [name for name in _PARTS if _is_size(sizes.get(name)) and sizes[name] > 0]
    return ", ".join(f"{name.replace('_', ' ')} {units.size(sizes[name])}" for name in parts)


def render_memory_failures(report: Json, terminal: Terminal) -> Iterator[str]:
    facts = [*_failures(report["out_of_memory"])]
    for process in [p for p in report["processes"] if p["ending"]["out_of_memory"]][
        :_MOST_FAILURES
    ]:
        facts.append(f"The kernel killed rank {process['rank']} for lack of memory.")
        facts += _say_census(process["census"], process["ending"]["last_seen_ns"])
    deaths = [(p, death) for p in report["processes"] for death in p["worker_deaths"]]
    for title, lines in (
        ("Out of memory", facts),
        ("Workers that died", [_say_death(*each) for each in deaths[:_MOST_FAILURES]]),
    ):
        yield from _section(title, lines, terminal)


def render_memory(report: Json, terminal: Terminal) -> Iterator[str]:
    yield from _section("Memory", [*_peak(report["processes"])], terminal)
    yield from _section("Loader workers", [*_workers(report)], terminal)


def _section(title: str, facts: list[str], terminal: Terminal) -> Iterator[str]:
    if facts:
        yield ""
        yield terminal.heading(title)
    for fact in facts:
        yield from terminal.paragraph(fact)


def _peak(processes: list[Json]) -> Iterator[str]:
    measured = [p for p in processes if _is_size((p["memory_peak"] or {}).get("bytes"))]
    if not measured:
        return
    process = max(measured, key=lambda own: own["memory_peak"]["bytes"])
    peak = process["memory_peak"]
    place = "the host" if peak.get("source") == "host" else peak.get("source")
    whose = f" of rank {process['rank']}" * (len(measured) > 1)
    yield (
        f"An early step's peak on {place}{whose}"
        f" is {'' if peak.get('exact') else 'at least '}{units.size(peak['bytes'])}, in"
        f" {peak.get('phase')}: {_say_split(peak.get('split'))}."
    )


def _say_census(census: Json | None, end_ns: int) -> Iterator[str]:
    if census is None:
        yield "No census was taken, as its memory had not kept growing from step to step."
        return
    age = units.duration(max(end_ns - census["time_ns"], 0))
    for key, title in (("largest", f"Its last census, {age} earlier"), ("growing", "Growing then")):
        holders = [
            f"{each['holder']} {units.size(each['host_bytes'])}"
            + (f" (at {each['where']})" if each["where"] else "")
            for each in census[key]
            if each["host_bytes"] > each["device_bytes"]
        ]
        if holders:
            yield f"{title}: {', '.join(holders[:_MOST_HOLDERS])}."


def _failures(failures: list[Json]) -> Iterator[str]:
    if len(failures) > _MOST_FAILURES:
        yield "The last few; the events table has them all."
    for failure in failures[-_MOST_FAILURES:]:
        args = failure["args"]
        scopes = args["open_scopes"] if isinstance(args["open_scopes"], list) else []
        place = describe_place({**failure, "open_scopes": [str(name) for name in scopes]})
        sizes = [
            f"{units.size(args[key])} {key.removesuffix('_bytes')}"
            for key in ("requested_bytes", "free_bytes", "allocated_bytes", "reserved_bytes")
            if _is_size(args.get(key))
        ]
        yield (
            f"rank {failure['rank']}"
            + (f" on {args['device']}" if "device" in args else "")
            + place
            + (f": {', '.join(sizes)}" if sizes else "")
            + (f". Snapshot: {args['snapshot']}" if "snapshot" in args else ".")
        )
    if failures:
        yield from _explain(failures[-1]["args"])


def _explain(args: Json) -> Iterator[str]:
    if cause := _CAUSES.get(str(args.get("cause"))):
        yield cause
    if split := _say_split(args.get("split")):
        yield f"In use then: {split}."
    holders = [
        f"{each.get('holder')} {units.size(each['bytes'])}"
        for each in (args["holders"] if isinstance(args.get("holders"), list) else [])
        if isinstance(each, dict) and _is_size(each.get("bytes"))
    ]
    if holders:
        yield f"The largest holders: {', '.join(holders)}."


def _say_death(process: Json, death: Json) -> str:
    how = f"exited with status {death['exit_code']}"
    if death["out_of_memory"]:
        how = "was killed by the kernel for lack of memory"
    elif death["signal"]:
        how = f"was killed by signal {death['signal']} ({signal.strsignal(death['signal'])})"
    place = f", last seen at {death['frames'][0]}" if death["frames"] else ""
    hint = " That is what a full /dev/shm does." * (death["signal"] == signal.SIGBUS)
    return (
        f"Loader worker {death['worker']} (pid {death['pid']}) of rank {process['rank']}"
        f" {how}{place}.{hint}"
    )


def _workers(report: Json) -> Iterator[str]:
    everyones = ({value["name"]: value for value in own["values"]} for own in report["counters"])
    counted = [own for own in everyones if "workers_started" in own]
    if not counted:
        return
    own = max(counted, key=lambda each: each.get("workers_private_bytes", {}).get("max") or 0)
    at_once = max(process["loader_workers"] or 0 for process in report["processes"])
    facts = [f"{own['workers_started']['total']:,.0f} started, up to {at_once} to a loader"]
    if "workers_cpu_ns" in own:
        facts.append(f"{units.duration(own['workers_cpu_ns']['total'])} of CPU")
    if "workers_private_bytes" in own:
        facts.append(f"up to {units.size(own['workers_private_bytes']['max'])} of private memory")
    yield f"{'On the rank with the most memory: ' * (len(counted) > 1)}{'; '.join(facts)}."
    if "shm_used_bytes" in own and "shm_size_bytes" in own:
        used, size = own["shm_used_bytes"]["max"], own["shm_size_bytes"]["last"]
        yield f"/dev/shm: up to {units.size(used)} of {units.size(size)}."
    busy = sum(line["time_ns"] for line in report["worker_lines"])
    for line in report["worker_lines"][:_MOST_LINES]:
        yield f"{units.share(line['time_ns'], busy)} of their work is at {line['where']}."
