"""Chunks that go on in sequels, as those of any recording with little to say each second do."""

import json
import shutil
import signal
import subprocess
import time

import pytest

import stepscope as ss
from stepscope._reading._follow import Follower
from stepscope._reading._run_reader import RunReader
from support import PRELUDE, ROOT, Programs, command, report

SEQUELS_BEGIN = (
    PRELUDE
    + """
ss.start("run")
time.sleep(2.05)
ss.event("old enough")
ss.flush()

def step(number):
    with ss.step(number):
        span = ss.begin("upload")
        with ss.scope("outer"):
            ss.flush()
            with ss.scope(f"inner {number % 7}", memory=number % 5 == 0):
                ss.metric("loss", 1 / (number + 1))
                ss.metric("seen", 4096 * number - 9000)
        ss.event("made", number=number)
        ss.flush()
        span.end()
    ss.flush()
"""
)
ONLY_FLUSHES = {"STEPSCOPE_INTERVAL_MS": 10**6, "STEPSCOPE_SAMPLE_MS": 0}


def check(run, numbers):
    assert run.steps()["step"].to_pylist() == list(numbers)
    values = [(row["step"], row["name"], row["value"]) for row in run.metrics().to_pylist()]
    assert values == [
        (n, *each) for n in numbers for each in (("loss", 1 / (n + 1)), ("seen", 4096 * n - 9000))
    ]
    scopes = run.scopes().to_pylist()
    assert sorted(
        (row["step"], row["name"], row["memory_delta"] is not None) for row in scopes
    ) == [
        (n, name, name[0] == "i" and n % 5 == 0)
        for n in numbers
        for name in (f"inner {n % 7}", "outer", "upload")
    ]


def capture(path):
    (file,) = path.glob("*.steps")
    return file


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequels")
    source = "for number in range(1500): step(number)"
    Programs(folder).run(source, prelude=SEQUELS_BEGIN, **ONLY_FLUSHES)
    return folder / "run"


def test_sequels_read_whole_and_repeat_no_names(recorded):
    check(ss.open(recorded), range(1500))
    assert 3 < capture(recorded).read_bytes().count(b"outer") < 20
    assert report(recorded)["complete"]
    assert ss.open(recorded).steps(steps=range(700, 703))["step"].to_pylist() == [700, 701, 702]


@pytest.mark.parametrize("harm", ["flip", "lose", "cut"])
@pytest.mark.parametrize("place", [0.3, 0.55, 0.8])
@pytest.mark.filterwarnings("ignore::stepscope.CaptureWarning")
def test_damage_costs_at_most_one_chunk(recorded, tmp_path, harm, place):
    path = shutil.copytree(recorded, tmp_path / "run")
    whole = capture(path).read_bytes()
    at = int(len(whole) * place)
    middle = {
        "flip": bytes([whole[at] ^ 4]) + whole[at + 1 :],
        "lose": whole[at + 999 :],
        "cut": b"",
    }
    capture(path).write_bytes(whole[:at] + middle[harm])
    steps = [row for row in ss.open(path).steps().to_pylist() if row["duration_ns"]]
    assert all(row["loss"] in (None, 1 / (row["step"] + 1)) for row in steps)
    assert len(steps) > (1500 * place - 100 if harm == "cut" else 1500 - 400)
    assert len(steps) == 1500 or not report(path)["complete"]


def test_a_live_run_is_followed_and_a_kill_loses_nothing(programs, path):
    source = """
        for first in range(0, 10**6, 90):
            for number in range(first, first + 90):
                step(number)
            with ss.scope("waiting"):
                ss.flush()
                print(flush=True)
                input()
    """
    process = programs.start(source, prelude=SEQUELS_BEGIN, **ONLY_FLUSHES)
    try:
        process.stdout.readline()
        follower = Follower(RunReader(str(path)), None)
        for count in range(90, 700, 90):
            found = follower.recent(10**12, exactly=True)
            assert (found["steps"][0]["count"], found["warnings"]) == (count, [])
            print(file=process.stdin, flush=True)
            process.stdout.readline()
            follower.refresh()
    finally:
        process.kill()
        process.communicate()
    found = report(path)
    assert found["complete"]
    assert found["steps"][0]["count"] == 720
    assert found["processes"][0]["ending"]["open_scopes"] == ["waiting"]


def test_a_sequel_that_the_journal_does_not_know_of_counts_once(programs, path, tmp_path):
    source = """
        for number in range(3):
            step(number)
        with ss.step(3):
            ss.metric("loss", 1)
        print(flush=True)
        input()
        ss.flush()
        os.kill(os.getpid(), 9)
    """
    process = programs.start(
        source, prelude=SEQUELS_BEGIN, STEPSCOPE_JOURNAL=tmp_path, **ONLY_FLUSHES
    )
    process.stdout.readline()
    (journal,) = tmp_path.glob("*.journal")
    before = journal.read_bytes()
    process.communicate("\n")
    assert process.returncode == -signal.SIGKILL
    journal.write_bytes(before)
    for _ in ("from the journal", "from the tail"):
        assert ss.open(path).steps()["step"].to_pylist() == [0, 1, 2, 3]
        assert report(path)["complete"]


def test_short_tasks_cost_no_gap_and_no_more_disk_than_without_sequels(programs, path):
    source = """
        import asyncio
        async def child():
            with ss.scope("child"):
                await asyncio.sleep(0)
        async def main():
            for number in range(60):
                with ss.step(number):
                    await asyncio.gather(*(child() for _ in range(30)))
                ss.flush()
        asyncio.run(main())
    """
    sizes = []
    for cap in ({"STEPSCOPE_SCOPES_MB": 1000}, {}):
        shutil.rmtree(path, ignore_errors=True)
        programs.run(source, prelude=SEQUELS_BEGIN, **ONLY_FLUSHES, **cap)
        sizes.append(sum(file.stat().st_size for file in path.rglob("*") if file.is_file()))
        assert ss.open(path).steps()["gap_ns"].null_count == 1
        assert ss.open(path).scopes().num_rows == 1800
    assert sizes[1] < sizes[0]


def test_a_few_steps_are_not_charged_for_the_rest_of_their_chunk(tmp_path):
    subprocess.run([ROOT / "build/dev/bench/long_run", "120", str(10**9), tmp_path], check=True)
    whole, last = (report(tmp_path, *options)["overhead"] for options in ([], ["--last", "10s"]))
    assert last["share"] == pytest.approx(whole["share"], rel=0.2)


def test_a_run_of_days_is_read_where_it_is_asked_for(tmp_path):
    subprocess.run([ROOT / "build/dev/bench/long_run", "60000", str(10**9), tmp_path], check=True)
    assert capture(tmp_path).stat().st_size < 60_000 * 300
    found = report(tmp_path)
    assert (found["steps"][0]["count"], found["findings"]) == (60_000, [])
    why = json.loads(command("why", tmp_path, 41_000, "--json").stdout)
    (duration,) = ss.open(tmp_path).steps(steps=[41_000])["duration_ns"].to_pylist()
    assert why["wall_ns"] == pytest.approx(duration, rel=1e-6)
    assert "the run has train:0-59999" in command("why", tmp_path, 70_000).stderr


def test_thousands_of_long_names_are_not_repeated_in_each_append(path):
    names = [f"{number:0>300}" for number in range(3000)]
    with ss.start(path):
        time.sleep(2.1)  # from then on, chunks have sequels
        for _ in ss.steps(range(40)):
            for name in names:
                with ss.scope(name):
                    pass
            ss.flush()
    assert ss.open(path).scopes().num_rows >= 40 * len(names)
    (capture,) = path.iterdir()
    assert capture.stat().st_size < 4 * 300 * len(names)
