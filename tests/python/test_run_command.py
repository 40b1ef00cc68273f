"""`stepscope run`: the program behaves as if it had been started directly."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import stepscope as ss
from stepscope._util import _oom_kills
from stepscope.cli import _ending
from support import PATIENCE, endings, report, rows, unavailable

STEPSCOPE = Path(sys.executable).with_name("stepscope")

DESCRIBE = """
import json, os, signal, sys
main = sys.modules["__main__"]
print(json.dumps({
    "argv": sys.argv, "path": sys.path, "name": __name__, "same": vars(main) is globals(),
    "file": __file__, "spec": __spec__ and __spec__.name, "stdin": sys.stdin.read(),
    "handlers": [str(signal.getsignal(n)) for n in signal.valid_signals()],
    "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
    "trace": [sys.gettrace(), sys.getprofile()], "hook": sys.excepthook is sys.__excepthook__,
}))
"""
WAIT = """
import stepscope as ss, time
for number in ss.steps(range(9)):
    if number == 5:
        print("ready", flush=True)
        time.sleep(600)
"""


def heed_signals():
    """Under nohup or in the background, the tests inherit them ignored."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Shell:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, source):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(source))

    def start(self, *words, env=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = os.environ | dict(env)
        options.setdefault("preexec_fn", heed_signals)
        return subprocess.Popen(
            words, cwd=self.folder, env=environment, text=True, **pipes | options
        )

    def call(self, *words, stdin="", status=0, **options):
        process = self.start(*words, **options)
        try:
            out, err = process.communicate(stdin, timeout=PATIENCE)
        finally:
            process.kill()
        assert process.returncode == status, err
        return subprocess.CompletedProcess(words, status, out, err)

    def run(self, *words, **options):
        return self.call(STEPSCOPE, "run", "-o", "run", *words, **options)

    def start_until_ready(self, source):
        self.write("job.py", source)
        process = self.start(STEPSCOPE, "run", "-o", "run", "job.py", start_new_session=True)
        assert process.stdout.readline() == "ready\n"
        return process


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


def step_keys(path):
    return rows(ss.open(path).steps(), "step_name", "step")


@pytest.mark.parametrize("program", [["app/job.py"], ["-m", "app.job"], ["-mapp.job"], ["app"]])
def test_the_program_sees_what_it_would_have(shell, path, program):
    shell.write("app/job.py", DESCRIBE)
    shell.write("app/__main__.py", DESCRIBE)
    words = [*program, "-o", "x", "--", "--help", "", "-q", "a b"]
    direct = shell.call(sys.executable, *words, stdin="typed\n")
    recorded = shell.run(*words, stdin="typed\n")
    assert json.loads(recorded.stdout) == json.loads(direct.stdout)
    assert [ending["state"] for ending in endings(path)] == ["finished"]


def test_the_report_goes_to_stderr_and_the_run_is_named_after_the_script(shell, tmp_path):
    shell.write("job.py", "import stepscope as ss\nfor _ in ss.steps(range(7), name='mine'): pass")
    result = shell.call(STEPSCOPE, "run", "job.py")
    assert result.stdout == ""
    assert "mine" in result.stderr
    assert len(step_keys(tmp_path / "stepscope-runs" / "job")) == 7
    assert shell.run("-q", "job.py").stderr == ""


def test_its_path_wins_over_one_in_the_code(shell, path, tmp_path):
    shell.write("job.py", "import stepscope as ss\nwith ss.start('other'): ss.mark_step()")
    shell.run("job.py")
    assert ("step", 0) in step_keys(path)
    assert not (tmp_path / "other").exists()


def test_a_second_launch_is_a_new_attempt_and_is_the_one_reported(shell, path):
    shell.write("job.py", "import stepscope as ss, sys\nss.mark_step(name=sys.argv[1])")
    shell.run("job.py", "former")
    assert "latter" in shell.run("job.py", "latter").stderr
    assert {name for name, _ in step_keys(path)} == {"latter"}


@pytest.mark.parametrize("body", ["import os; os.environ['MINE'] = 'yes'", "import not_there"])
def test_the_users_sitecustomize_runs(shell, path, body):
    shell.write("site/sitecustomize.py", f"print('customized')\n{body}")
    shell.write(
        "job.py",
        """
        import os, sys
        print(os.environ.get("MINE"), getattr(sys.modules.get("sitecustomize"), "__file__", None))
        """,
    )
    environment = {"PYTHONPATH": str(shell.folder / "site"), "PYTHONUNBUFFERED": "1"}
    direct = shell.call(sys.executable, "job.py", env=environment)
    recorded = shell.run("-q", "job.py", env=environment)
    assert recorded.stdout.endswith(direct.stdout)  # stepscope itself is a Python program too
    assert recorded.stderr.endswith(direct.stderr)
    assert len(endings(path)) == 1


@pytest.mark.parametrize(
    ("source", "status", "expected"),
    [
        ("sys.exit(7)", 7, {"state": "finished", "exit_code": 7}),
        ("os._exit(3)", 3, {"signal": None, "exit_code": 3}),
        ("os.kill(os.getpid(), 9)", -9, {"state": "killed", "signal": 9}),
        ("import ctypes; ctypes.string_at(0)", -11, {"state": "killed", "signal": 11}),
        ("raise KeyboardInterrupt", -2, {"state": "exception"}),
        ("def (", 1, {"exit_code": 1}),
    ],
)
def test_the_status_is_passed_on_and_recorded(shell, path, source, status, expected):
    shell.write("job.py", f"import os, sys\n{source}")
    shell.run("job.py", status=status)
    (process,) = report(path)["processes"]
    assert {key: process["ending"][key] for key in expected} == expected
    assert not process["ending"].get("out_of_memory")


def test_an_uncaught_exception_is_printed_as_ever_and_kept(shell, path):
    shell.write("job.py", "def load():\n    raise ValueError('no shard 7')\nload()")
    direct = shell.call(sys.executable, "job.py", status=1)
    assert shell.run("-q", "job.py", status=1).stderr == direct.stderr
    (process,) = ss.open(path).info()["processes"]
    assert process["ending"]["state"] == "exception"
    assert process["ending"]["traceback"] == direct.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_ends_the_program_and_the_report_still_comes(shell, path, number):
    process = shell.start_until_ready(WAIT)
    process.send_signal(number)
    _, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == -number
    (ending,) = endings(path)
    if number == signal.SIGINT:
        assert ending["state"] == "exception"
    else:
        assert (ending["state"], ending["signal"], ending["step"]) == ("killed", number, 5)
        assert "killed" in err


COUNT_SIGNALS = """
import signal, time
had = []
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN):
    signal.signal(number, lambda number, frame: had.append(number))
print("ready", flush=True)
while not had: time.sleep(0.01)
time.sleep(0.5)
print("had", *had)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGRTMIN])
def test_a_signal_arrives_once_however_it_is_sent(shell, send, number):
    process = shell.start_until_ready(COUNT_SIGNALS)
    send(process.pid, number)
    assert process.communicate(timeout=PATIENCE)[0] == f"had {int(number)}\n"
    assert process.returncode == 0


def test_a_terminal_stays_the_programs_and_ctrl_c_arrives_once(shell):
    shell.write("job.py", "import os\nprint(os.isatty(0), input())" + COUNT_SIGNALS)
    ours, theirs = pty.openpty()
    words = ["setsid", "--ctty", "--wait", STEPSCOPE, "run", "-q", "job.py"]
    process = shell.start(*words, stdin=theirs)
    os.write(ours, b"typed\n")
    assert [process.stdout.readline() for _ in range(2)] == ["True typed\n", "ready\n"]
    os.write(ours, b"\x03")
    assert process.communicate(timeout=PATIENCE)[0] == "had 2\n"
    os.close(ours)
    os.close(theirs)


def test_signals_that_were_ignored_stay_so(shell):
    shell.write("job.py", DESCRIBE)
    ignoring = ["bash", "-c", 'trap "" HUP INT; exec "$@"', "bash"]
    direct = shell.call(*ignoring, sys.executable, "job.py")
    assert shell.call(*ignoring, STEPSCOPE, "run", "job.py").stdout == direct.stdout


def test_killing_stepscope_leaves_no_orphan(shell, path):
    process = shell.start_until_ready(WAIT)
    process.kill()
    process.communicate(timeout=PATIENCE)  # the program holds these pipes while it lives
    deadline = time.monotonic() + PATIENCE
    while endings(path)[0]["state"] == "running" and time.monotonic() < deadline:
        time.sleep(0.05)
    assert endings(path)[0]["state"] == "killed"


def test_a_kill_while_the_kernel_counts_one_is_out_of_memory(programs, path):
    programs.run("ss.start('run'); os.kill(os.getpid(), 9)", status=-9)
    processes = ss.open(path).info()["processes"]
    _ending.note_ending(str(path), processes, processes[0]["pid"], -9, oom_kills=1)
    (ending,) = endings(path)
    assert (ending["signal"], ending["out_of_memory"]) == (9, True)


def test_only_kills_since_the_launch_are_counted(monkeypatch):
    files = {
        "/proc/self/cgroup": "0::/job\n",
        "/sys/fs/cgroup/job/memory.events": "oom 9\noom_kill 4\n",
        "/proc/vmstat": "oom_kill 70\n",
    }
    monkeypatch.setattr(_oom_kills, "_read", lambda path: files.get(path, ""))
    counter = _oom_kills.OomCounter()
    files["/proc/vmstat"] = "oom_kill 75\n"
    assert counter.count() == 0
    files["/sys/fs/cgroup/job/memory.events"] = "oom 10\noom_kill 5\n"
    assert counter.count() == 1


def test_a_shell_script_has_its_python_recorded_and_its_kill_noted(shell, path):
    shell.write("job.py", WAIT.replace("time.sleep(600)", "import os; os.kill(os.getpid(), 15)"))
    shell.write("job.sh", f"{sys.executable} -c pass\n{sys.executable} job.py\nexit $?")
    result = shell.run("--", "sh", "job.sh", status=128 + 15)
    assert "killed" in result.stderr
    assert [(e["state"], e["signal"], e["step"]) for e in endings(path)] == [("killed", 15, 5)]


def test_the_report_is_of_the_python_that_made_steps(shell):
    shell.write("job.py", "import stepscope as ss\nfor _ in ss.steps(range(7), name='mine'): pass")
    script = f"{sys.executable} job.py; {sys.executable} -c pass"
    assert "mine" in shell.run("--", "sh", "-c", script).stderr


def test_a_cpp_program_is_recorded(shell, path):
    shell.write(
        "md.cpp",
        """
        #include <stepscope/stepscope.hpp>
        int main() {
          for (int i = 0; i < 6; ++i) { STEPSCOPE_STEP("md"); }
          return 4;
        }
        """,
    )
    prefix = Path(ss._record.__file__).parent
    library = next(prefix.rglob("libstepscope.so.1"))
    flags = [f"-I{prefix}/include", library, f"-Wl,-rpath,{library.parent}"]
    shell.call("c++", "-std=c++20", "md.cpp", "-o", "md", *flags)
    assert "md" in shell.run("--", "./md", status=4).stderr
    assert step_keys(path) == [("md", number) for number in range(6)]
    assert "put -- before it" in shell.run("md", status=2).stderr


def test_a_command_that_records_nothing_says_so(shell):
    result = shell.run("--", "sh", "-c", "echo out; exit 5", status=5)
    assert result.stdout == "out\n"
    assert result.stderr.startswith("stepscope: nothing was recorded")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.py"], "there is no script missing.py"),
        (["-m", "missing"], "there is no module missing"),
        ([], "nothing to run"),
        (["-m"], "nothing to run"),
        (["--", "no-such-command"], "cannot run no-such-command"),
        (["--step-on", "train", "job.py"], "is not like train:train_step"),
        (["-o", "job.py/run", "job.py"], "cannot record into"),
        (["--frobnicate", "job.py"], "--frobnicate"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(shell, tmp_path, words, cause):
    shell.write("job.py", "")
    (line,) = shell.call(STEPSCOPE, "run", *words, status=2).stderr.splitlines()
    assert cause in line
    assert os.listdir(tmp_path) == ["job.py"]


LIBRARY = """
def advance(x): return x + 1
class Solver:
    def advance(self, x): return x + 1
"""


@pytest.mark.parametrize(
    ("target", "source", "program"),
    [
        ("job:advance", LIBRARY, ["job.py"]),
        ("job.py:advance", LIBRARY, ["-m", "job"]),
        ("__main__:Solver.advance", LIBRARY + "advance = Solver().advance\n", ["job.py"]),
        ("library:advance", "from library import advance\n", ["job.py"]),
        (
            "library:Solver.advance",
            "import library; advance = library.Solver().advance\n",
            ["job.py"],
        ),
    ],
)
def test_step_on_makes_a_step_of_each_call(shell, path, target, source, program):
    shell.write("library.py", LIBRARY)
    shell.write("job.py", source + "import sys\nprint(sum(map(advance, range(5))), sys.gettrace())")
    assert shell.run("--step-on", target, *program).stdout == "15 None\n"
    assert step_keys(path) == [("advance", number) for number in range(5)]
    assert not [name for name in unavailable(path) if name.startswith("auto")]


EXECUTED_FIRST = """
import collections, dataclasses, enum, typing
@dataclasses.dataclass
class Args:
    rate: float = 0.1
Pair = collections.namedtuple("Pair", "a b")
class Typed(typing.NamedTuple):
    a: int
exec("other = 1")
exec("other = 2", {"__name__": "__main__"})
eval("Args()")
"""
SCRIPTS = {
    "plain": "def plain(): pass\nplain(), plain()",
    "Model.method": """
@dataclasses.dataclass
class Model:
    def method(self): pass
Model().method(), Model().method()""",
    "executed": 'exec("def executed(): pass")\nexecuted(), executed()',
    "in_handler": """
try:
    from nowhere import in_handler
except ImportError:
    def in_handler(): pass
in_handler(), in_handler()""",
    "in_loop": """
for rate in (1, 2):
    def in_loop(): return rate
    in_loop()""",
    "wrapped_later": """
def wrapped_later(): pass
wrapped_later()
earlier = wrapped_later
def wrapped_later(): earlier()
wrapped_later()
wrapped_later = None""",
    "made_global": """
made_global = None
def main():
    global made_global
    made_global = lambda: None
    made_global(), made_global()
main()""",
}


@pytest.mark.parametrize("program", [["folder/job.py"], ["-m", "folder.job"]])
def test_step_on_finds_the_function_however_the_script_comes_to_it(shell, path, program):
    body = "\n".join(SCRIPTS.values())
    shell.write("folder/job.py", f"{EXECUTED_FIRST}{body}\nimport sys\nprint(sys.gettrace())")
    options = [word for name in SCRIPTS for word in ("--step-on", f"folder.job:{name}")]
    assert shell.run(*options, *program).stdout == "None\n"
    assert step_keys(path) == [(name.split(".")[-1], n) for name in SCRIPTS for n in (0, 1)]
    assert not [name for name in unavailable(path) if name.startswith("auto")]


def test_step_on_follows_its_function_into_a_compiler(shell, path):
    shell.write(
        "job.py",
        """
        import functools, jax, numpy, torch
        def jitted(x, factor): return x * factor
        def traced(x): return x + 1
        def compiled(x): return x.sin()
        def inlined(x): return x.cos()
        class Model:
            def method(self, x): return x - 1
        def main():
            step = jax.jit(functools.partial(jitted, factor=2))
            outer = jax.jit(lambda x: traced(x))
            method = jax.jit(Model().method)
            whole = torch.compile(compiled, backend="eager", fullgraph=True)
            around = torch.compile(lambda x: inlined(x), backend="eager", fullgraph=True)
            for _ in range(3):
                print(method(outer(step(numpy.ones(1)))), around(whole(torch.zeros(1))))
        main()
        """,
    )
    names = ("jitted", "traced", "compiled", "inlined", "Model.method")
    result = shell.run(*[word for name in names for word in ("--step-on", f"job:{name}")], "job.py")
    assert result.stdout == "[2.] tensor([1.])\n" * 3
    assert step_keys(path) == [(s, n) for n in range(3) for s in ("jitted", "method", "compiled")]
    assert "compiled into another" in unavailable(path)["auto_step_on job:traced"]
    assert "inside torch.compile are not recorded" in result.stderr


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_step_on_reaches_the_scripts_own_workers(shell, path, method):
    shell.write(
        "job.py",
        f"""
        import multiprocessing, sys
        def advance(x): return x + 1
        def work(): print(sum(map(advance, range(5))), sys.gettrace())
        if __name__ == "__main__":
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start()
            worker.join()
        """,
    )
    assert shell.run("--step-on", "job:advance", "job.py").stdout == "15 None\n"
    assert step_keys(path) == [("advance", number) for number in range(5)]


def test_the_programs_own_modules_may_have_the_standard_librarys_names(shell, path):
    # No file can shadow a module that is built in, as `select` is in Debian's Python.
    names = sorted({"dis", "traceback", "socket", "select"} - {*sys.builtin_module_names})
    for name in names:
        shell.write(f"{name}.py", "MINE = True")
    shell.write(
        "job.py",
        f"""
        import {", ".join(names)}, stepscope
        for _ in stepscope.steps(range(3)): pass
        print(*(globals()[name].MINE for name in {names}))
        """,
    )
    assert shell.run("job.py").stdout.split() == ["True"] * len(names)
    assert len(step_keys(path)) == 3


@pytest.mark.parametrize("target", ["job:missing", "library:missing", "missing:advance"])
def test_step_on_something_that_is_not_there_is_noted(shell, path, target):
    shell.write("library.py", LIBRARY)
    shell.write("job.py", "import library, sys\nprint(library.advance(1), sys.gettrace())")
    result = shell.run("--step-on", target, "job.py")
    assert result.stdout == "2 None\n"
    assert "missing" in unavailable(path)[f"auto_step_on {target}"]
    assert target in result.stderr


@pytest.mark.parametrize(
    "definition",
    [
        "@jax.jit\ndef update(x): return x * 2",
        "def update(x): return x * 2\nupdate = jax.jit(update)",
    ],
)
def test_step_on_a_jitted_function_shows_its_compilations(shell, path, definition):
    shell.write(
        "job.py",
        f"import jax, numpy\n{definition}\n"
        "for number in range(8): result = update(numpy.ones(3 if number < 5 else 4))\n"
        "print(result.sum(), bool(update.lower(result).as_text()))",
    )
    assert shell.run("--step-on", "job:update", "job.py").stdout == "8.0 True\n"
    assert step_keys(path) == [("update", number) for number in range(8)]
    compiled = {
        step for step, cat in rows(ss.open(path).scopes(), "step", "cat") if cat == "compile"
    }
    assert compiled - {None} == {0, 5}
