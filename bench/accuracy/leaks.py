"""Runs programs that leak, their fixed twins and healthy ones, with the allocator as it comes."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import stepscope as ss

from .neighbours import neighbours

_PROGRAMS = Path(__file__).with_name("leaky_programs")
_MOST_ERROR = 0.2


@dataclass
class Leaks:
    holders: list[bool] = field(default_factory=list)  # with the cause and the step's name
    slopes: list[bool] = field(default_factory=list)
    lines: list[bool] = field(default_factory=list)
    blamed: list[bool] = field(default_factory=list)
    counted: list[bool] = field(default_factory=list)  # healthy runs with a census


def _record(folder: Path, program: Path, flags: list[str], noisy: bool) -> ss.Run:
    if not (folder / "truth").exists():
        command = [sys.executable, "-m", "stepscope", "run", "-q", "-o", str(folder / "run")]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(_PROGRAMS)}
        with neighbours(noisy):
            printed = subprocess.check_output([*command, str(program), *flags], env=environment)
        (folder / "truth").write_bytes(printed)
    return ss.open(folder / "run")


def _growths(run: ss.Run, name: str) -> list[dict[str, Any]]:
    found = [finding for finding in run.findings() if finding["kind"] == "memory_growth"]
    for finding in found:
        print(f"{name}: {finding['summary']} {finding['where']}", file=sys.stderr)
    return found


def _resident_slope(run: ss.Run, truth: dict[str, Any]) -> float:
    name = "workers_private_bytes" if truth["cause"] == "copy_on_write" else "rss_bytes"
    steps = "(select start_ns, step from steps where step > 50)"
    query = f"""select regr_slope(value, steps.step) as slope
        from (select time_ns, value from samples where name = '{name}')
        asof join {steps} steps on time_ns >= start_ns"""
    return float(run.sql(query)["slope"][0].as_py() or 0)


def _judge(folder: Path, program: Path, run: ss.Run, leaks: Leaks) -> None:
    truth = json.loads((folder / "truth").read_text())
    hits = [
        finding
        for finding in _growths(run, folder.name)
        if (finding["cause"], finding["step_name"]) == (truth["cause"], truth["step_name"])
        and finding["evidence"].get("holder", "").endswith(truth["holder"] or "")
    ]
    leaks.holders.append(bool(hits))
    slope = truth["bytes_per_step"] or _resident_slope(run, truth)
    print(f"{folder.name}: {'named' if hits else 'MISSED'}; {slope:.0f} a step", file=sys.stderr)
    leaks.slopes.append(
        any(abs(hit["evidence"]["bytes_per_step"] - slope) <= _MOST_ERROR * slope for hit in hits)
    )
    for number, line in enumerate(program.read_text().splitlines(), 1):
        if line.endswith("# CAUSE"):
            leaks.lines.append(any(f"{program.name}:{number} " in f"{h['where']}" for h in hits))


def measure(folder: Path, passes: int) -> Leaks:
    leaks = Leaks()
    for turn in range(passes):
        for index, program in enumerate(sorted(_PROGRAMS.glob("*/*.py"))):
            noisy = (turn + index) % 2 == 1
            name = f"{program.stem}-{turn}" + "-noisy" * noisy
            healthy = _record(folder / f"{name}-fixed", program, ["--fixed"], noisy)
            leaks.blamed.append(bool(_growths(healthy, f"{name}-fixed")))
            leaks.counted.append(any(each["census"] for each in healthy.info()["processes"]))
            if leaks.counted[-1]:
                print(f"{name}-fixed has had a census", file=sys.stderr)
            if program.parent.name == "leaks":
                _judge(folder / name, program, _record(folder / name, program, [], noisy), leaks)
    return leaks
