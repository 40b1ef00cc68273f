"""The report's account of the host and the devices."""

from __future__ import annotations

from . import _units as units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from ._terminal import Terminal

    Json = dict[str, Any]
    Counters = dict[str, Json]  # one process's, by name

_MOST_DEVICES = 8
_MOST_NOTES = 6


def render_resources(report: Json, terminal: Terminal) -> Iterator[str]:
    counters = [{value["name"]: value for value in entry["values"]} for entry in report["counters"]]
    for title, facts in (
        ("Host", [*_steps_on_host(report, counters), *_machine(report["processes"], counters)]),
        ("Devices", [*_devices(report, counters), *_missing(report["processes"], counters)]),
    ):
        if facts:
            yield ""
            yield terminal.heading(title)
        for fact in facts:
            yield from terminal.paragraph(fact)


def _all(counters: list[Counters], name: str, key: str) -> list[float]:
    return [own[name][key] for own in counters if name in own and own[name][key] is not None]


def busy_cores(report: Json, cpu_ns: float, interval_ns: float) -> float:
    """The kernel books other threads' time in ticks, which can exceed a short interval."""
    most = max(process["cpus"] or float("inf") for process in report["processes"])
    return float(min(cpu_ns / interval_ns, most))


def _steps_on_host(report: Json, counters: list[Counters]) -> Iterator[str]:
    def total(name: str) -> float | None:
        totals = _all(counters, name, "total")
        return sum(totals) if totals else None

    if memories := [own["rss_bytes"] for own in counters if "rss_bytes" in own]:
        rss = max(memories, key=lambda memory: memory["max"])
        first, last, peak = (units.size(rss[key]) for key in ("first", "last", "max"))
        whose = " of the largest process" if len(memories) > 1 else ""
        yield f"Memory{whose}: {first} at first, {last} at last, {peak} at most."
    interval, cpu, waiting = total("counter_window_ns"), total("cpu_ns"), total("run_queue_ns")
    if interval and cpu is not None:
        each = " per process" if len(_all(counters, "cpu_ns", "total")) > 1 else ""
        wait = (
            ""
            if waiting is None
            else f"; waiting for one {units.share(min(waiting, interval), interval)}"
        )
        busy = busy_cores(report, cpu, interval)
        yield f"CPU: {busy:.2f} cores busy{each}{wait and wait + ' of the time'}."
    minor, major = total("minor_faults"), total("major_faults")
    if minor is not None and major is not None:
        yield f"Page faults: {minor:,.0f} minor, {major:,.0f} major."
    read, written = total("read_bytes"), total("write_bytes")
    if read is not None and written is not None:
        yield f"I/O: {units.size(read)} read, {units.size(written)} written."


def _machine(processes: list[Json], counters: list[Counters]) -> Iterator[str]:
    """With several machines, each figure is the worst one's."""
    facts = []
    if busy := _all(counters, "machine_cpu_percent", "mean"):
        facts.append(f"CPU {max(busy):.0f}% busy")
    if (stolen := max(_all(counters, "machine_steal_percent", "mean"), default=0)) >= 0.5:
        facts.append(f"{stolen:.0f}% stolen")
    if available := _all(counters, "machine_memory_available_bytes", "min"):
        facts.append(f"{units.size(min(available))} of memory available at least")
    if facts:
        several = len({process["host"] for process in processes}) > 1
        yield f"Machine{'s, at worst' * several}: {', '.join(facts)}."
    limited = [
        (own["cgroup_memory_bytes"]["max"], own["cgroup_memory_limit_bytes"]["last"])
        for own in counters
        if "cgroup_memory_bytes" in own and "cgroup_memory_limit_bytes" in own
    ]
    if limited:
        used, limit = max(limited, key=lambda pair: pair[0] / (pair[1] or 1))
        yield f"Memory limit: up to {units.size(used)} of {units.size(limit)}, with page cache."
    if throttled := max(_all(counters, "cgroup_throttled_ns", "total"), default=0):
        yield f"CPU limit: throttled for {units.duration(throttled)}."


def _device_names(own: Counters, kinds: Iterable[str]) -> list[str]:
    prefixes = {name.partition("_")[0] for name in own}
    return sorted(p for p in prefixes if p[-1:].isdigit() and p.rstrip("0123456789") in kinds)


def _gpu(values: Counters) -> Iterator[str]:
    if busy := values.get("utilization_percent"):
        yield f"{busy['mean']:.0f}% busy"
    if used := values.get("memory_used_bytes"):
        total = values.get("memory_total_bytes")
        yield (
            units.size(used["max"])
            + (f" of {units.size(total['last'])}" if total else "")
            + " at most"
        )
    if power := values.get("power_watts"):
        yield f"{power['mean']:.0f} W"
    if energy := values.get("energy_joules"):
        yield f"{units.number(energy['total'] / 3600)} Wh"
    if temperature := values.get("temperature_celsius"):
        yield f"up to {temperature['max']:.0f} C"
    if (throttled := values.get("throttled")) and throttled["max"]:
        yield f"throttled in {units.share(throttled['mean'], 1)} of samples"


def _allocator(values: Counters) -> Iterator[str]:
    for name in ("allocated", "reserved"):
        if level := values.get(f"{name}_bytes"):
            yield f"up to {units.size(level['max'])} {name}"
    if retries := values.get("allocator_retries"):
        yield units.counted(int(retries["total"]), "retry", "retries")


def _devices(report: Json, counters: list[Counters]) -> Iterator[str]:
    names = {(p["rank"], p["pid"]): p["devices"] for p in report["processes"]}
    several = len({process["rank"] for process in report["processes"]}) > 1
    lines = []
    for entry, own in zip(report["counters"], counters, strict=True):
        whose = f"rank {entry['rank']} " * several + "worker " * (entry["role"] == "worker")
        for device in _device_names(own, ["gpu"]) + _device_names(own, ["cuda", "mps", "jax"]):
            values = {
                name.removeprefix(f"{device}_"): value
                for name, value in own.items()
                if name.startswith(f"{device}_") and value["mean"] is not None
            }
            if device.startswith("gpu"):
                model = names.get((entry["rank"], entry["pid"]), {}).get(device, "")
                label = f"{device} {model.rpartition(' (')[0] or model}".rstrip()
                lines.append(f"{whose}{label}: {', '.join(_gpu(values))}.")
            else:
                lines.append(
                    f"{whose}{device} at the ends of steps: {', '.join(_allocator(values))}."
                )
    yield from lines[:_MOST_DEVICES]
    if len(lines) > _MOST_DEVICES:
        yield f"... and {len(lines) - _MOST_DEVICES:,} more; --json lists them."


def _missing(processes: list[Json], counters: list[Counters]) -> Iterator[str]:
    if lost := sum(_all(counters, "device_readings_lost", "total")):
        yield f"Device times and metrics lost: {lost:,.0f}."
    probes: dict[str, dict[str, None]] = {}
    for process in processes:
        for probe, why in process["unavailable"].items():
            if probe.startswith(("gpu", "nvml", "device", "torch", "jax", "cupy")):
                probes.setdefault(why, {})[probe] = None
    for why, names in list(probes.items())[:_MOST_NOTES]:
        yield f"Missing {', '.join(names)}: {why}."
