"""The files of ranks that never got to write them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ..._run import Run
from ._results import Piece, Results, pieces_in

ENDED = ("finished", "exception")  # states in which a process has run its exit handlers


def unsaved_results(directory: Path, saved_if: tuple[str, ...]) -> Iterator[tuple[str, Results]]:
    """Each rank's latest profile and its summary's name, unless that file and its state will do."""
    by_rank: dict[int, list[Piece]] = {}
    for process in Run(directory, "all").info()["processes"]:
        if process["role"] == "main":
            for piece in pieces_in(directory / process["capture"]):
                by_rank.setdefault(piece.header["rank"]["rank"], []).append(piece)
    for rank, pieces in sorted(by_rank.items()):
        latest = max(pieces, key=lambda piece: piece.since_ns)
        ending = latest.process["ending"]
        name = f"summary_rank{rank:06d}.json"
        if ending["state"] in saved_if and (directory / name).exists():
            continue
        pieces = [piece for piece in pieces if piece.header["t0_ns"] == latest.header["t0_ns"]]
        elapsed_ns = max(ending["last_seen_ns"] - min(piece.since_ns for piece in pieces), 0)
        yield name, Results(latest.header, pieces, elapsed_ns)


def recover(run_dir: str | os.PathLike[str]) -> list[Path]:
    """Write the files of each rank that was killed or still runs, and return their paths.

    `run_dir` holds the recording, and gets the files. Raises CaptureError if it has none.
    """
    directory = Path(run_dir).expanduser()
    if directory.is_file():
        raise NotADirectoryError(f"{directory} is a file; give the directory of the run")
    found = unsaved_results(directory, ENDED)
    return [write() for _, results in found for write in results.writers(directory)]
