import mmap
import random
import shutil
import signal
import struct
import time

import pytest

import stepscope as ss
from support import assert_tree_adds_up, command, endings, report, rows

# Says how many steps it has finished through a file that survives it.
LOOP = """
import mmap
file = open("progress", "r+b")
progress = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
ss.start("run")
print(flush=True)
with ss.scope("main"):
    for number in range(10**9):
        with ss.step():
            with ss.scope("forward"), ss.scope(f"layer {number % 3}"):
                ss.metric("number", number)
        progress[0] = number + 1  # one store; struct.pack_into would first write zeros
        if number % 2000 == 1999:
            ss.flush()
"""


@pytest.mark.parametrize("seed", range(18))
def test_every_finished_step_survives_a_kill_at_any_moment(programs, path, journals, seed):
    chance = random.Random(seed)
    how = (signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)[seed % 3]
    progress = programs.folder / "progress"
    progress.write_bytes(bytes(8))
    process = programs.start(LOOP, STEPSCOPE_INTERVAL_MS=chance.choice([1, 250]))
    process.stdout.readline()
    time.sleep(chance.uniform(0, 0.01 if seed % 2 else 0.3))
    process.send_signal(how)
    assert process.wait() == -how
    (finished,) = struct.unpack("q", progress.read_bytes())

    run = ss.open(path)
    steps = run.steps().to_pandas()
    done = steps.dropna(subset="duration_ns")
    assert len(done) in (finished, finished + 1)
    assert list(steps.step) == list(range(len(steps)))
    assert (done.step == done.get("number", [])).all()
    (ending,) = endings(path)
    assert (ending["state"], ending["tail_may_be_missing"]) == ("killed", False)
    assert ending["step"] == (len(done) if len(steps) > len(done) else None)
    stack = ["main", "forward", f"layer {len(done) % 3}"]
    assert ending["open_scopes"] == stack[: len(ending["open_scopes"])]
    assert ending["open_scopes"] or not finished
    assert run.info()["dropped"] == 0
    assert_tree_adds_up(run)
    assert not list(journals.iterdir())


DIES_IN_BACKWARD = """
ss.start("run")
upload = ss.begin("upload")
for number in ss.steps(range(10), name="train"):
    with ss.scope("update"), ss.scope("backward"):
        if number == 7:
            for count in range(int(os.environ.get("INNER", 0))):
                with ss.scope("inner"):
                    if count % 10_000 == 0:
                        ss.flush()
            exec(os.environ["DEATH"])
"""
KILL = "os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("death", "status", "options"),
    [
        (KILL, -9, {}),
        (KILL, -9, {"STEPSCOPE_CLOCK": "monotonic"}),
        (KILL, -9, {"INNER": 1_200_000}),  # twice what the rings can ever hold
        ("os._exit(3)", 3, {}),
        ("import ctypes; ctypes.string_at(0)", -11, {}),
        ("os.kill(os.getpid(), 15)", -15, {}),
    ],
)
def test_the_report_names_the_step_and_the_open_scopes(programs, path, death, status, options):
    programs.run(DIES_IN_BACKWARD, status=status, DEATH=death, **options)
    for _ in ("from the journal", "from the saved tail"):
        summary = report(path)
        ending = summary["processes"][0]["ending"]
        assert (ending["state"], ending["step_name"], ending["step"]) == ("killed", "train", 7)
        assert (ending["open_scopes"], ending["open_spans"]) == (["update", "backward"], ["upload"])
        assert (summary["steps"][0]["count"], summary["dropped"]) == (7, 0)
        inner = sum(row["calls"] for row in summary["tree"] if row["name"] == "inner")
        assert inner == options.get("INNER", 0)
    words = " ".join(command("report", path).stdout.split())
    assert "in step train:7, inside update > backward" in words


@pytest.mark.parametrize("journal", ["lost with its host", "off"])
def test_without_the_journal_the_capture_has_all_up_to_the_last_write(
    programs, path, journals, journal
):
    options = {"STEPSCOPE_JOURNAL": "off"} if journal == "off" else {}
    programs.run(DIES_IN_BACKWARD, status=-9, DEATH=f"time.sleep(1.5); {KILL}", **options)
    for file in journals.iterdir():
        file.unlink()
    (ending,) = endings(path)
    assert (ending["state"], ending["tail_may_be_missing"]) == ("killed", True)
    assert (ending["step"], ending["open_scopes"]) == (7, ["update", "backward"])


def test_the_next_process_on_the_host_saves_a_dead_journal(programs, path, journals):
    programs.run(DIES_IN_BACKWARD, status=-9, DEATH=KILL)
    (journal,) = journals.iterdir()
    assert journal.stat().st_mode & 0o777 == 0o600
    assert journal.stat().st_blocks * 512 < 1e6
    programs.run("ss.start('unrelated')")
    assert not list(journals.iterdir())
    assert endings(path)[0]["step"] == 7


def test_a_copy_and_its_original_both_get_the_tail(programs, path, tmp_path):
    programs.run(DIES_IN_BACKWARD, status=-9, DEATH=KILL)
    shutil.copytree(path, tmp_path / "copy")
    assert endings(tmp_path / "copy") == endings(path)
    assert endings(path)[0]["step"] == 7


def test_a_moved_run_still_gets_its_tail(programs, path, tmp_path):
    programs.run(DIES_IN_BACKWARD, status=-9, DEATH=KILL)
    moved = path.rename(tmp_path / "moved")
    programs.run("ss.start('unrelated')")
    assert endings(moved)[0]["step"] == 7


def test_children_that_die_before_they_have_a_capture(programs, path):
    source = f"""
        ss.start("run")
        for number in range(20):
            if os.fork() == 0:
                ss.event("last words", number=number)
                {KILL}
            os.wait()
    """
    programs.run(source)
    assert ss.open(path).events().num_rows == 20


def test_a_damaged_journal_costs_only_the_tail(programs, path, journals):
    programs.run(DIES_IN_BACKWARD, status=-9, DEATH=f"ss.flush(); {KILL}")
    (journal,) = journals.iterdir()
    with journal.open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[8192:] = random.Random(0).randbytes(len(memory) - 8192)
    (ending,) = endings(path)
    assert (ending["step"], ending["tail_may_be_missing"]) == (7, True)


def test_a_running_process_is_read_up_to_this_moment(programs, path, journals):
    process = programs.start(
        DIES_IN_BACKWARD, DEATH="print(flush=True); input()", STEPSCOPE_INTERVAL_MS=3_600_000
    )
    process.stdout.readline()
    (ending,) = endings(path)
    assert (ending["state"], ending["step"]) == ("running", 7)
    assert ending["open_scopes"] == ["update", "backward"]
    assert len(list(journals.iterdir())) == 1
    process.communicate("\n")
    assert rows(ss.open(path).steps(), "step") == list(range(10))
    assert endings(path)[0]["state"] == "finished"


def test_reading_a_busy_process_never_invents_or_repeats(programs, path):
    (programs.folder / "progress").write_bytes(bytes(8))
    process = programs.start(LOOP, STEPSCOPE_INTERVAL_MS=1)
    process.stdout.readline()
    try:
        for _ in range(4):
            numbers = ss.open(path).steps()["step"].to_numpy()
            assert (numbers == range(len(numbers))).all()
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("death", "status", "state", "exit_code", "message"),
    [
        ("pass", 0, "finished", 0, None),
        ("sys.exit(4)", 4, "finished", 4, None),
        ("raise KeyError('boom')", 1, "exception", 1, "KeyError: 'boom'"),
        ("raise KeyboardInterrupt", -2, "exception", None, "KeyboardInterrupt"),
    ],
)
def test_other_endings(programs, path, journals, death, status, state, exit_code, message):
    result = programs.run(DIES_IN_BACKWARD, status=status, DEATH=death)
    assert not list(journals.iterdir())
    (ending,) = endings(path)
    assert (ending["state"], ending["exit_code"], ending["message"]) == (state, exit_code, message)
    assert "stepscope" not in result.stderr
