"""Runs programs that are slow in every step, and their fixed twins, as users would."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import stepscope as ss

from .neighbours import neighbours
from .score import OF_THE_MACHINE

_PROGRAMS = Path(__file__).with_name("slow_programs")
_MOST_ERROR = 0.05
_LEAST_HELP = 0.05
_SMALL_GAIN = 0.25
_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(_PROGRAMS)}


@dataclass
class Steady:
    named: dict[str, list[bool]] = field(default_factory=dict)  # by the programs' folder
    gains: list[bool] = field(default_factory=list)  # of those that were named
    in_range: list[bool] = field(default_factory=list)
    helped: list[bool] = field(default_factory=list)  # of the programs that follow advice
    in_lines: list[bool] = field(default_factory=list)
    blamed: list[bool] = field(default_factory=list)


def _record(folder: Path, program: Path, flags: list[str], noisy: bool) -> None:
    if not (folder / "done").exists():
        command = [sys.executable, "-m", "stepscope", "run", "-q", "-o", str(folder / "run")]
        with neighbours(noisy):
            subprocess.check_output([*command, str(program), *flags], env=os.environ | _ENVIRONMENT)
        (folder / "done").touch()


def _gain_by_ab(folder: Path, program: Path) -> float:
    sides = [shlex.join([sys.executable, str(program), *flags]) for flags in ([], ["--fixed"])]
    options = ["--json", "--fail-above=100%", "--time=40s", f"-o{folder}"]
    done = subprocess.run(
        [sys.executable, "-m", "stepscope", "ab", *options, *sides],
        env=os.environ | _ENVIRONMENT,
        stdout=subprocess.PIPE,
        check=False,
    )
    return -float(json.loads(done.stdout)["change"])


def _gain_by_twins(program: Path, takes_turns: bool) -> float:
    first, second = os.pipe(), os.pipe()
    twins = []
    for flags, pipes in (([], (first[0], second[1])), (["--fixed"], (second[0], first[1]))):
        turns = {"TURNS": f"{pipes[0]} {pipes[1]}"} if takes_turns else {}
        twins.append(
            subprocess.Popen(
                [sys.executable, program, *flags],
                env=os.environ | _ENVIRONMENT | turns,
                pass_fds=pipes,
                stdout=subprocess.PIPE,
            )
        )
        if not takes_turns:
            twins[-1].wait()
    for descriptor in (*first, *second):
        os.close(descriptor)
    faulty, fixed = (float(twin.communicate()[0].split()[-1]) for twin in twins)
    return 1 - fixed / faulty


def _measure_gain(saved: Path, program: Path) -> float:
    """By unrecorded twins, which take turns unless other work of theirs would go on.

    Two runs, one after the other, are too rough for a small gain. `ab` can hold a loader's workers.
    """
    if not saved.exists():
        source = program.read_text()
        gain = _gain_by_twins(program, not re.search("num_workers|Thread|subprocess", source))
        if "num_workers" in source and gain < _SMALL_GAIN:
            gain = _gain_by_ab(saved.with_suffix(".ab"), program)
        saved.write_text(json.dumps(gain))
    return float(json.loads(saved.read_text()))


def _blames(folder: Path, cause: str = "") -> list[dict[str, Any]]:
    found = ss.open(folder / "run").findings()
    for finding in found:
        said = f"{finding['share']:.1%}, {finding['cause']} at {finding['where']}"
        print(f"{folder.name}: {said}", file=sys.stderr)
    own = ("own_threads", "too_many_workers", cause)
    return [each for each in found if each["kind"] not in OF_THE_MACHINE or each["cause"] in own]


def _judge_fault(folder: Path, program: Path, gain: float, steady: Steady) -> None:
    """A setting's line is not where its time goes, so it is followed by the cause to name."""
    lines = program.read_text().splitlines()
    (number,) = (number for number, line in enumerate(lines, 1) if "# CAUSE" in line)
    cause = lines[number - 1].partition("# CAUSE")[2].strip(": ")
    place = f"{program.name}:{number} "
    hits = [
        finding
        for finding in _blames(folder, cause)
        if (finding["cause"] == cause if cause else place in (finding["where"] or ""))
    ]
    steady.named.setdefault(program.parent.name, []).append(bool(hits))
    share = sum(finding["share"] for finding in hits)
    low, high = (
        sum(each["share"] * each[key] / max(each["gain_ns"], 1) for each in hits)
        for key in ("gain_low_ns", "gain_high_ns")
    )
    said = f"predicted {share:.1%} ({low:.0%}-{high:.0%}), measured {gain:.1%}"
    print(f"{folder.name}: {said}", file=sys.stderr)
    steady.in_range += [low - _MOST_ERROR <= gain <= high + _MOST_ERROR] * bool(hits)
    steady.helped += [gain >= _LEAST_HELP] * (program.parent.name == "advised")
    steady.gains += [abs(share - gain) <= _MOST_ERROR] * bool(hits)
    if not cause:
        top = ss.open(folder / "run").sql(
            "select file || ':' || line || ' ' as place from lines where step is not null"
            " group by all order by sum(duration_ns) desc limit 2"
        )
        steady.in_lines.append(any(own.endswith(place) for own in top["place"].to_pylist() if own))


def measure(folder: Path, passes: int) -> Steady:
    """Every other program has neighbours that come and go, and in the next pass the rest have."""
    steady = Steady()
    for turn in range(passes):
        for index, program in enumerate(sorted(_PROGRAMS.glob("*/*.py"))):
            noisy = (turn + index) % 2 == 1
            name = f"{program.stem}-{turn}" + "-noisy" * noisy
            _record(folder / f"{name}-fixed", program, ["--fixed"], noisy)
            steady.blamed.append(bool(_blames(folder / f"{name}-fixed")))
            if program.parent.name != "healthy":
                _record(folder / name, program, [], noisy)
                gain = _measure_gain(folder / f"{program.stem}.json", program)
                _judge_fault(folder / name, program, gain, steady)
    return steady
