import stepscope as ss
from sizes import size
from support import DOUBLES, command, endings, report, rows, strict_json

DOUBLE = DOUBLES / "libfile_system.so"


def poor(folder):
    return {
        "LD_PRELOAD": str(DOUBLE),
        "DOUBLE_FOLDER": str(folder),
        "DOUBLE_OUTAGE": str(folder.parent / "outage"),
    }


STEPS = """
import ctypes
made = 0
def steps(count):
    global made
    for _ in range(count):
        with ss.step():
            for _ in range(50):
                with ss.scope("outer"), ss.scope("inner"):
                    pass
            ss.metric("loss", 1)
        made += 1
def begin_outage():
    open("outage", "w").close()
    while ctypes.CDLL(None).double_hanging_calls() == 0:
        steps(1)
        time.sleep(0.01)
"""


def test_the_loop_goes_on_while_writes_hang_and_losses_are_counted(programs, path):
    # Only the loop ends the outage, so a loop that waited for the writer would never end.
    source = f"""
recording = ss.start("run", auto=True)
begin_outage()
until = time.monotonic() + {size(1, 60)}
while made < 10_000 or time.monotonic() < until:
    steps(100)
    assert recording.summary()["stepscope/step/count"] == made
    if os.fork() == 0:
        os._exit(0)
    os.wait()
os.remove("outage")
assert ss.flush()
steps(10)
print(made)
"""
    result = programs.run(STEPS + source, **poor(path))
    made = int(result.stdout)
    summary = report(path)
    scopes = sum(row["calls"] for row in summary["tree"] if row["name"] in ("outer", "inner"))
    (values,) = (metric["count"] for metric in summary["metrics"])
    lost = 102 * made - summary["steps"][0]["count"] - scopes - values
    print(f"{made} steps, {lost} lost, {summary['dropped']} counted")
    assert 0 < lost <= summary["dropped"] < 1.01 * lost  # it counts the counters' readings too
    assert rows(ss.open(path).steps(), "step")[-10:] == list(range(made - 10, made))


def test_an_exit_while_writes_hang_leaves_the_rest_in_the_journal(programs, path, journals):
    source = "ss.start('run'); begin_outage(); steps(100); print(made)"
    result = programs.run(STEPS + source, **poor(path))
    assert "Run `stepscope report` on this host" in result.stderr
    assert rows(ss.open(path).steps(), "step") == list(range(int(result.stdout)))
    assert endings(path)[0]["state"] == "finished"
    assert not list(journals.iterdir())


def test_a_dead_run_on_a_hanging_file_system_does_not_hold_up_another(programs, path, tmp_path):
    dead = tmp_path / "dead"
    programs.run("ss.start('dead'); ss.mark_step(); os.kill(os.getpid(), 9)", status=-9)
    source = "ss.start('run'); begin_outage(); steps(10); assert ss.flush(); print(made)"
    (tmp_path / "outage").touch()
    result = programs.run(STEPS + source, **poor(dead))
    assert result.stderr == ""
    assert rows(ss.open(path).steps(), "step") == list(range(int(result.stdout)))
    assert rows(ss.open(dead).steps(), "step")[0] == 0


def test_a_file_system_that_refuses_mmap(programs, path):
    path.mkdir()
    result = programs.run(
        STEPS + "ss.start('run'); steps(1000)", STEPSCOPE_JOURNAL=path, **poor(path)
    )
    assert "cannot keep a journal" in result.stderr
    (capture,) = path.iterdir()
    assert capture.stat().st_size > 100_000  # which a reader would map
    summary = strict_json(command("report", path, "--json", **poor(path)).stdout)
    assert (summary["steps"][0]["count"], summary["dropped"], summary["warnings"]) == (1000, 0, [])
