import csv
import os
import pty
import signal
import subprocess
import sys
import time

import duckdb
import pandas as pd
import pyarrow.parquet
import pytest
from prometheus_client.parser import text_string_to_metric_families

import stepscope as ss
from support import command, rows

TABLES = ["steps", "scopes", "metrics", "events", "samples", "operators", "tree"]
FORMATS = [
    "perfetto",
    "chrome",
    "speedscope",
    "folded",
    "parquet",
    "csv",
    "tensorboard",
    "prometheus",
]


def unordered(table):
    return sorted(map(repr, table.to_pylist()))


def test_parquet_holds_the_readers_tables(everything, tmp_path):
    run = ss.open(everything)
    run.export(tmp_path / "out", "parquet")
    assert {path.stem for path in (tmp_path / "out").iterdir()} == set(TABLES)
    for name in TABLES:
        file, table = tmp_path / "out" / f"{name}.parquet", getattr(run, name)()
        assert unordered(pyarrow.parquet.read_table(file)) == unordered(table)
        assert pd.read_parquet(file).shape == duckdb.read_parquet(str(file)).shape == table.shape


def test_batches_lose_and_repeat_nothing(finish, tmp_path):
    count = 25_000
    for number in range(count):
        with ss.step(), ss.scope("work"):
            ss.metric("sum", 1, reduce="sum")
        if number % 997 == 0:
            ss.flush()
        ss.metric("sum", number, reduce="sum")
    ss.metric("only at the end", 1)
    finish().export(tmp_path / "out", "parquet")
    steps, metrics, scopes = (
        pyarrow.parquet.read_table(tmp_path / "out" / f"{name}.parquet")
        for name in ("steps", "metrics", "scopes")
    )
    expected = [(number, number + 1) for number in range(count)]
    assert rows(steps, "step", "sum") == expected
    assert rows(steps, "only at the end") == [None] * (count - 1) + [1]
    assert rows(metrics, "step", "value") == [*expected, (count - 1, 1)]
    assert rows(scopes, "step") == list(range(count))


def test_csv_keeps_names_as_text_and_every_metric(everything, tmp_path):
    run = ss.open(everything)
    run.export(tmp_path / "out", "csv")
    for name in TABLES:
        file = tmp_path / "out" / f"{name}.csv"
        assert pd.read_csv(file).shape == duckdb.read_csv(file).shape == getattr(run, name)().shape
    with (tmp_path / "out" / "scopes.csv").open(newline="") as file:
        names = {row["name"] for row in csv.DictReader(file)}
    assert {"'=1+1", "'-x;y", "'@at", "forward", '"q" \\ \n\\x00\x1b'} <= names

    run.export(tmp_path / "one.csv.gz", steps="train:2", ranks=0)
    (step,) = pd.read_csv(tmp_path / "one.csv.gz").to_dict("records")
    assert (step["step"], step["rank"]) == (2, 0)
    assert step["metric.step"] == step["metric.Rank"] == step["'=1+1"] == 7


def test_prometheus_shows_a_live_run(programs, path, tmp_path):
    source = """
        ss.start("run")
        for number in ss.steps(range(5), name='tr"ain'):
            with ss.scope("back\\\\slash\\n"):
                ss.metric("loss", float("nan") if number == 4 else 1.0)
                ss.metric("lr", number / 8)
        print(flush=True)
        input()
    """
    process = programs.start(source)
    process.stdout.readline()
    result = command("export", path, "-o", tmp_path / "run.prom")
    process.communicate("\n")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    samples = {
        (sample.name, *(value for key, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families((tmp_path / "run.prom").read_text())
        for sample in family.samples
    }
    assert samples["stepscope_processes", "0", "main", "running"] == 1
    assert samples["stepscope_step", "0", 'tr"ain'] == 4
    assert samples["stepscope_metric", "lr", "0", ""] == 0.5
    assert str(samples["stepscope_metric", "loss", "0", ""]) == "nan"
    assert (
        samples["stepscope_scope_seconds_per_step", "0", "back\\slash\\n", 'tr"ain', "MainThread"]
        > 0
    )
    slowest = max(rows(ss.open(path).steps(), "duration_ns")) / 1e9
    assert samples["stepscope_step_duration_seconds", "0", "max", 'tr"ain'] == pytest.approx(
        slowest, 0.01
    )


def test_prometheus_with_odd_names(everything):
    text = command("export", everything, "--format", "prometheus", "-o", "-").stdout
    families = {family.name: family for family in text_string_to_metric_families(text)}
    assert [sample.value for sample in families["stepscope_metric"].samples].count(7) == 20


@pytest.mark.parametrize("format", FORMATS)
def test_a_run_with_nothing_in_it_exports(finish, tmp_path, format):
    finish().export(tmp_path / "out", format)
    assert {path.name for path in tmp_path.iterdir()} == {"run", "out"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "t.json", "--steps", "900-999"], "has no step 900-999"),
        (["-o", "t.json", "--steps", "9-3"], "runs backwards"),
        (["-o", "t.json", "--ranks", "5"], "has no rank 5"),
        (["-o", "missing/t.json"], "cannot write missing/t.json: No such file"),
        (["-o", "/dev/null/out", "--format", "parquet"], "cannot write /dev/null/out: Not a dir"),
        (["-o", "/dev/full", "--format", "chrome"], "No space left"),
        (["-o", ".", "--format", "chrome"], "Is a directory"),
        (["-o", "t.xyz"], "does not tell the format"),
        (["-o", "t", "--format", "xml"], "no format 'xml'"),
        (["-o", "t.csv", "--table", "nope"], "a table is one of"),
        (["-o", "x.steps", "--format", "chrome"], "cannot be named"),
    ],
)
def test_bad_requests_get_one_line_and_no_file(everything, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = command("export", everything, *arguments)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert cause in line


@pytest.mark.parametrize(
    ("name", "how"), [("t.json.gz", signal.SIGINT), ("t.csv.gz", signal.SIGTERM)]
)
def test_an_interrupted_export_leaves_the_old_file(finish, path, tmp_path, name, how):
    for number in range(3_000_000):
        with ss.scope("work"):
            if number % 100_000 == 0:
                ss.flush()
    finish()
    target = tmp_path / name
    target.write_text("old")
    table = ["--table", "scopes"] * ("csv" in name)
    screen, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "stepscope", "export", path, "-o", target, *table]
    process = subprocess.Popen(arguments, stderr=terminal)
    os.close(terminal)
    while not list(tmp_path.glob(".*.part")):
        time.sleep(0.001)
    process.send_signal(signal.SIGSTOP)  # for longer than the bar waits before it shows
    time.sleep(0.6)
    process.send_signal(signal.SIGCONT)
    assert b"exporting [" in os.read(screen, 100)
    process.send_signal(how)
    assert process.wait() == -how
    assert {path.name for path in tmp_path.iterdir()} == {"run", name}
    assert target.read_text() == "old"
