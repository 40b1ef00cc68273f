"""`--log-to` and `summary()`, with the real libraries, offline."""

import json

import pytest

import stepscope as ss
from support import command, report
from test_auto_frameworks import RUN

OFFLINE = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_SILENT": "true",
    "WANDB_CONSOLE": "off",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
LOOP = """
import os, time
import stepscope as ss

def train(log, count=30):
    for number in ss.steps(range(count), name="train"):
        with ss.scope("solve (fast)"):
            time.sleep(0.5 if number == 15 else 0.01)
        ss.work(8, "cells")
        log(number)
"""


def environment(folder):
    names = ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR")
    return (
        OFFLINE | dict.fromkeys(names, folder) | {"MLFLOW_TRACKING_URI": (folder / "ml").as_uri()}
    )


def wandb_records(folder, part):
    """The items in W&B's own file, whose records follow headers of 7 bytes in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = folder.glob("wandb/offline-*/*.wandb")
    data, at, whole, history = file.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        if (room := 32768 - at % 32768) < 7:
            at += room
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            record, whole = Record.FromString(whole), b""
            items = record.history.item if part == "history" else record.summary.update
            row = {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}
            history += [row] * bool(row)
    return history


@pytest.mark.parametrize("ending", ["wandb.finish()", ""])
def test_wandb_gets_figures_and_the_report_and_keeps_its_steps(programs, tmp_path, ending):
    result = programs.run(
        f"""
        import wandb
        wandb.init()
        train(lambda number: wandb.log({{"own": number}}), 300)
        assert wandb.run.step == 300
        {ending}
        """,
        prelude=LOOP,
        python=(*RUN, "--log-to", "wandb"),
        **environment(tmp_path),
    )
    assert "stepscope:" not in result.stderr
    own = wandb_records(tmp_path, "history")
    assert [(row["_step"], row["own"]) for row in own] == [(n, n) for n in range(300)]
    assert any("stepscope/train/mean_ms" in row for row in own)
    last = {key: value for row in wandb_records(tmp_path, "summary") for key, value in row.items()}
    assert last["stepscope/step"] == 299
    assert last["stepscope/train/phases/solve (fast)_ms"] >= 10
    assert last["stepscope/train/cells_per_second"] == pytest.approx(
        8e3 / last["stepscope/train/wall_ms"]
    )
    (page,) = tmp_path.glob("wandb/offline-*/files/media/html/**/*.html")
    assert "stall" in page.read_text()


@pytest.mark.parametrize("own_client", [False, True])
def test_mlflow_gets_them_through_start(programs, tmp_path, own_client):
    source = """
        import json, mlflow
        with ss.start("run", log_to="mlflow") as recording:
            client = mlflow.MlflowClient()
            if os.environ["OWN_CLIENT"] == "True":
                run = client.create_run("0").info.run_id
                train(lambda number: client.log_metric(run, "own", number, step=number))
            else:
                with mlflow.start_run() as active:
                    train(lambda number: mlflow.log_metric("own", number, step=number))
                run = active.info.run_id
        assert [m.step for m in client.get_metric_history(run, "own")] == [*range(30)]
        assert len(client.search_runs(["0"])) == 1
        print(json.dumps([client.get_run(run).data.metrics, recording.summary()]))
        """
    result = programs.run(source, prelude=LOOP, OWN_CLIENT=own_client, **environment(tmp_path))
    assert "stepscope:" not in result.stderr
    logged, summary = json.loads(result.stdout)
    rate = report(tmp_path / "run")["steps"][0]["throughput"]["cells"]
    assert summary["stepscope/train/cells_per_second"] == pytest.approx(rate)
    assert logged["stepscope/train/cells_per_second"] == pytest.approx(rate, rel=0.1)
    assert {key.replace("(fast)", "_fast_") for key in summary} == logged.keys() - {"own"}
    (folder,) = tmp_path.glob("ml/0/*/artifacts/stepscope")
    assert "stall" in [each["kind"] for each in json.loads((folder / "findings.json").read_text())]
    assert (folder / "report.html").read_text().startswith("<!")


def test_each_run_of_a_sweep_gets_its_own_figures(programs, tmp_path):
    source = """
        import mlflow
        def loop(seconds):
            for _ in ss.steps(range(5)):
                time.sleep(seconds)
        with ss.start("run", log_to="mlflow"):
            for seconds in (0.4, 0.001):
                with mlflow.start_run() as run:
                    loop(seconds)
            loop(0.4)
        print(mlflow.get_run(run.info.run_id).data.metrics["stepscope/step/max_ms"])
        """
    assert float(programs.run(source, prelude=LOOP, **environment(tmp_path)).stdout) < 400


def test_a_tracker_that_hangs_or_fails_does_not_hold_the_loop(programs, tmp_path):
    source = """
        import mlflow, threading
        reached, released = threading.Event(), threading.Event()
        def stuck(*args, **kwargs):
            reached.set()
            released.wait()
            raise OSError("the server is gone")
        mlflow.MlflowClient.log_batch = stuck
        with ss.start("run", log_to="mlflow"), mlflow.start_run():
            for _ in range(600):
                reached.is_set() or train(int, 5)
            train(int, 5)
            assert reached.is_set()
            released.set()
        """
    result = programs.run(source, prelude=LOOP, **environment(tmp_path))
    assert result.stderr.count("cannot log to mlflow: OSError: the server is gone") == 1


def test_python_may_exit_while_the_summary_is_being_read(programs):
    source = """
        from stepscope._trackers import _figures
        _figures._PATIENCE = 0
        recording = ss.start("run")
        for _ in range(30_000):
            ss.mark_step()
        recording.summary()
        time.sleep(float(os.environ["PAUSE"]))
        """
    for pause in (0, 0.01, 0.02, 0.04, 0.08):
        assert programs.run(source, prelude=LOOP, PAUSE=pause).stderr == ""


def test_a_wrong_name_and_a_program_without_a_run_are_told(programs, path):
    with pytest.raises(ValueError, match="the choices are wandb and mlflow"):
        ss.start(path, log_to="tensorboard")
    assert not ss.enabled()
    assert "invalid choice" in command("run", "--log-to", "wand", "train.py").stderr
    result = programs.run("train(int, 3)", prelude=LOOP, python=(*RUN, "--log-to", "wandb"))
    assert "nothing was logged to wandb" in result.stderr
