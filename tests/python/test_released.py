"""What has been released stays: the interface, and the captures that it stored."""

import json
import runpy
import shutil

import pytest

import stepscope as ss
from support import ROOT, command, report

GOLDEN = ROOT / "tests" / "golden"
CAPTURES = ROOT / "tests" / "captures"
TABLES = ("steps", "scopes", "metrics", "events", "samples", "stacks")


def test_the_interface_is_that_of_the_golden_files():
    """After an addition, run tools/public_api.py. A name that goes needs its upgrade step."""
    interface = runpy.run_path(str(ROOT / "tools" / "public_api.py"))["interface"]()
    assert interface == {file.name: file.read_text() for file in GOLDEN.iterdir()}


def test_nothing_else_is_public():
    assert dir(ss) == sorted(ss.__all__)


@pytest.fixture(params=["format-1", "format-2"])
def stored(request, tmp_path):
    return shutil.copytree(CAPTURES / request.param, tmp_path / "run")


@pytest.mark.parametrize("table", TABLES)
def test_a_stored_run_reads_whole(stored, table):
    columns, *expected = map(json.loads, (stored / f"{table}.jsonl").read_text().splitlines())
    found = getattr(ss.open(stored), table)().select(columns).to_pylist()
    assert expected
    assert json.dumps([list(row.values()) for row in found]) == json.dumps(expected)  # for NaN


def test_a_stored_run_is_reported_and_exported(stored, tmp_path):
    summary = report(stored)
    assert (summary["warnings"], summary["dropped"]) == ([], 0)
    finished, killed = (process["ending"] for process in summary["processes"])
    assert (finished["state"], killed["state"]) == ("finished", "killed")
    assert (killed["step"], killed["open_scopes"]) == (12, ["main", "stuck"])
    assert not killed["tail_may_be_missing"]
    assert command("export", stored, "-o", tmp_path / "trace.json").returncode == 0
