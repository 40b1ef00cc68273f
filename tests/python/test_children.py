import pytest

import stepscope as ss
from support import rows

METHODS = ["fork", "spawn", "forkserver"]

CHILDREN = """
import multiprocessing

@ss.profile
def load():
    pass

def idle():
    assert len(os.listdir("/proc/self/task")) == 1

def as_rank(rank):
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")
    ss.mark_step()

def child(target, *args):
    process = multiprocessing.get_context(os.environ["METHOD"]).Process(target=target, args=args)
    process.start()
    process.join()
    assert process.exitcode == 0
"""


def processes(path):
    return [(p["role"], p["ending"]["state"]) for p in ss.open(path).info()["processes"]]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("start_at_import", [False, True])
def test_workers_write_their_own_captures(programs, path, journals, method, start_at_import):
    source = f"""
if {start_at_import} or __name__ == "__main__":
    ss.start("run")
if __name__ == "__main__":
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    for _ in range(2):
        with ss.step(), ss.scope("parent"):
            child(load)
            child(idle)
"""
    assert programs.run(CHILDREN + source, METHOD=method).stderr == ""
    assert not list(journals.iterdir())
    assert processes(path) == [("main", "finished")] + [("worker", "finished")] * 2
    scopes = ss.open(path).scopes()
    assert rows(scopes, "name", "step", "depth") == [
        (name, step, 0) for step in (0, 1) for name in ("parent", "__main__.load")
    ]
    assert len(set(rows(scopes, "pid"))) == 3


@pytest.mark.parametrize("method", METHODS)
def test_children_follow_the_parent_from_run_to_run(programs, tmp_path, method):
    source = """
if __name__ == "__main__":
    child(load)
    for name in ("a", "b"):
        with ss.start(name):
            child(load)
    child(load)
"""
    programs.run(CHILDREN + source, METHOD=method)
    for name in ("a", "b"):
        assert processes(tmp_path / name) == [("main", "finished"), ("worker", "finished")]


@pytest.mark.parametrize("method", METHODS)
def test_spawned_ranks_are_main_processes_of_the_same_attempt(programs, path, method):
    source = "if __name__ == '__main__': ss.start('run'); child(as_rank, 0); child(as_rank, 1)"
    programs.run(CHILDREN + source, METHOD=method)
    assert processes(path) == [("main", "finished")] * 3
    assert rows(ss.open(path).steps(), "attempt", "rank") == [(1, 0), (1, 1)]


def test_a_subprocess_records_into_the_run_unless_told_otherwise(programs, path, tmp_path):
    source = """
        import subprocess
        ss.start("run")
        def child(code, **more):
            code = "import stepscope as ss;" + code + ";ss.event('e')"
            subprocess.run([sys.executable, "-c", code], env=os.environ | more, cwd="/", check=True)
        child("pass")
        child("pass", STEPSCOPE_RECORD="")
        child(f"ss.start({os.path.abspath('own')!r})")
    """
    programs.run(source)
    assert processes(path) == [("main", "finished"), ("worker", "finished")]
    assert processes(tmp_path / "own") == [("main", "finished")]


def test_fork_while_other_threads_record(programs, path):
    source = """
        import threading
        ss.start("run")
        def busy():
            while True:
                with ss.step(name="busy"), ss.scope("busy"):
                    time.sleep(0)
        for _ in range(2):
            threading.Thread(target=busy, daemon=True).start()
        for _ in range(30):
            with ss.scope("forking"):
                pid = os.fork()
            if pid == 0:
                with ss.scope("child"):
                    pass
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
    """
    programs.run(source)
    names = rows(ss.open(path).scopes(), "name")
    assert (names.count("forking"), names.count("child")) == (30, 30)
    assert processes(path) == [("main", "finished")] + [("worker", "finished")] * 30


def test_a_child_exits_even_if_ending_its_recording_is_interrupted(programs):
    source = """
        ss.start("run")
        def interrupt(frame, event, argument):
            if frame.f_code.co_name == "before_stop":
                raise KeyboardInterrupt
        try:
            if os.fork() == 0:
                sys.setprofile(interrupt)
                os._exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        finally:
            print("only the parent")
    """
    assert programs.run(source).stdout == "7\nonly the parent\n"


def test_a_child_does_not_keep_a_dead_parent_looking_alive(programs, path):
    source = """
        ss.start("run")
        if os.fork() == 0:
            with ss.scope("orphan"):
                print(flush=True)
                input()
            os._exit(0)
        ss.mark_step()
        os.kill(os.getpid(), 9)
    """
    process = programs.start(source)
    process.stdout.readline()
    process.wait()
    assert processes(path)[0] == ("main", "killed")
    process.communicate("\n")
    assert processes(path) == [("main", "killed"), ("worker", "finished")]


def test_our_threads_step_aside_for_a_fork(programs, path):
    source = """
        import warnings
        from stepscope import _record
        ss.start("run")
        _record.pause_threads()  # what Python 3.12 and later do before each fork
        assert len(os.listdir("/proc/self/task")) == 1
        _record.resume_threads()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(20):
                if os.fork() == 0:
                    os._exit(0)
                os.wait()
                ss.mark_step()
        version = sys.version_info[:3]
        counts_too_late = (3, 13) <= version < (3, 13, 10) or version == (3, 14, 0)
        assert counts_too_late or not caught, caught[0]
        assert len(os.listdir("/proc/self/task")) == 3
    """
    programs.run(source)
    assert ss.open(path).steps().num_rows == 20


@pytest.mark.parametrize("method", METHODS)
def test_a_daemon_worker_stopped_at_exit_has_finished_but_a_killed_one_has_not(
    programs, path, method
):
    source = """
def serve(ready):
    load()
    ready.set()
    time.sleep(100)

if __name__ == "__main__":
    ss.start("run")
    context = multiprocessing.get_context(os.environ["METHOD"])
    for kill in (True, False):
        ready = context.Event()
        worker = context.Process(target=serve, args=(ready,), daemon=True)
        worker.start()
        ready.wait()
        if kill:
            worker.kill()
            worker.join()
"""
    programs.run(CHILDREN + source, METHOD=method)
    assert [state for _, state in processes(path)] == ["finished", "killed", "finished"]
