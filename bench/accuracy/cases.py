"""Runs the programs that an earlier release got wrong, from the folder that CASES names."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .score import OF_THE_MACHINE

Report = dict[str, Any]
Check = Callable[[Report], object]

_ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("CASES", _ROOT.parent / "shared" / "cases"))


def _finds(cause: str = "", rank: int = 0, where: str = "", holder: str = "") -> Check:
    return lambda report: any(
        cause in ("", each["cause"], each["kind"])
        and where in (each["where"] or "")
        and (each["rank"], each["evidence"].get("holder", "")) == (rank, holder)
        for each in report["findings"]
    )


def _healthy(steps: int) -> Check:
    return lambda report: (
        report["steps"][0]["count"] == steps
        and all(each["kind"] in OF_THE_MACHINE for each in report["findings"])
    )


def _first(rank: int) -> Check:
    return lambda report: [each["first_ranks"] for each in report["post_mortems"]] == [[rank]]


def _has_worker_stack(report: Report) -> bool:
    return "__getitem__" in json.dumps([each["stacks"] for each in report["findings"]])


def _metric(name: str, most: float) -> Check:
    return lambda report: any(
        own["name"] == name and own["max"] <= most for own in report["metrics"]
    )


# A shell script takes the run first. Any other command goes to `stepscope run`.
_CASES: dict[str, Check] = {
    "wrong/secrets_given.py --hf-token hf_abc raise": lambda report: "hf_abc" not in str(report),
    "wrong/scaled_loss.py": _metric("backpropagated_loss", 20),
    "wrong/nan_of_shape_one.py": _finds("nonfinite_metric"),
    "wrong/metric_twice.py": _metric("loss", 9),
    "--step-on __main__:update wrong/step_on_dataclass.py": _healthy(50),
    "wrong/loops.py evalforward": lambda report: report["steps"][0]["count"] == 100,
    "wrong/generate.py": _healthy(3),
    "wrong/plain.py 2 150": _healthy(150),
    "ahead/jaxloop.py log10": lambda report: report["steps"][0]["bound"] == "device",
    "ahead/flax_loop.py": _healthy(300),
    "steady/histograms_every_step.py": _finds("logging", where="log_histograms"),
    "steady/anomaly_left_on.py": _finds("anomaly_detection"),
    "steady/get_batch.py gap": _finds("input_wait", where="get_batch"),
    "steady/get_batch.py in": _finds("input_wait", where="get_batch"),
    "steady/get_batch.py eval": _finds("frequent_evaluation"),
    "steady/iter_every_step.py": _finds("iterator_remade"),
    "steady/in_memory_loader.py 0": _finds("cheap_samples"),
    "steady/too_many_threads.py": _finds("too_many_threads"),
    "steady/gc_every_step.py": _finds("explicit_collection"),
    "steady/replay_buffer_copy.py": _finds(where="sample"),
    "memory/outputs_kept.py 200": _finds("memory_growth", holder="kept"),
    "memory/loss_keeps_graph.py": _finds("memory_growth", holder="total"),
    "memory/worker_copy_on_write.py": _finds("copy_on_write", holder="self.names"),
    "memory/worker_inherits_lock.py": _has_worker_stack,
    "ranks/ranks.sh 2 ranks/late_loader.py bn 1": _finds("data", rank=1),
    "ranks/ranks.sh 2 ranks/late_loader.py tp 1": _finds("data", rank=1),
    "ranks/ranks.sh 2 ranks/late_loader.py bnhang 0": _first(0),
    "ranks/ranks.sh 3 ranks/as_nccl_waits.py raise": _first(2),
    "ranks/ranks.sh 3 ranks/as_nccl_waits.py hang": _first(2),
    "ranks/ranks.sh 3 ranks/as_nccl_waits.py branch": _first(2),
    "ranks/lightning_ddp.py": _finds("straggler", rank=1),
    "ranks/two_agents.sh": lambda report: (
        (len(report["attempts"]), len(report["restarts"])) == (2, 1)
    ),
    "ranks/ddp_uneven_inputs.py": _finds("uneven_inputs", rank=1),
}


def _record(case: str, folder: Path) -> None:
    folder.mkdir(parents=True)
    words = [str(FOLDER / word) if "/" in word else word for word in case.split()]
    if words[0].endswith(".sh"):
        command = ["bash", words[0], "run", *words[1:]]
    else:
        command = [sys.executable, "-m", "stepscope", "run", "-q", "-o", "run", *words]
    alone = [str(_ROOT / "tools" / "on-loopback")] * case.startswith("ranks/")
    settings = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run(
        [*alone, *command], cwd=folder, env=os.environ | settings, capture_output=True
    )
    (folder / "errors").write_bytes(done.stderr)


def check_all(parent: Path) -> Iterator[tuple[str, bool]]:
    """Each one's group, and whether the report is right."""
    for index, (case, is_right) in enumerate(_CASES.items() if FOLDER.is_dir() else ()):
        folder = parent / str(index)
        if not folder.exists():
            _record(case, folder)
        command = [sys.executable, "-m", "stepscope", "report", "--json", str(folder / "run")]
        report = json.loads(subprocess.run(command, capture_output=True).stdout or "{}")
        right = bool(report.get("steps") and is_right(report))
        if not right:
            print(f"{case} is wrong: see {folder}", file=sys.stderr, flush=True)
        yield case.partition("/")[0].split()[-1], right
