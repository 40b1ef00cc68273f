"""Prints the gain that stepscope predicts for each faulty program, beside its fixed twin's."""

from __future__ import annotations

import argparse
import functools
import shutil
import subprocess
import sys
import time
from pathlib import Path

import torch

import stepscope as ss

_TINY = "--width 128 --batch 4 --length 64 --steps 300"
_SMALL = "--width 512 --layers 12 --batch 16 --length 256"
# The flags of train.py with the fault and without it, and the kind or cause to be named.
_PAIRS = {
    "healthy": ("", "", None),
    "loader_hidden": ("--loader-ms 5", "", None),
    "loader_exposed": (
        "--loader-ms 12 --log-every 1",
        "--loader-ms 12 --log-every 1 --workers 4",
        "input_wait",
    ),
    "loader_bound": ("--loader-ms 50", "--loader-ms 50 --workers 8", "input_wait"),
    "pause_hidden": ("--pause-ms 15", "", None),
    "pause_exposed": ("--pause-ms 200", "", "stall"),
    "launch_bound": (_TINY, _TINY + " --graph", "launch_bound"),
    "clip_loop": (_SMALL + " --clip-loop", _SMALL + " --clip", "synchronisation"),
    "pageable": ("--upload-mb 150", "--upload-mb 150 --pin", "pageable_copies"),
    "launch_blocking": (_SMALL + " --blocking", _SMALL, "launch_blocking"),
    "empty_cache": ("--empty-cache", "", "empty_cache"),
    "fp32": ("--precision fp32 --steps 80", "--precision tf32 --steps 80", "fp32_matrices"),
}
_RANK_FAULTS = {"none": None, "data": "data", "slow_gpu": "slow_gpu", "hang": "stuck_loader"}
_MOST_ERROR = 0.05
_MOST_SECONDS = 480


def _check_ranks(folder: Path, device: str) -> int:
    """Returns how many it gets wrong."""
    if device == "cuda" and torch.cuda.device_count() < 2:
        print("Two NCCL ranks are not run: NCCL needs a GPU for each.")
        return 0
    missed = 0
    print("\n| Rank 1 of two | It says |\n|---|---|")
    for fault, expected in _RANK_FAULTS.items():
        run = folder.resolve() / f"ranks-{fault}"
        shutil.rmtree(run, ignore_errors=True)
        command = [sys.executable, "-m", "stepscope", "run", "-q", "-o", str(run)]
        command += [str(Path(__file__).with_name("ranks.py")), str(run / "store"), fault, device]
        subprocess.run(command, check=fault != "hang", timeout=_MOST_SECONDS / 5)
        found = [own for own in ss.open(run).findings() if own["kind"] in ("straggler", "hang")]
        said = [(own["ranks"], own["cause"]) for own in found]
        missed += (miss := said != ([([1], expected)] if expected else []))
        print(f"| {fault} | {said or 'nothing'}{', MISSED' * miss} |", flush=True)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to train.py.")
    parser.add_argument("--keep", type=Path, required=True, help="the folder for the captures")
    parser.add_argument("--only", nargs="+", choices=[*_PAIRS, "ranks"], default=[*_PAIRS, "ranks"])
    options, more = parser.parse_known_args()

    def record(name: str, flags: str) -> float:
        shutil.rmtree(options.keep / name, ignore_errors=True)
        command = [
            sys.executable,
            "-m",
            "stepscope",
            "run",
            "-q",
            "--kernels",
            "-o",
            str(options.keep / name),
        ]
        command += [str(Path(__file__).with_name("train.py")), *flags.split(), *more]
        return float(subprocess.check_output(command, timeout=_MOST_SECONDS / 5))

    healthy = functools.cache(lambda: record("healthy-fixed", ""))
    began, missed = time.monotonic(), 0
    print("| Program | Step | Fixed | Measured gain | Predicted | Findings |\n|" + "---|" * 6)
    for name in (name for name in options.only if name in _PAIRS):
        faulty, fixed, expected = _PAIRS[name]
        try:
            if time.monotonic() - began > _MOST_SECONDS:
                raise subprocess.SubprocessError("the time is up")
            before = record(name, faulty)
            after = record(f"{name}-fixed", fixed) if fixed else healthy()
        except subprocess.SubprocessError as error:
            print(f"| {name} | | | | MISSED | not run: {error} |", flush=True)
            missed += 1
            continue
        findings = ss.open(options.keep / name).findings()
        own = [each for each in findings if expected in (each["kind"], each["cause"], None)]
        low, gain, high = (
            sum(each["share"] * each[key] / max(each["gain_ns"], 1) for each in own)
            for key in ("gain_low_ns", "gain_ns", "gain_high_ns")
        )
        miss = abs(gain - (1 - after / before)) > _MOST_ERROR
        missed += miss
        print(
            f"| {name} | {before * 1e3:.1f} ms | {after * 1e3:.1f} ms | {1 - after / before:.0%} |"
            f" {gain:.0%} ({low:.0%} to {high:.0%}){', MISSED' * miss} |"
            f" {', '.join(each['cause'] or each['kind'] for each in findings) or 'none'} |",
            flush=True,
        )
    if "ranks" in options.only:
        missed += _check_ranks(options.keep, "cpu" if "cpu" in more else "cuda")
    print(f"The captures are in {options.keep}.")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
