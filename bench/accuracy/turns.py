"""Has `stepscope ab` judge programs whose true change is known."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from .neighbours import neighbours

_PROGRAM = Path(__file__).with_name("slower_by.py")
_KINDS = ("torch", "numpy")


def trial(folder: Path, index: int, change: float, limit: str, noisy: bool) -> dict[str, Any]:
    kind = _KINDS[index % len(_KINDS)]
    run = folder / f"ab-{change}-{limit}-{index}-{kind}{'-noisy' * noisy}"
    if not (run / "ab.json").exists():
        sides = [shlex.join([sys.executable, str(_PROGRAM), kind, str(x)]) for x in (0, change)]
        command = [sys.executable, "-m", "stepscope", "ab", "-o", str(run), "--fail-above", limit]
        with neighbours(noisy):
            subprocess.run([*command, *sides], capture_output=True, check=False)
    found: dict[str, Any] = json.loads((run / "ab.json").read_text())
    said = f"{found['change']:+.2%} ({found['change_low']:+.2%} to {found['change_high']:+.2%})"
    print(f"{run.name}: {found['verdict']}, {said} in {found['launches']}", file=sys.stderr)
    return found
