"""A file for each rank, whether or not anything is recording."""

from __future__ import annotations

import os
import sys

# In the recorder's order.
_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "PMIX_RANK")


def current_rank() -> int:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return int(distributed.get_rank())
    texts = (os.environ.get(name, "") for name in _VARIABLES)
    return next((int(text) for text in texts if text.isdecimal() and len(text) < 10), 0)


def path_of_rank(path: str, rank: int) -> str:
    """Rank 0 keeps the name, so a single process writes just where it was told to."""
    stem, suffix = os.path.splitext(path)
    return f"{stem}.rank{rank}{suffix}" if rank else path
