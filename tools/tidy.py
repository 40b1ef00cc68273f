"""Runs clang-tidy on every compiled file of the project, and remembers which were clean.

A file is checked again when it, a header that it includes, its flags or the configuration change.
"""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("src", "tests", "bench", "examples")


def fingerprint(entry: dict[str, str], salt: bytes) -> str:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.check_output([*command, "-MM"], cwd=entry["directory"], text=True)
    digest = hashlib.sha256(salt + entry["command"].encode())
    for path in shlex.split(rule.replace("\\\n", " "))[1:]:
        digest.update(Path(entry["directory"], path).read_bytes())
    return digest.hexdigest()


def main(build: Path) -> int:
    clean = build / "tidy-clean"
    clean.mkdir(exist_ok=True)
    salt = subprocess.check_output(["clang-tidy", "--version"])
    for folder in (".", *FOLDERS):
        salt += b"".join(path.read_bytes() for path in (ROOT / folder).glob(".clang-tidy"))

    def check(entry: dict[str, str]) -> bool:
        stamp = clean / fingerprint(entry, salt)
        if not stamp.exists():
            command = ["clang-tidy", "--quiet", "-p", str(build), entry["file"]]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
                return False
            stamp.touch()
        return True

    entries = {
        entry["file"]: entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if any(Path(entry["file"]).resolve().is_relative_to(ROOT / folder) for folder in FOLDERS)
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, entries.values()))
    print(f"clang-tidy: {results.count(True)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
