import math
import os
import pty
import subprocess
import sys
import time

import numpy as np
import pytest

import stepscope as ss
from support import ROOT, command, report, rows

NASTY = '\x1b[2J"quoted"\n\0\ud800 🙂 [bold]' + "長" * 100


@pytest.fixture
def recorded(path):
    with ss.start(path):
        for number in ss.steps(range(40), name="train"):
            with ss.scope("forward", flops=1e6, bytes=1e3), ss.scope("attention"):
                time.sleep(0.25 if number == 17 else 0.001)
            ss.metric("loss", math.nan if number == 39 else 1 / (number + 1))
            ss.work(32, "samples")
            if number % 10 == 9:
                ss.flush()
        with ss.step(name="eval"):
            pass
    return path


def test_json_holds_the_contract_and_agrees_with_the_tables(recorded):
    summary = report(recorded)
    assert (summary["schema_version"], summary["dropped"]) == (1, 0)
    assert ("stall", [[17, 17]]) in [(each["kind"], each["steps"]) for each in summary["findings"]]
    train, evaluation = summary["steps"]
    assert (train["name"], train["count"], evaluation["name"]) == ("train", 40, "eval")
    steps = ss.open(recorded).steps(steps="train:").to_pandas()
    durations = steps.duration_ns.to_numpy()
    assert train["mean_ns"] == durations.sum() // 40
    for percent in (50, 95, 99):
        assert train[f"p{percent}_ns"] == np.percentile(durations, percent, method="inverted_cdf")
    assert (train["slowest"][0]["step"], train["slowest"][0]["path"]) == (17, "forward/attention")
    seconds = (durations.sum() + steps.gap_ns.sum()) / 1e9
    assert train["work"] == [
        {"unit": "samples", "total": 1280, "per_second": pytest.approx(1280 / seconds)}
    ]
    (loss,) = summary["metrics"]
    assert (loss["first"], loss["last"], loss["min"], loss["nonfinite"]) == (1, "nan", 1 / 39, 1)
    (process,) = summary["processes"]
    assert (process["rank"], process["pid"], process["role"]) == (0, os.getpid(), "main")
    assert set(process["ending"]) >= {
        "state",
        "signal",
        "exit_code",
        "last_seen_ns",
        "step_name",
        "step",
        "open_scopes",
    }


def test_text_says_where_the_time_went(recorded):
    result = command("report", recorded)
    assert (result.returncode, result.stderr) == (0, "")
    for words in ("train: 40 steps", "█", "in forward/attention", "(untracked)", "GFLOP/s",
                  "samples/s", "loss was NaN or infinite 1 time", "finished"):  # fmt: skip
        assert words in result.stdout
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "\x1b" not in result.stdout


def test_last_keeps_only_recent_steps(recorded):
    run = ss.open(recorded)
    end = run.info()["processes"][0]["ending"]["last_seen_ns"]
    starts = rows(run.steps(), "start_ns")
    milliseconds = (end - (starts[17] + starts[18]) // 2) // 10**6
    train = report(recorded, "--last", f"{milliseconds}ms")["steps"]
    assert [(s["first_step"], s["count"]) for s in train if s["name"] == "train"] == [(18, 22)]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (0, [0, 0]),
        ("train:0", [0]),
        ("12-14,39", [12, 13, 14, 39]),
        ((12, 14), [12, 13, 14]),
        (range(12, 14), [12, 13]),
        ([30, np.int64(5)], [5, 30]),
        (1000, []),
    ],
)
def test_step_filters(recorded, steps, expected):
    run = ss.open(recorded)
    assert rows(run.steps(steps=steps), "step") == expected
    assert set(rows(run.metrics(steps=steps), "step")) == set(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_users_text_stays_text(path, encoding):
    with ss.start(path, tags={NASTY: NASTY}), ss.step(name=NASTY), ss.scope(NASTY, NASTY):
        ss.metric(NASTY, 1, NASTY)
        ss.work(1, NASTY)
        ss.stop() if encoding == "ascii" else None
    result = command("report", path, PYTHONIOENCODING=encoding)
    assert result.returncode == 0, result.stderr
    for line in result.stdout.splitlines():
        assert line.isprintable()
        assert len(line) + line.count("長") + line.count("🙂") <= 80
    assert report(path)["tree"][0]["name"] == NASTY.replace("\ud800", r"\ud800")


def test_a_terminal_gets_style_and_a_closed_pipe_no_traceback(recorded):
    arguments = [sys.executable, "-m", "stepscope", "report", recorded]
    screen, terminal = pty.openpty()
    subprocess.run(arguments, stdout=terminal, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""})
    assert b"\x1b[1mRun " in os.read(screen, 100)
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_run_with_no_steps_shows_its_scopes(path):
    with ss.start(path), ss.scope("setup"):
        pass
    text = command("report", path).stdout
    assert "No finished steps" in text
    assert "setup" in text
    assert report(path)["steps"] == []
    assert ss.open(path).steps().to_pandas().shape[0] == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file or directory"),
        (b"", "it is empty"),
        (b'{"traceEvents": []}' * 9, "not a stepscope capture"),
        (b"\x89STEPS\r\n\x01", "cut off"),
    ],
)
def test_an_unreadable_file_gets_one_line(tmp_path, content, cause):
    file = tmp_path / "x.steps"
    if content is not None:
        file.write_bytes(content)
    result = command("report", file)
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert str(file) in line
    with pytest.raises(ss.CaptureError, match=cause):
        ss.open(file)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--last", "soon"], "'soon' is not a time"),
        (["--ranks", "7"], "has no rank 7"),
        (["--ranks", "a"], "ranks are written like"),
        (["--attempt", "2"], "no attempt '2'"),
        (["--colour"], "unrecognized arguments"),
    ],
)
def test_bad_usage_gets_one_line(finish, path, arguments, cause):
    finish()
    result = command("report", path, *arguments)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert cause in line


def test_an_empty_directory_and_a_foreign_file_in_a_run(recorded, tmp_path):
    assert "holds no captures" in command("report", tmp_path).stderr
    (recorded / "notes.steps").write_text("dance steps")
    result = command("report", recorded)
    assert "notes.steps: left out" in result.stderr
    assert "train: 40 steps" in result.stdout


def test_a_cut_off_capture_gives_what_is_whole(recorded):
    (capture,) = recorded.iterdir()
    data = capture.read_bytes()
    capture.write_bytes(data[: data.rindex(b"\xf5SCK") - 5])
    with pytest.warns(ss.CaptureWarning, match="cut off"):
        numbers = rows(ss.open(recorded).steps(), "step")
    assert numbers == list(range(len(numbers)))
    assert 30 <= len(numbers) <= 40
    assert report(recorded)["processes"][0]["ending"]["tail_may_be_missing"]


def test_a_filter_does_not_touch_the_chunks_it_does_not_need(recorded):
    (capture,) = recorded.iterdir()
    capture.write_bytes(capture.read_bytes().replace(b"attention", b"attentiom", 1))
    run = ss.open(recorded)
    assert rows(run.scopes(steps=35), "name") == ["data", "forward", "attention"]
    with pytest.warns(ss.CaptureWarning, match="1 damaged chunk"):
        assert set(rows(run.steps(), "step")) >= set(range(10, 40))


def test_the_numpy_demo_learns(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "numpy_demo.py"], cwd=tmp_path, check=True)
    summary = report(tmp_path / "runs" / "demo")
    assert [(s["name"], s["count"]) for s in summary["steps"]] == [("train", 600), ("eval", 60)]
    assert summary["metrics"][0]["name"] == "accuracy"
    assert summary["metrics"][0]["last"] > 0.9
