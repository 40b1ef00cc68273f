"""Which rank this is, and where its files go, without a word to any other rank."""

from __future__ import annotations

import dataclasses
import os
import re
import sys
import time
from pathlib import Path

_STARTED = time.time()
IMPORTED_BY = os.getpid()

# Innermost first, as the recorder has them.
_LAUNCHERS = {
    "torchrun": ("RANK", "WORLD_SIZE"),
    "openmpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    "mpich": ("PMI_RANK", "PMI_SIZE"),
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS"),
    "pmix": ("PMIX_RANK", "PMIX_SIZE"),
}
_LOCAL_RANKS = (
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "SLURM_LOCALID",
    "LOCAL_RANK",
    "MPI_LOCALRANKID",
)


@dataclasses.dataclass(frozen=True)
class RankInfo:
    rank: int
    size: int
    local_rank: int
    hostname: str
    pid: int
    backend: str


def _text(name: str) -> str:
    return os.environ.get(name, "").strip()


def _number(name: str) -> int | None:
    return int(_text(name)) if _text(name).isdecimal() else None


def _find_rank() -> tuple[int, int, str]:
    """Imports and initialises nothing."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized():
        world = mpi.COMM_WORLD
        if world.Get_size() > 1:
            return world.Get_rank(), world.Get_size(), "mpi"
    jax = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if jax is not None and (jax.num_processes or 1) > 1:
        return jax.process_id, jax.num_processes, "jax"
    # A batch script has a task's variables, but runs once.
    batch = _text("ENVIRONMENT") == "BATCH" and not _text("SLURM_STEP_ID")
    for launcher, names in _LAUNCHERS.items():
        rank, size = map(_number, names)
        if rank is not None and not (batch and launcher == "slurm"):
            size = max(size or 0, rank + 1)
            return rank, size, launcher if size > 1 else "serial"
    return 0, 1, "serial"


def find_rank_info() -> RankInfo:
    rank, size, backend = _find_rank()
    # Under torchrun, Slurm's are those of the task that started all of the node's ranks.
    names = ("LOCAL_RANK", *_LOCAL_RANKS) if backend == "torchrun" else _LOCAL_RANKS
    local_rank = next((number for number in map(_number, names) if number is not None), 0)
    return RankInfo(rank, size, local_rank, os.uname().nodename, os.getpid(), backend)


def _name_of_launch(size: int) -> str:
    """The same on every rank, which a time would not be."""
    elastic = _text("TORCHELASTIC_RUN_ID")
    if _text("STEPSCOPE_ATTEMPT"):
        parts = [_text("STEPSCOPE_ATTEMPT")]
    elif elastic == "none" and _number("LOCAL_WORLD_SIZE") == size:
        parts = [str(os.getppid())]  # torchrun itself
    elif elastic:  # each node's torchrun may be a Slurm step of its own
        parts = [elastic.replace("none", "")]
    else:
        parts = [_text("SLURM_STEP_ID"), _text("PMIX_NAMESPACE")]
    restarts = (_number(f"{name}_RESTART_COUNT") for name in ("SLURM", "TORCHELASTIC"))
    parts += [f"restart{count}" for count in restarts if count]
    return "_".join([f"{size}ranks", *filter(None, parts)])


def output_dir() -> str:
    day = time.strftime("%Y%m%d", time.localtime(_STARTED))
    chosen = os.environ.get("NQX_PROFILE_DIR") or f".neuralqx_profiling/neuralqx_{day}"
    return os.path.abspath(os.path.expanduser(chosen))


def run_dir(rank_info: RankInfo) -> Path:
    job = _text("SLURM_JOB_ID") or _text("PBS_JOBID") or _text("LSB_JOBID") or "local"
    launch = _name_of_launch(rank_info.size) if rank_info.size > 1 else int(_STARTED)
    run_id = os.environ.get("NQX_PROFILE_RUN_ID") or f"{job}_{launch}"
    return Path(output_dir(), "run_" + re.sub(r"[^\w.=-]", "_", run_id)[:120])
