import os
import shutil
import threading

import pytest

import stepscope as ss
from support import assert_tree_adds_up, command, endings, report, rows


def work(number):
    with ss.scope("outer"), ss.scope("inner", args={"n": number}, memory=True):
        ss.metric("loss", number)
    ss.begin("span").end()


def calls(run):
    return {path: count for path, count in rows(run.tree(), "path", "calls") if count}


def by_iterator(count):
    steps = ss.steps(range(count // 2))
    for epoch in range(2):
        for number in steps:
            work(epoch * (count // 2) + number)


def by_block(count):
    for number in range(count):
        with ss.step():
            work(number)


def by_mark(count):
    for number in range(count):
        work(number)
        ss.mark_step()


@pytest.mark.parametrize("loop", [by_iterator, by_block, by_mark])
def test_one_step_in_n_has_scopes_and_every_step_its_time_and_metrics(path, loop):
    with ss.start(path, scopes_every=4):
        loop(22)
    run = ss.open(path)
    assert rows(run.steps(), "step", "loss", "has_scopes") == [
        (number, number, number % 4 == 0) for number in range(22)
    ]
    assert None not in rows(run.steps(), "duration_ns")
    assert set(rows(run.scopes(), "step")) - {None} == set(range(0, 22, 4))
    assert [calls(run)[name] for name in ("outer", "outer/inner", "span")] == [6, 6, 6]
    assert_tree_adds_up(run)
    assert "STEPSCOPE_SCOPES_EVERY" not in os.environ


def test_other_threads_and_inner_steps_are_thinned_and_time_between_steps_is_not(path):
    with ss.start(path, scopes_every=3):
        for _ in range(4):
            with ss.step(name="episode"):
                thread = threading.Thread(target=work, args=(0,), name="helper")
                thread.start()
                thread.join()
                for _ in range(2):
                    with ss.step(name="action"), ss.scope("act"):
                        pass
                with ss.scope("learn"):
                    pass
            with ss.scope("save"):
                pass
    run = ss.open(path)
    found = {}
    for name, step in rows(run.scopes(), "name", "step"):
        found.setdefault(name, []).append(step)
    assert found["outer"] == found["learn"] == [0, 3]
    assert found["act"] == [0, 3, 6]
    assert found["save"] == [None] * 4
    assert_tree_adds_up(run)


def test_steps_side_by_side_never_count_a_part_of_their_scopes(path):
    def other():
        with ss.step(), ss.scope("partial"):
            pass

    with ss.start(path, scopes_every=2), ss.step(), ss.scope("whole"):
        thread = threading.Thread(target=other)
        thread.start()
        thread.join()
    assert calls(ss.open(path)) == {"whole": 1}


def test_the_environment_wins_and_a_recording_from_import_is_thinned_too(programs, path):
    source = """
        ss.start(scopes_every=2)
        for _ in ss.steps(range(6)): pass
    """
    programs.run(source, STEPSCOPE_RECORD=path)
    assert rows(ss.open(path).steps(), "has_scopes") == [True, False] * 3
    programs.run(source, STEPSCOPE_RECORD=path, STEPSCOPE_SCOPES_EVERY=3)
    assert rows(ss.open(path).steps(), "has_scopes") == [True, False, False] * 2


def test_stopping_in_a_thinned_step_leaves_the_next_recording_whole(tmp_path):
    with ss.start(tmp_path / "a", scopes_every=9):
        by_mark(2)
    with ss.start(tmp_path / "b"):
        by_mark(2)
    assert calls(ss.open(tmp_path / "b"))["outer"] == 2


def test_bad_settings_are_named(path, monkeypatch):
    with pytest.raises(ValueError, match="scopes_every must be from 1"):
        ss.start(path, scopes_every=0)
    with pytest.raises(TypeError, match="scopes_mb must be an int"):
        ss.start(path, scopes_mb=0.5)
    monkeypatch.setenv("STEPSCOPE_SCOPES_MB", "1GB")
    with pytest.raises(ValueError, match=r"STEPSCOPE_SCOPES_MB .* not '1GB'"):
        ss.start(path)


CAPPED = """
    ss.start("run", scopes_mb=1)
    with ss.scope("main"):
        for number in ss.steps(range(600), name="train"):
            with ss.scope("outer"), ss.scope("inner", args={"n": f"{number:5000}"}, memory=True):
                ss.metric("loss", number)
                ss.event("seen", n=number)
                if number % 5 == 0:
                    ss.flush()
                if number == 599 and os.environ.get("KILL"):
                    os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("killed", [False, True])
def test_a_size_cap_keeps_the_newest_scopes(programs, path, killed):
    programs.run(CAPPED, status=-9 * killed, KILL="1" * killed)
    (folder,) = path.glob("*.scopes")
    assert 800_000 < sum(file.stat().st_size for file in folder.iterdir()) <= 1_000_000
    assert next(path.glob("*.steps")).stat().st_size < 150_000

    run = ss.open(path)
    assert rows(run.steps(), "loss") == list(range(600))
    assert rows(run.events(), "name", "args")[7] == ("seen", '{"n":7}')
    kept = [step for step, has in rows(run.steps(), "step", "has_scopes") if has]
    assert kept == list(range(kept[0], 600))
    assert 140 < len(kept) < 200
    assert calls(run)["outer/inner"] == len(kept) - killed
    inner = [row for row in run.scopes().to_pylist() if row["name"] == "inner"]
    assert set(kept) <= {row["step"] for row in inner}
    assert inner[-2]["memory_delta"] is not None
    assert endings(path)[0]["open_scopes"] == ["main", "outer", "inner"] * killed
    assert_tree_adds_up(run)


def test_steps_outlast_the_loss_of_their_scopes(programs, path):
    programs.run(CAPPED)
    (folder,) = path.glob("*.scopes")
    newest = max(folder.iterdir(), key=lambda file: int(file.name))
    newest.write_bytes(newest.read_bytes()[:-9])
    assert rows(ss.open(path).steps(), "loss") == list(range(600))
    shutil.rmtree(folder)
    run = ss.open(path)
    assert rows(run.steps(), "loss", "has_scopes") == [(number, False) for number in range(600)]
    assert run.tree().num_rows == 0


def test_recording_goes_on_when_its_scopes_are_deleted(path):
    with ss.start(path, scopes_mb=1):
        for number in ss.steps(range(4)):
            if number == 1:
                shutil.rmtree(next(path.glob("*.scopes")))
            assert ss.flush()
    assert rows(ss.open(path).steps(), "has_scopes") == [False, False, True, True]


def test_the_report_and_exports_say_what_was_left_out(programs, path, tmp_path):
    source = """
        import threading
        def helper():
            with ss.scope("help"): time.sleep(0.01)
        for number in ss.steps(range(9)):
            with ss.scope("wait"):
                thread = threading.Thread(target=helper, name="helper")
                thread.start(), thread.join()
            with ss.scope("save"): time.sleep(0.5 * (number == 3))
    """
    programs.run(source, STEPSCOPE_RECORD=path, STEPSCOPE_SCOPES_EVERY=3)
    text = command("report", path).stdout
    assert "Thinned: one step in 3 has scopes." in text
    assert "Only 3 of these steps have scopes" in text
    found = report(path)
    (steps,) = found["steps"]
    kept = sum(rows(ss.open(path).steps(), "duration_ns")[::3])
    assert (steps["count"], steps["with_scopes"], steps["with_scopes_ns"]) == (9, 3, kept)
    assert (steps["slowest"][0]["step"], steps["slowest"][0]["path"]) == (3, "save")
    assert "thinned" in command("export", path, "-o", tmp_path / "trace.json").stderr

    programs.run(CAPPED)
    assert "were deleted for the size cap" in command("report", path).stdout


PAUSED = """
    ss.start("run", scopes_every=5)
    for number in ss.steps(range(100)):
        if number % {every} == 0:
            with ss.scope("pause", "{cat}"):
                time.sleep({once} if number == 50 else 0.02)
        with ss.scope("solve"):
            time.sleep(0.01)
"""


@pytest.mark.parametrize("once", [0.02, 1])
@pytest.mark.parametrize(("cat", "kind"), [("data", "input_wait"), ("checkpoint", "checkpoint")])
def test_a_cause_in_every_step_costs_the_thinned_steps_too(programs, path, cat, kind, once):
    programs.run(PAUSED.format(every=1, cat=cat, once=once))
    (found,) = [each for each in report(path)["findings"] if each["kind"] == kind]
    assert found["gain_ns"] > 0.6 * 100 * 0.02e9
    assert found["share"] < 1
    assert found["evidence"]["step_count"] > 90


def test_a_cause_in_just_the_steps_with_scopes_is_not_multiplied(programs, path):
    programs.run(PAUSED.format(every=5, cat="checkpoint", once=0.02))
    (found,) = [each for each in report(path)["findings"] if each["kind"] == "checkpoint"]
    assert found["evidence"]["step_count"] <= 20
    assert found["gain_ns"] <= sum(
        ns for name, ns in rows(ss.open(path).scopes(), "name", "duration_ns") if name == "pause"
    )
