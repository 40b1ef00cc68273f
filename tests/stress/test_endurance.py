import json
import sys

import pytest

import stepscope as ss
from sizes import size
from support import endings, report, rows

# `repeat` prints what the process has gained after the first fifth of the rounds.
GAUGE = """
import json, threading
def descriptors():  # the median, as a reading of the counters opens and closes some
    looks = [time.sleep(0.003) or len(os.listdir("/proc/self/fd")) for _ in range(15)]
    return sorted(looks)[7]
def holdings():
    time.sleep(0.1)  # threads that were told to end
    pages = int(open("/proc/self/statm").read().split()[1])
    return {
        "bytes": pages * os.sysconf("SC_PAGE_SIZE"),
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": descriptors(),
        "mappings": len(open("/proc/self/maps").readlines()),
    }
def repeat(action):
    rounds = int(os.environ["ROUNDS"])
    for number in range(rounds):
        if number == rounds // 5:
            early = holdings()
        action()
    print(json.dumps({name: count - early[name] for name, count in holdings().items()}))
"""
RINGS = 9e6  # they grow to STEPSCOPE_BUFFER_MB if the writer is once held up


def assert_stays_flat(programs, source, rounds, most_bytes):
    python = (sys.executable, "-Wignore::DeprecationWarning")
    result = programs.run(GAUGE + source, python=python, ROUNDS=rounds)
    gained = json.loads(result.stdout)
    print("gained", gained)
    assert result.stderr == ""
    assert gained["bytes"] < most_bytes
    assert gained["mappings"] < 20
    assert gained["threads"] <= 0
    assert gained["descriptors"] <= 0


def calls(path):
    summary = report(path)
    counts = {"dropped": summary["dropped"]}
    for row in summary["tree"]:
        counts[row["name"]] = counts.get(row["name"], 0) + row["calls"]
    return counts


def test_short_lived_threads(programs, path):
    source = """
def work():
    with ss.scope("brief"):
        pass
def ten_threads():
    threads = [threading.Thread(target=work, name="brief") for _ in range(10)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
ss.start("run")
repeat(ten_threads)
"""
    rounds = size(200, 1000)
    assert_stays_flat(programs, source, rounds, RINGS)
    assert calls(path) == {"brief": 10 * rounds, "dropped": 0}


@pytest.mark.parametrize("auto", [False, True])
def test_starting_and_stopping(programs, path, journals, auto):
    source = f"""
def record():
    with ss.start("run", auto={auto}), ss.step(), ss.scope("work"):
        ss.metric("loss", 1)
repeat(record)
"""
    rounds = size(100, 1000)
    assert_stays_flat(programs, source, rounds, 1e6)
    assert rows(ss.open(path).steps(), "step") == list(range(rounds))
    assert not list(journals.iterdir())


@pytest.mark.parametrize("auto", [False, True])
def test_forking_while_other_threads_record(programs, path, journals, auto):
    source = f"""
def busy():
    while True:
        with ss.step(name="busy"), ss.scope("busy", args={{"a": 1}}):
            ss.metric("loss", 1)
            time.sleep(0.0001)
def fork():
    if os.fork() == 0:
        signal.alarm(60)
        with ss.scope("child"):
            pass
        os._exit(0)
    assert os.wait()[1] == 0
ss.start("run", auto={auto})
for _ in range(3):
    threading.Thread(target=busy, daemon=True).start()
repeat(fork)
"""
    rounds = size(40, 1000)
    assert_stays_flat(programs, source, rounds, RINGS)
    assert calls(path)["child"] == rounds
    assert {ending["state"] for ending in endings(path)} == {"finished"}
    assert not list(journals.iterdir())


def test_a_soak(programs, path):
    source = """
def ten_thousand_scopes():
    for _ in range(100):
        with ss.step():
            for _ in range(50):
                with ss.scope("outer"), ss.scope("inner"):
                    pass
            ss.metric("loss", 0.5)
ss.start("run")
repeat(ten_thousand_scopes)
"""
    rounds = size(200, 10_000)
    assert_stays_flat(programs, source, rounds, RINGS)
    counts = calls(path)
    print("counted", counts)
    lost = 10_000 * rounds - counts["outer"] - counts["inner"]
    assert 0 <= lost <= counts["dropped"]


@pytest.mark.parametrize("auto", [False, True])
def test_exit_with_daemon_threads_inside_scopes(programs, tmp_path, journals, auto):
    source = f"""
        import threading
        inside = threading.Barrier(4)
        @ss.profile("call")
        def call():
            time.sleep(0)
        def spin(action):
            with ss.scope("daemon"):
                inside.wait()
                while True:
                    with ss.step():
                        action()
        ss.start(os.environ["RUN"], auto={auto})
        for action in (call, ss.flush, lambda: ss.event("tick", at=[1])):
            threading.Thread(target=spin, args=[action], daemon=True).start()
        inside.wait()
    """
    for number in range(size(5, 100)):
        run = tmp_path / f"run{number}"
        # An exit that had to wait for the writer would say so.
        assert programs.run(source, RUN=run).stderr == ""
        assert [ending["state"] for ending in endings(run)] == ["finished"]
        assert not list(journals.iterdir())
