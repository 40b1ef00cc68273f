"""Runs the commands of a page, in a new folder that has examples/train.py, and shows their output.

A block is run if `<!-- run -->` stands before it. With `<!-- run, until TEXT -->`, the page keeps
each output only up to that text.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "train.py"
_PROGRESS = re.compile(r"^ *\d+ s, launch .*\n", re.MULTILINE)
_BLOCK = re.compile(r"(<!-- run(?:, until (.*?))? -->\n```console\n)(.*?)(?=```)", re.DOTALL)


def _output_of(command: str, folder: Path) -> str:
    print(f"$ {command}", flush=True)
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | {"PATH": path, "COLUMNS": "88"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    print(done.stdout, flush=True)
    done.check_returncode()
    return _PROGRESS.sub("", done.stdout).replace(f"{folder}/", "")


def _run_page(text: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        shutil.copy(_EXAMPLE, folder)

        def run_block(block: re.Match[str]) -> str:
            lines = []
            for command in re.findall(r"^\$ (.*)", block[3], re.MULTILINE):
                output = _output_of(command, folder)
                kept = output.partition(block[2])[0] if block[2] else output
                lines += [f"$ {command}", *kept.strip("\n").rstrip().splitlines()]
            return block[1] + "".join(f"{line}\n" for line in lines)

        return _BLOCK.sub(run_block, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    parser.add_argument("--write", action="store_true", help="put the outputs into the pages")
    options = parser.parse_args()
    for page in options.pages:
        text = _run_page(page.read_text())
        if options.write:
            page.write_text(text)


if __name__ == "__main__":
    main()
