"""Plants faults in real programs, and prints the table of docs/diagnosing.md."""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

from . import cases, gains, leaks, machine_faults, steady, stragglers, traces, turns
from .neighbours import neighbours
from .programs import PROGRAMS
from .score import Score, score
from .trials import FAULTS, Trial, measure_step_time

_OWN_TRIALS = ("ranks", "diff", "ab", "resolution", "gains", "traces", "steady", "leaks", "cases")
_GROUPS = (*FAULTS, "mixed", "healthy", *_OWN_TRIALS)
_MIXABLE = ("input_wait", "gc", "compile", "checkpoint", "stall", "slowdown", "memory_growth")
# That one has no place where data arrives, and this one does its work on other threads.
_UNFIT = {"input_wait": "gpt", "contention": "jax_mlp", "throttling": "jax_mlp"}
_RUNS_A_SIDE = 3


@dataclass
class Row:
    what: str
    outcomes: list[bool]
    target: float
    at_most: bool = False

    @property
    def missed(self) -> bool:
        share = sum(self.outcomes) / len(self.outcomes)
        return share > self.target if self.at_most else share < self.target

    def __str__(self) -> str:
        hits, count = sum(self.outcomes), len(self.outcomes)
        target = f"{'<=' if self.at_most else '>='} {self.target:.0%}{', MISSED' * self.missed}"
        target = target if self.target else "none"
        return f"| {self.what} | {hits} of {count} | {hits / count:.1%} | {target} |"


class Bench:
    """What is in `folder` already is not run again, only judged."""

    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder = folder
        self.options = options
        self.step_times: dict[str, float] = {}

    def run(
        self, name: str, program: str, changes: list[str], seconds: float, noisy: bool = False
    ) -> Path:
        folder = self.folder / f"{name}-{program}"
        if not (folder / "truth.json").exists():
            shutil.rmtree(folder, ignore_errors=True)  # of a trial that was interrupted
            if program not in self.step_times:
                with tempfile.TemporaryDirectory() as scratch:
                    self.step_times[program] = measure_step_time(program, Path(scratch, program))
            time = self.step_times[program]
            steps = max(round(seconds / time), 150)
            with neighbours(noisy):
                Trial(folder, program, changes, steps, time, f"{self.options.seed}{name}").run()
        return folder

    def trial(self, group: str, index: int) -> Score:
        random = Random(f"{self.options.seed}{group}{index}")
        changes = {
            "mixed": random.sample(_MIXABLE, random.randint(2, 3)),
            "healthy": ["cache"] * (index % 3 == 0),
        }.get(group, [group])
        fit = [name for name in PROGRAMS if name not in map(_UNFIT.get, changes)]
        seconds = self.options.seconds * (0.3 if group == "nonfinite_metric" else 1)
        noisy = (index + index // len(fit) * (len(fit) + 1)) % 2 == 1  # each program has both
        name = f"{group}-{index}" + "-noisy" * noisy
        folder = self.run(name, fit[index % len(fit)], changes, seconds, noisy)
        result = score(folder)
        for mistake in result.mistakes:
            print(f"{folder.name}: {mistake}", file=sys.stderr, flush=True)
        return result

    def trials(self, group: str) -> Iterator[Score]:
        """A fault that turns out to cost under 2% is no trial of its kind, so another follows."""
        wanted = self.options.trials * (2 if group == "healthy" else 1)
        for index in range(3 * wanted):
            result = self.trial(group, index)
            yield result
            wanted -= bool(result.named) or group == "healthy"
            if wanted == 0:
                return

    def gate(self, index: int) -> dict[tuple[str, int], int]:
        """The exit status of `diff` for each side and number of runs."""
        program = list(PROGRAMS)[index % len(PROGRAMS)]
        sides: dict[str, list[Path]] = {"before": [], "identical": [], "slower": []}
        for turn in range(_RUNS_A_SIDE):
            for side, runs in sides.items():
                changes = ["regression"] * (side == "slower")
                name = f"diff-{index}-{side}-{turn}"
                runs.append(self.run(name, program, changes, self.options.seconds / 2) / "run")
        outcomes = {}
        for side, status in (("identical", 0), ("slower", 1)):
            for count in (1, _RUNS_A_SIDE):
                command = [sys.executable, "-m", "stepscope", "diff", "--json", "--fail-above=5%"]
                command += map(str, [*sides["before"][:count], "--vs", *sides[side][:count]])
                done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
                outcomes[side, count] = done.returncode
                if done.returncode != status:
                    steps = json.loads(done.stdout)["steps"][0]
                    low, high = steps["mean_ns"]["change_interval"]
                    said = f"{steps['verdict']}, {low:+.1%} to {high:+.1%} {steps['notes']}"
                    print(f"diff-{index}-{side}-{program}, {count}: {said}", file=sys.stderr)
        return outcomes

    def rank_rows(self, trials: int) -> Iterator[Row]:
        def outcomes(transport: str, faults: tuple[str, ...], count: int) -> list[bool]:
            return [
                stragglers.trial(self.folder, transport, fault, index, self.options.seed)
                for fault in faults
                for index in range(count)
            ]

        for way, causes in stragglers.CAUSES.items():
            for cause in causes:
                yield Row(
                    f"{way}, the rank and its cause: {cause}", outcomes(way, (cause,), trials), 0.95
                )
            failures = outcomes(way, stragglers.FAILURES[way], trials // 2)
            yield Row(f"{way}, the first failure", failures, 0.98)
            yield Row(
                f"{way}, even jobs accused", outcomes(way, ("",), 2 * trials), 0.02, at_most=True
            )
            helped = [
                stragglers.helps(self.folder, way, cause, index)
                for cause in causes
                for index in range(trials)
            ]
            yield Row(f"{way}, the job is faster without that cause", helped, 0)

    def gain_rows(self) -> Iterator[Row]:
        found = gains.measure(self.folder / "gains", self.options.trials, self.options.seed)
        for exposure, outcomes in found.findings.items():
            yield Row(f"JAX, a finding's gain within 5 points: {exposure}", outcomes, 0)
        every = [outcome for outcomes in found.findings.values() for outcome in outcomes]
        yield Row("JAX, a finding's gain within 5 points: all", every, 0.9)
        yield Row("JAX, `what-if` within 5 points", found.what_if, 0.9)
        yield Row("JAX, healthy runs blamed", found.blamed, 0.02, at_most=True)

    def steady_rows(self) -> Iterator[Row]:
        found = steady.measure(self.folder / "steady", max(self.options.trials // 10, 1))
        for group, outcomes in found.named.items():
            yield Row(f"Steady causes named: {group}", outcomes, 0.9)
        yield Row("Of those, the gain within 5 points", found.gains, 0.9)
        yield Row("Or within 5 points of its range", found.in_range, 0)
        yield Row("Following the advice gains 5% or more", found.helped, 1)
        yield Row("The faulty line is one of the loop's top two", found.in_lines, 0)
        yield Row("Their twins and other healthy programs blamed", found.blamed, 0.02, at_most=True)

    def leak_rows(self) -> Iterator[Row]:
        found = leaks.measure(self.folder / "leaks", max(self.options.trials // 10, 1))
        yield Row("Leaks: the holder, the cause and the step's name", found.holders, 0.9)
        yield Row("Leaks: the slope within 20%", found.slopes, 0.9)
        yield Row("Leaks: the line, where one adds to the holder", found.lines, 0)
        yield Row("Their twins and other healthy programs blamed", found.blamed, 0.02, at_most=True)
        yield Row("Those with a census", found.counted, 0)

    def ab_rows(self) -> Iterator[Row]:
        changes = [change for _ in range(self.options.trials) for change in (0.1, 0.0)]
        found = [
            (change, turns.trial(self.folder, index // 2, change, "5%", noisy=True))
            for index, change in enumerate(changes)
        ]
        slower, same = ([own["verdict"] for x, own in found if x == true] for true in (0.1, 0))
        yield Row("`ab` catches 10%", [verdict == "regressed" for verdict in slower], 0.95)
        yield Row("`ab` passes the same program", [verdict == "same" for verdict in same], 0.95)
        wrong = [each in ("same", "improved") for each in slower]
        wrong += [each in ("regressed", "improved") for each in same]
        yield Row("`ab` is wrong, not inconclusive", wrong, 0.02, at_most=True)
        held = [own["change_low"] <= change <= own["change_high"] for change, own in found]
        yield Row("Its interval holds the true change", held, 0)

    def resolution_rows(self) -> Iterator[Row]:
        count = max(self.options.trials // 4, 2)
        found = [turns.trial(self.folder, index, 0.01, "0%", noisy=False) for index in range(count)]
        yield Row("`ab` resolves 1% on a quiet machine", [f["change_low"] > 0 for f in found], 0)

    def case_rows(self) -> Iterator[Row]:
        found = [*cases.check_all(self.folder / "cases")]
        if not found:
            print(f"cases are not run: there is no {cases.FOLDER}", file=sys.stderr)
        for group in dict(found):
            yield Row(f"Known cases: {group}", [hit for its, hit in found if its == group], 1)

    def trace_rows(self) -> Iterator[Row]:
        found = traces.check_all()
        if not found:
            print(f"traces are not checked: {traces.FOLDER} has none", file=sys.stderr)
        yield Row("Traces, an unchanged replay within 2%", [each.replays for each in found], 1)
        contained = [outcome for each in found for outcome in each.contained]
        yield Row("Traces, the range from events has the answer from kernels", contained, 1)

    def rows(self, groups: list[str]) -> Iterator[Row]:
        scores = {group: [*self.trials(group)] for group in groups if group not in _OWN_TRIALS}
        healthy = scores.pop("healthy", [])
        faulty = [result for results in scores.values() for result in results]
        named = [each for result in faulty for each in result.named]
        for kind in FAULTS:
            yield Row(f"`{kind}` named", [hit for its, hit in named if its == kind], 0.95)
        yield Row("All faults named", [hit for _, hit in named], 0.95)
        yield Row("Findings that are true", [t for each in faulty for t in each.true_findings], 0.9)
        planted = [outcome for each in faulty for outcome in each.planted_findings]
        yield Row("The same, if contention that nobody planted counts as false", planted, 0)
        yield Row("Healthy runs blamed", [each.blames_code for each in healthy], 0.02, at_most=True)
        yield from self.rank_rows(self.options.trials * ("ranks" in groups))
        yield from self.gain_rows() if "gains" in groups else ()
        yield from self.trace_rows() if "traces" in groups else ()
        yield from self.steady_rows() if "steady" in groups else ()
        yield from self.leak_rows() if "leaks" in groups else ()
        yield from self.ab_rows() if "ab" in groups else ()
        yield from self.resolution_rows() if "resolution" in groups else ()
        yield from self.case_rows() if "cases" in groups else ()
        gates = [self.gate(index) for index in range(self.options.trials * ("diff" in groups))]
        for count, runs in ((_RUNS_A_SIDE, f"{_RUNS_A_SIDE} runs"), (1, "1 run")):
            slower, same = (
                [gate[side, count] for gate in gates] for side in ("slower", "identical")
            )
            yield Row(f"`diff` catches 10%, {runs} a side", [s == 1 for s in slower], 0.95)
            yield Row(
                f"`diff` passes the same program, {runs} a side", [s == 0 for s in same], 0.95
            )
            wrong = [s == 0 for s in slower] + [s == 1 for s in same]
            yield Row(f"`diff` is wrong, not inconclusive, {runs} a side", wrong, 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_GROUPS, default=list(_GROUPS))
    parser.add_argument("--trials", type=int, default=20, help="for each kind")
    parser.add_argument("--seconds", type=float, default=2, help="of each run, without its faults")
    parser.add_argument("--seed", default="0")
    parser.add_argument("--keep", type=Path, help="keep the runs here, and judge those it has")
    options = parser.parse_args()
    if "throttling" in options.only and machine_faults.quota_group(Path()) is None:
        options.only.remove("throttling")
        print("throttling is not run: this user may not make a cgroup", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench((options.keep or Path(scratch)) / f"seed-{options.seed}", options)
        rows = [row for row in bench.rows(options.only) if row.outcomes]
    print("| What | Trials | Share | Target |\n|---|---|---|---|", *rows, sep="\n")
    return int(any(row.missed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
