import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import stepscope as ss

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = "import os, signal, sys, time\nimport stepscope as ss\n"
PATIENCE = 180
DOUBLES = ROOT / "build" / "dev" / "tests" / "doubles"


class Programs:
    """Runs Python source as real processes, in a folder of their own."""

    def __init__(self, folder):
        self.folder = folder
        self.count = 0

    def start(self, source, *, prelude=PRELUDE, python=(sys.executable,), **environment):
        self.count += 1
        script = self.folder / f"program{self.count}.py"
        script.write_text(prelude + textwrap.dedent(source))
        return subprocess.Popen(
            [*python, script],
            cwd=self.folder,
            env=os.environ | {name: str(value) for name, value in environment.items()},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, source, *, status=0, **options):
        process = self.start(source, **options)
        try:
            out, err = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
        assert process.returncode == status, err
        return subprocess.CompletedProcess(process.args, status, out, err)


def with_doubles(**environment):
    """The environment in which the drivers and CuPy are those of tests/doubles."""
    return {
        "LD_LIBRARY_PATH": str(DOUBLES),
        "PYTHONPATH": str(ROOT / "tests" / "doubles"),
        **environment,
    }


def command(*arguments, **environment):
    script = Path(sys.executable).with_name("stepscope")
    program = [script] if script.exists() else [sys.executable, "-m", "stepscope"]
    return subprocess.run(
        [*program, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=PATIENCE,
    )


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def report(run, *options):
    result = command("report", run, "--json", *options)
    assert result.returncode == 0, result.stderr
    return strict_json(result.stdout)


def rows(table, *columns):
    if len(columns) == 1:
        return table[columns[0]].to_pylist()
    return list(zip(*(table[column].to_pylist() for column in columns), strict=True))


def paths(run, **filters):
    """Each scope as its ancestors' names and its own, in order of start."""
    known = {}
    for id, parent, name in rows(run.scopes(**filters), "id", "parent_id", "name"):
        known[id] = name if parent is None else f"{known[parent]}/{name}"
    return list(known.values())


def endings(run):
    return [process["ending"] for process in ss.open(run).info()["processes"]]


def samples(run):
    """Each counter's readings, by name."""
    found = {}
    for name, value in rows(ss.open(run).samples(), "name", "value"):
        found.setdefault(name, []).append(value)
    return found


def unavailable(run):
    return ss.open(run).info()["processes"][0]["unavailable"]


def assert_tree_adds_up(run, thread="MainThread", **filters):
    steps = run.steps(**filters).to_pandas().dropna(subset="duration_ns")
    steps = steps[steps.has_scopes]
    tree = run.tree(**filters).to_pandas()
    tree = tree[tree.thread == thread]
    expected = steps.groupby("step_name").duration_ns.sum().to_dict()
    assert tree.groupby("step_name").self_ns.sum().to_dict() == expected
    assert tree[tree.depth == 0].groupby("step_name").total_ns.sum().to_dict() == expected
