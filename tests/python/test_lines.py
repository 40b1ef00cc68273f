"""The budget, the line profile and steady causes. Programs sleep, so their times are known."""

import json
import sys

import pytest

import stepscope as ss
from support import PRELUDE, command, report, rows, strict_json
from viewer_support import Viewer, serving

MODEL = """
import torch
model = torch.nn.Linear(4, 4)
model.register_forward_hook(lambda *given: time.sleep(0.002))
model.bias.register_hook(lambda gradient: time.sleep(0.002))
optimizer, x = torch.optim.SGD(model.parameters(), 0.01), torch.ones(4)
"""
PLAIN = """
    import json
    def prepare():
        time.sleep(0.8)  # prepare
    def slow(number):
        time.sleep(0.015)  # slow
    ss.start("run", auto=True)
    prepare()
    for number in range(80):
        with ss.step(name="train"):
            slow(number)  # caller
            with ss.scope("solve"):
                time.sleep(0.005)
        with ss.scope("save"):
            time.sleep(0.002)
    time.sleep(0.6)  # end
    ss.stop()
"""


def place_of(tmp_path, mark):
    (program,) = tmp_path.glob("program*.py")
    lines = program.read_text().splitlines()
    return f"{program.name}:{next(n for n, own in enumerate(lines, 1) if own.endswith(mark))}"


def causes(path):
    found = ss.open(path).findings()
    assert all(each["cause"] for each in found)
    return {each["cause"]: each for each in found if each["kind"] not in ("contention", "stall")}


def test_the_budget_adds_up_and_names_its_time(programs, path, tmp_path):
    programs.run(PLAIN)
    found = report(path)
    budget = {row["name"]: row for row in found["budget"]}
    assert list(budget) == ["start-up", "train", "between steps", "shut-down"]
    assert sum(row["time_ns"] for row in budget.values()) == found["wall_ns"]
    for row in budget.values():
        assert sum(part["time_ns"] for part in row["parts"]) == row["time_ns"]
    steps = found["steps"][0]
    assert budget["train"]["time_ns"] == pytest.approx(steps["total_ns"], rel=1e-4)
    assert found["loop_ns"] == steps["total_ns"] + steps["gap_ns"]
    parts = {name: {p["name"]: p["time_ns"] for p in row["parts"]} for name, row in budget.items()}
    slow = place_of(tmp_path, "# slow") + " slow"
    assert parts["train"][slow] == pytest.approx(steps["total_ns"] - parts["train"]["solve"], 0.2)
    assert parts["between steps"]["save"] >= 79 * 2e6
    assert parts["start-up"][place_of(tmp_path, "# prepare") + " prepare"] > 0.3e9
    assert parts["shut-down"][place_of(tmp_path, "# end") + " <module>"] > 0.1e9
    assert found["lines"][0]["where"] == slow
    assert causes(path) == {}  # a simulation's own work
    assert slow in command("report", path).stdout


def test_every_view_has_the_lines(programs, path, tmp_path, browser):
    programs.run(PLAIN)
    run, slow = ss.open(path), place_of(tmp_path, "# slow")
    (top,) = run.sql(
        "select file || ':' || line as place, step_name, sum(duration_ns)::bigint as ns,"
        " count(*) as sums from lines group by all order by ns desc limit 1"
    ).to_pylist()
    assert (top["place"], top["step_name"]) == (slow, "train")
    assert top["sums"] < top["ns"] / 13e6 / 5  # samples are summed
    assert "profile" not in run.stacks()["kind"].to_pylist()

    for name in (slow, place_of(tmp_path, "# caller")):
        said = run.what_if({name: 0})
        assert 0.6 * 15e6 < said["before_ns"] - said["after_ns"] < said["before_ns"] - 6e6
    assert slow in command("what-if", path, slow + "0=0").stderr

    run.export(tmp_path / "a.folded")
    frames = f"{place_of(tmp_path, '# caller')} <module>;{slow} slow"
    assert f"MainThread (Python);train;{frames} {top['ns']}" in (tmp_path / "a.folded").read_text()
    run.export(tmp_path / "a.json", "speedscope")
    whole = json.loads((tmp_path / "a.json").read_text())
    (sampled,) = (own for own in whole["profiles"] if own["type"] == "sampled")
    weight, stack = max(zip(sampled["weights"], sampled["samples"], strict=True))
    assert (weight, whole["shared"]["frames"][stack[-1]]["name"]) == (top["ns"], slow + " slow")

    with serving(path) as url, Viewer(browser, url) as viewer:
        assert "as sampled" in viewer.text("#lines-title")


def test_diff_follows_a_line_that_has_moved(programs, tmp_path):
    programs.run(PLAIN.replace('"run"', '"a"'))
    programs.run("\n\n    pass" + PLAIN.replace('"run"', '"b"').replace("0.015", "0.04"))
    steps = strict_json(command("diff", tmp_path / "a", tmp_path / "b", "--json").stdout)["steps"]
    line = steps[0]["lines"][0]
    assert line["where"].endswith(" slow")
    assert 10e6 < line["time_ns"]["a"] < line["time_ns"]["b"] - 10e6


def test_diff_tells_apart_the_calls_of_one_line(programs, tmp_path):
    source = """
        import subprocess, threading
        for name in "ab":
            with ss.start(name, auto=True):
                for _ in ss.steps(range(12)):
                    subprocess.run(["sleep", "0.03"]); threading.Event().wait(0.03)
    """
    programs.run(source)
    text = command("diff", tmp_path / "a", tmp_path / "b").stdout
    assert ("calls run" in text, "calls wait" in text) == (True, True)


def test_a_script_without_steps_has_a_budget_and_lines(tmp_path, path):
    (tmp_path / "s.py").write_text("import subprocess\nsubprocess.run(['sleep', '0.5'])\n")
    assert "s.py:2 <module>" in command("run", "-o", path, tmp_path / "s.py").stderr
    found = report(path)
    assert ([row["name"] for row in found["budget"]], found["loop_ns"]) == (["no steps"], 0)
    assert found["lines"][0]["calls"] == "subprocess.py run"


def test_a_library_that_runs_the_loop_gives_its_own_lines(programs, path, tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "engine.py").write_text(
        "import time, stepscope\ndef fit():\n    for _ in stepscope.steps(range(50)):\n"
        "        time.sleep(0.01)\n"
    )
    source = """
        sys.path.insert(0, os.path.abspath("site-packages"))
        import engine
        ss.start("run", auto=True)
        engine.fit()
    """
    programs.run(source)
    assert report(path)["lines"][0]["where"] == "engine.py:4 fit"


@pytest.mark.parametrize(
    ("function", "where", "cause"),
    [
        ("log_it", "after", "logging"),
        ("get_batch", "inside", "own_loader"),
        ("shuffle_all", "before", "side_work"),
        ("log_likelihood", "inside", None),
        ("step", "before", None),
    ],
)
def test_a_steady_line_is_blamed_unless_it_may_be_the_models(
    programs, path, tmp_path, function, where, cause
):
    calls = dict.fromkeys(("before", "inside", "after"), "pass") | {where: f"{function}()"}
    source = f"""
        def {function}():
            time.sleep(0.016)  # slow
        ss.start("run", auto=True)
        for _ in range(80):
            {calls["before"]}
            loss = model(x).sum()
            {calls["inside"]}
            loss.backward()
            optimizer.step()
            {calls["after"]}
    """
    programs.run(source, prelude=PRELUDE + MODEL)
    found = causes(path)
    assert list(found) == [cause] * bool(cause)
    for each in found.values():
        assert each["where"] == f"{place_of(tmp_path, '# slow')} {function}"
        assert each["gain_low_ns"] <= each["gain_ns"] <= each["gain_high_ns"]
        assert each["gain_ns"] > 0.6 * 79 * 16e6


@pytest.mark.parametrize(("function", "cause"), [("check", ["frequent_evaluation"]), ("act", [])])
def test_evaluation_is_too_frequent_and_a_rollout_is_not(programs, path, function, cause):
    source = f"""
        @torch.no_grad()
        def {function}():
            for _ in range(40):
                model(x)
        ss.start("run", auto=True)
        for number in range(40):
            model(x).sum().backward()
            optimizer.step()
            if number % 5 == 0:
                {function}()
    """
    programs.run(source, prelude=PRELUDE + MODEL)
    assert list(causes(path)) == cause


@pytest.mark.parametrize(
    ("call", "turns"), [("model(x)", 20), ("model.forward(x)", 20), ("model(x)", 1)]
)
def test_a_rollout_is_one_step_with_its_environment(programs, path, tmp_path, call, turns):
    source = f"""
        class World:
            def step(self, move):
                time.sleep(0.1 / {turns})  # world
                return x, 1.0
        ss.start("run", auto=True)
        model, env = torch.nn.Sequential(model), World()
        for _ in range(8):
            for _ in range({turns}):
                with torch.no_grad():
                    move = {call}
                x, gained = env.step(move)
            for _ in range(3):
                model(x).sum().backward()
                optimizer.step()
        with torch.no_grad():
            for _ in range(5):
                model(x)
    """
    programs.run(source, prelude=PRELUDE + MODEL)
    steps = ss.open(path).steps()
    assert rows(steps, "step_name") == (["rollout"] + ["train"] * 3) * 8 + ["eval"] * 5
    assert rows(steps, "passes")[:32:4] == [turns] * 8
    assert min(rows(steps, "duration_ns")[:32:4]) > 0.1e9
    (rollout,) = (row for row in report(path)["budget"] if row["name"] == "rollout")
    assert place_of(tmp_path, "# world") + " step" in [part["name"] for part in rollout["parts"]]
    assert causes(path) == {}


@pytest.mark.parametrize(
    ("grow", "holder"),
    [
        ("model.register_forward_hook(lambda *_: time.sleep(1e-4))", "Memo._forward_hooks"),
        ("model.seen.append(1)", "Memo.seen"),
    ],
)
def test_state_that_piles_up_on_the_model_is_named(programs, path, grow, holder):
    source = f"""
        class Memo(torch.nn.Sequential):
            def forward(self, x):
                time.sleep(2e-4 * len(self.seen))
                return super().forward(x)
        model = Memo(model)
        model.seen, model.log = [], []
        ss.start("run", auto=True)
        for _ in range(150):
            {grow}
            model.log += [0, 0]
            model(x).sum().backward()
            optimizer.step()
    """
    programs.run(source, prelude=PRELUDE + MODEL)
    assert causes(path)["growing_state"]["evidence"]["holder"] == holder


@pytest.mark.parametrize(
    ("before", "each", "cause"),
    [
        ("time.sleep(2.5)", "pass", "slow_set_up"),
        ("pass", "gc.collect()", "explicit_collection"),
        ("pass", "next(iter(DataLoader(range(9), num_workers=1)))", "iterator_remade"),
        ("batches = iter(DataLoader(torch.ones(10**6), 8000))", "next(batches)", "cheap_samples"),
        ("batches = iter(DataLoader(Slow()))", "next(batches)", "no_workers"),
        (
            "torch.set_anomaly_enabled(True)",
            "[model.bias * 2 for _ in range(200)]",
            "anomaly_detection",
        ),
        ("sys.settrace(trace)", "pass", "tracer"),
    ],
)
def test_the_cause_selects_the_advice(programs, path, before, each, cause):
    source = f"""
        import gc
        from torch.utils.data import DataLoader
        class Slow:
            __len__, __getitem__ = lambda self: 99, lambda self, index: time.sleep(0.01) or 1
        def trace(frame, event, argument):
            time.sleep(0.0002)
        ss.start("run", auto=True)
        {before}
        for _ in range(30):
            {each}
            model(x).sum().backward()
            optimizer.step()
    """
    programs.run(source, prelude=PRELUDE + MODEL)
    found = causes(path)
    assert cause in found
    assert ("num_workers" in found[cause]["advice"]) == (cause == "no_workers")


def test_steps_with_neither_scopes_nor_lines_are_not_called_healthy(programs, path):
    programs.run("""
        ss.start("run")
        for _ in range(20):
            with ss.step():
                time.sleep(0.002)
    """)
    assert "healthy" not in command("report", path).stdout


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="cProfile then uses sys.monitoring")
def test_a_profiler_in_c_is_a_finding_and_misses_no_call(programs, path):
    source = """
        import cProfile, pstats
        def tiny():
            pass
        ss.start("run", auto=True)
        with cProfile.Profile() as profile:
            for _ in ss.steps(range(40)):
                for _ in range(20_000):
                    tiny()
        assert pstats.Stats(profile).get_stats_profile().func_profiles["tiny"].ncalls == "800000"
    """
    programs.run(source)
    assert "Profile takes" in causes(path)["tracer"]["summary"]
