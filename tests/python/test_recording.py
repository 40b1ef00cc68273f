import os
import threading

import pytest

import stepscope as ss
from support import command, endings, rows


def test_off_writes_nothing(programs, journals):
    source = """
        for _ in ss.steps(range(3)):
            with ss.scope("a"):
                ss.metric("m", 1)
        assert not ss.enabled() and ss.flush()
        assert len(os.listdir("/proc/self/task")) == 1
    """
    programs.run(source)
    assert [file.suffix for file in programs.folder.iterdir()] == [".py"]
    assert not list(journals.iterdir())


def test_a_second_start_elsewhere_ends_the_first(tmp_path):
    first = ss.start(tmp_path / "a")
    assert ss.start(tmp_path / "a" / ".." / "a") is first
    ss.mark_step()
    ss.mark_step()
    with ss.start(tmp_path / "b") as second:
        first.stop()
        ss.mark_step()
        assert ss.enabled()
    assert not ss.enabled()
    assert endings(first.path)[0]["state"] == "finished"
    assert rows(ss.open(first.path).steps(), "step") == [0, 1]
    assert rows(ss.open(second.path).steps(), "step") == [0]
    assert first.summary()["stepscope/step/count"] == 2


def test_a_reading_of_memory_after_the_last_mark_makes_no_step(programs, path):
    programs.run("""
        ss.start("run")
        kept = []
        for _ in range(3):
            kept.append(b"x" * 5_000_000)
            time.sleep(0.05)
            ss.mark_step()
    """)
    assert rows(ss.open(path).steps(), "step") == [0, 1, 2]


def test_recordings_of_one_process_are_one_attempt_and_leak_nothing(path):
    def record():
        with ss.start(path), ss.step():
            pass

    record()
    descriptors = len(os.listdir("/proc/self/fd"))
    for _ in range(49):
        record()
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert len(list(path.iterdir())) == 50
    assert rows(ss.open(path).steps(), "attempt", "step") == [(1, n) for n in range(50)]


def test_summary_is_flat_and_recent(path):
    with ss.start(path) as recording:
        for _ in ss.steps(range(250), name="train", start=1000):
            pass
        summary = recording.summary()
    assert (summary["stepscope/train/step"], summary["stepscope/train/count"]) == (1249, 250)
    assert 0 < summary["stepscope/train/p50_ms"] <= summary["stepscope/train/max_ms"]
    assert summary["stepscope/dropped"] == 0
    assert all(type(value) is float for value in summary.values())


def test_an_exception_that_leaves_the_with_block_is_the_ending(path):
    with pytest.raises(ZeroDivisionError), ss.start(path, tags={"lr": 0.1, "data": path}):
        _ = 1 / 0
    assert endings(path)[0]["message"] == "ZeroDivisionError: division by zero"
    assert ss.open(path).info()["tags"] == {"lr": 0.1, "data": str(path)}


def test_an_exit_inside_the_with_block_keeps_its_status(programs, path):
    programs.run("with ss.start('run'): sys.exit(3)", status=3)
    assert endings(path)[0]["exit_code"] == 3
    assert programs.run("table = ss.open('run').steps()").stderr == ""


def test_the_environments_path_wins_and_survives_chdir(programs):
    source = "os.chdir('/'); print(ss.start('/ignored').path); ss.mark_step()"
    result = programs.run(source, STEPSCOPE_RECORD="a dir/ünï")
    path = programs.folder / "a dir" / "ünï"
    assert result.stdout.strip() == str(path)
    assert len(list(path.iterdir())) == ss.open(path).steps().num_rows == 1


def test_the_default_path_is_named_after_the_script(programs):
    programs.run("ss.start(); ss.mark_step()")
    assert ss.open(programs.folder / "stepscope-runs" / "program1").steps().num_rows == 1


def test_reading_with_the_variable_still_set_shows_the_real_run(programs, path):
    programs.run("ss.mark_step()", STEPSCOPE_RECORD=path)
    assert "step: 1 step" in command("report", path, STEPSCOPE_RECORD=str(path)).stdout
    assert len(list(path.iterdir())) == 1
    assert (
        programs.run("print(ss.open('run').steps().num_rows)", STEPSCOPE_RECORD=path).stdout
        == "1\n"
    )


def test_many_short_threads(finish):
    def work():
        with ss.scope("short"):
            pass

    for _ in range(3000):
        thread = threading.Thread(target=work, name="short-lived")
        thread.start()
        thread.join()
    assert rows(finish().tree(), "thread", "calls") == [("short-lived", 3000)]


def test_exit_with_a_daemon_thread_inside_a_scope(programs, path):
    source = """
        import threading
        inside = threading.Event()
        def spin():
            with ss.scope("daemon"):
                inside.set()
                while True:
                    with ss.scope("turn"):
                        pass
        threading.Thread(target=spin, daemon=True).start()
        inside.wait()
    """
    assert programs.run(source, STEPSCOPE_RECORD=path).stderr == ""
    (ending,) = endings(path)
    assert (ending["state"], ending["open_scopes"][0]) == ("finished", "daemon")


@pytest.mark.parametrize(
    ("environment", "launcher", "rank"),
    [
        ({"RANK": 3, "WORLD_SIZE": 4, "SLURM_PROCID": 0}, "torchrun", 3),
        ({"SLURM_PROCID": 5, "SLURM_JOB_ID": 77}, "slurm", 5),
        ({"OMPI_COMM_WORLD_RANK": 2}, "openmpi", 2),
        ({"PMI_RANK": 1}, "mpich", 1),
        ({"RANK": "captain"}, None, 0),
    ],
)
def test_identity_is_stored_and_secrets_are_not(programs, path, environment, launcher, rank):
    result = programs.run("ss.start('run')", API_TOKEN="hunter2", **environment)
    (process,) = ss.open(path).info()["processes"]
    assert (process["launcher"].get("name"), process["rank"]) == (launcher, rank)
    assert process["host"] == os.uname().nodename
    assert process["command"] == list(map(str, result.args))
    assert set(process["versions"]) == {"python", "stepscope"}
    assert b"hunter2" not in next(path.iterdir()).read_bytes()


def attempts_of(path):
    return [(p["attempt"], p["rank"]) for p in ss.open(path, "all").info()["processes"]]


def test_ranks_that_live_together_are_one_attempt(programs, path):
    source = "ss.start('run'); ss.mark_step(); print(flush=True); input()"
    for ranks in ((0, 1), (2,), (0, 1)):
        processes = [programs.start(source, RANK=rank, WORLD_SIZE=3) for rank in ranks]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.communicate("\n")
    assert attempts_of(path) == [(1, 0), (1, 1), (2, 2), (3, 0), (3, 1)]
    assert rows(ss.open(path).steps(), "attempt", "rank") == [(3, 0), (3, 1)]
    assert rows(ss.open(path, 1).steps(ranks=1), "attempt", "rank") == [(1, 1)]
    assert "Attempt 3 of 3" in command("report", path).stdout


def test_launchers_and_ids_group_attempts(programs, path):
    for environment in (
        {"SLURM_JOB_ID": 1, "SLURM_PROCID": 0},
        {"SLURM_JOB_ID": 2, "SLURM_PROCID": 1},
        {"SLURM_JOB_ID": 1, "SLURM_PROCID": 1},
        {"SLURM_JOB_ID": 1, "SLURM_PROCID": 2, "SLURM_RESTART_COUNT": 1},
        {"STEPSCOPE_ATTEMPT": "sweep"},
        {},
        {"STEPSCOPE_ATTEMPT": "sweep"},
    ):
        programs.run("ss.start('run'); ss.mark_step()", **environment)
    assert attempts_of(path) == [(1, 0), (1, 1), (2, 1), (3, 2), (4, 0), (4, 0), (5, 0)]
    assert ss.open(path, "sweep").steps().num_rows == 2
    with pytest.raises(ss.CaptureError, match="no attempt '9'; give 1 to 5"):
        ss.open(path, 9)
