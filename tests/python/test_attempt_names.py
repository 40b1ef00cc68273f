"""Each command reads the run and the attempt that its user means."""

import os
import shutil
import subprocess
import sys

import pytest

import stepscope as ss
from support import PATIENCE, Programs, command, report, rows, strict_json

TIMED = """
ss.start(os.environ.get("TO"))
for _ in ss.steps(range(int(os.environ["STEPS"]))):
    time.sleep(float(os.environ.get("SECONDS", 0)))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    programs = Programs(tmp_path_factory.mktemp("attempts"))
    programs.run(TIMED, TO="stepscope-runs/older", STEPS=5)
    for steps, seconds in ((11, 0), (40, 0.002), (41, 0.05)):
        programs.run(TIMED, TO="stepscope-runs/a@b", STEPS=steps, SECONDS=seconds)
    programs.run("ss.start('stepscope-runs/a@b')")  # it recorded nothing
    return programs.folder


@pytest.fixture
def run(folder, monkeypatch):
    monkeypatch.chdir(folder)
    return "stepscope-runs/a@b"


def test_an_attempt_is_named_after_an_at_sign(run):
    counts = {"": 41, "@1": 11, "@2": 40, "@-1": 41, "@-2": 40, "@-3": 11, "@all": 92}
    assert {name: ss.open(run + name).steps().num_rows for name in counts} == counts
    assert ss.open(run, -2).steps().num_rows == ss.open("@-2").steps().num_rows == 40
    assert report(run + "@2")["attempt"] == report(run, "--attempt", "-2")["attempt"] == 2
    assert strict_json(command("why", run + "@1", "--json", "3").stdout)["attempt"] == 1


def test_with_no_run_commands_take_the_newest(run):
    assert ss.open().info()["path"] == os.path.abspath(run)
    result = command("query", "select count(*) as n from steps", "--csv")
    assert (result.stdout.split()[-1], run in result.stderr) == ("41", True)
    assert strict_json(command("why", "7", "--json").stdout)["attempt"] == 3
    assert "41 steps" in command("report").stdout
    assert "step 40" in command("top").stdout
    assert command("export", "-o", "-", "--format=csv").stdout.count("\n") == 42
    assert f"{run} is not running" in command("trace").stderr


@pytest.mark.parametrize("words", [[], ["RUN"], ["RUN@3"], ["RUN@2", "RUN@3"], ["RUN@-2", "RUN"]])
def test_diff_compares_an_attempt_with_the_one_before(run, words):
    result = command(
        "diff", *(word.replace("RUN", run) for word in words), "--fail-above=5%", "--json"
    )
    found = strict_json(result.stdout)
    assert (found["attempts_a"], found["attempts_b"], result.returncode) == ([2], [3], 1)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["diff", "RUN", "RUN", "--fail-above=5%"], "compared with itself"),
        (["diff", "RUN@3", "./RUN/"], "compared with itself"),
        (["diff", "RUN@all", "RUN@2"], "compared with itself"),
        (["diff", "RUN@2,RUN@2", "RUN@3"], "compared with itself"),
        (["diff", "RUN@1"], "no attempt before attempt 1"),
        (["report", "RUN@9"], "no attempt '9'"),
        (["report", "RUN@-4"], "no attempt '-4'"),
        (["report", "RUN@1", "--attempt=2"], "names an attempt already"),
        (["report", "absent@1"], "absent@1"),
    ],
)
def test_what_names_no_attempt_or_one_twice_is_refused(run, words, said):
    result = command(*(word.replace("RUN", run) for word in words))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr


def test_a_copy_is_the_same_attempt_and_an_empty_folder_has_no_newest(run, tmp_path, monkeypatch):
    assert "has it too" in command("diff", run, shutil.copytree(run, tmp_path / "copy")).stderr
    monkeypatch.chdir(tmp_path)
    assert "no run under stepscope-runs/" in command("report").stderr


def test_launches_that_overlap_each_print_their_own_report(tmp_path, path):
    (tmp_path / "waits.py").write_text(
        "import stepscope as ss, sys\n"
        "for _ in ss.steps(range(int(sys.argv[1]))): pass\n"
        "print(flush=True); input()\n"
    )
    launches = []
    for steps in ("17", "23"):
        words = [sys.executable, "-m", "stepscope", "run", "-o", path, tmp_path / "waits.py", steps]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        launches.append(subprocess.Popen(words, text=True, **pipes))
        launches[-1].stdout.readline()
    first, second = (launch.communicate("\n", timeout=PATIENCE)[1] for launch in launches)
    assert ("17 steps" in first, "23 steps" in second) == (True, True)


TWO_PATHS = """
import os, time, stepscope as ss
rank = os.environ.get("RANK", "")
for name, steps, seconds in (("fast", 40, 0.002), ("slow", 30, 0.05)):
    recording = ss.start(f"runs/{name}{rank}")
    for _ in ss.steps(range(steps)):
        time.sleep(seconds)
    if os.fork() == 0:
        ss.event(name)
        os._exit(0)
    os.wait()
    if os.environ.get("STOP"):
        recording.stop()
"""


@pytest.mark.parametrize("stop", ["", "1"])
def test_two_paths_under_the_run_command_are_two_attempts(tmp_path, path, monkeypatch, stop):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "two.py").write_text(TWO_PATHS)
    said = " ".join(command("run", "-o", path, "two.py", STOP=stop).stderr.split())
    assert "this one is runs/slow" in said
    for attempt, name, steps in ((1, "fast", 40), (2, "slow", 30)):
        run = ss.open(path, attempt)
        assert rows(run.steps(), "step") == list(range(steps))
        assert rows(run.events(), "name") == [name]
        assert run.info()["processes"][0]["auto"]
    assert report(path)["restarts"] == []
    assert command("diff", path, "--fail-above=5%").returncode == 1


def test_ranks_with_paths_of_their_own_stay_one_attempt(programs, path):
    for rank in (0, 1):
        settings = {"RANK": rank, "WORLD_SIZE": 2, "STEPSCOPE_ATTEMPT": "one"}
        programs.run(TWO_PATHS, STEPSCOPE_RECORD=path, **settings)
    assert [len(set(rows(ss.open(path, n).steps(), "rank"))) for n in (1, 2)] == [2, 2]
    assert len(ss.open(path).info()["attempts"]) == 2


def test_a_sweep_of_child_processes_gets_an_attempt_for_each_path(programs, path):
    source = """
import subprocess
for steps in (3, 4):
    child = f"import stepscope as ss; ss.start('runs/{steps}'); list(ss.steps(range({steps})))"
    subprocess.run([sys.executable, "-c", child], check=True)
"""
    programs.run(source, STEPSCOPE_RECORD=path)
    assert [report(f"{path}@{n}")["steps"][0]["count"] for n in (1, 2)] == [3, 4]
