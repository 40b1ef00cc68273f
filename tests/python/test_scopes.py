import contextlib
import json
import math
import threading
import time
import weakref

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import stepscope as ss
from support import assert_tree_adds_up, paths, rows, strict_json


def test_a_scope_has_its_place_and_its_time(finish):
    before = time.time_ns()
    with ss.scope("outer", "phase", args={"layer": 3}):
        with ss.scope("inner"):
            inner_start = time.monotonic_ns()
            time.sleep(0.02)
            at_least = time.monotonic_ns() - inner_start
        ss.flush()
    after = time.time_ns()
    outer, inner = finish().scopes().to_pylist()
    assert (outer["cat"], json.loads(outer["args"]), outer["depth"]) == ("phase", {"layer": 3}, 0)
    assert (inner["parent_id"], inner["depth"], inner["args"]) == (outer["id"], 1, None)
    assert outer["self_ns"] == outer["duration_ns"] - inner["duration_ns"]
    assert 0.995 * at_least <= inner["duration_ns"] <= outer["duration_ns"] <= after - before + 1e5
    assert before - 1e6 <= outer["start_ns"] <= after


def test_exceptions_close_scopes_and_pass_through(finish):
    error = KeyError("k")
    with pytest.raises(KeyError) as caught, ss.step(), ss.scope("a"), ss.scope("b"):
        raise error
    with ss.scope("c"):
        pass
    run = finish()
    assert caught.value is error
    assert paths(run) == ["a", "a/b", "c"]
    assert None not in rows(run.scopes(), "duration_ns") + rows(run.steps(), "duration_ns")


def test_one_scope_object_can_be_entered_again_and_by_exit_stack(finish):
    again = ss.scope("again")
    with again, again, contextlib.ExitStack() as stack:
        stack.enter_context(again)
    with again:
        pass
    assert paths(finish()) == ["again", "again/again", "again/again/again", "again"]


def test_args_are_read_at_each_entry(finish):
    args = {"n": 0}
    scope = ss.scope("s", args=args)
    for args["n"] in (1, 2):
        with scope:
            pass
    assert rows(finish().scopes(), "args") == ['{"n":1}', '{"n":2}']


def test_a_scope_that_outlives_its_parent_keeps_its_whole_time(finish):
    def holds_a_scope():
        with ss.scope("held"):
            yield

    generator = holds_a_scope()
    with ss.step():
        with ss.scope("first"):
            next(generator)
        with ss.scope("second"):
            time.sleep(0.005)
            next(generator, None)
    run = finish()
    assert paths(run) == ["first", "first/held", "second"]
    assert rows(run.scopes(), "duration_ns")[1] >= 5e6
    assert_tree_adds_up(run)


def test_scopes_around_start_and_stop_are_harmless(path):
    with ss.scope("before"):
        ss.start(path)
        with ss.scope("whole"):
            pass
    with ss.scope("cut"):
        ss.stop()
    scopes = ss.open(path).scopes()
    assert [(name, ns is None) for name, ns in rows(scopes, "name", "duration_ns")] == [
        ("whole", False),
        ("cut", True),
    ]


def test_spans_overlap_and_end_on_any_thread(finish):
    with ss.step(), ss.scope("submit"):
        first, second = ss.begin("first", args={"id": 1}), ss.begin("second", "io")
        ss.begin("forgotten")
    first.end()
    time.sleep(0.003)
    ender = threading.Thread(target=second.end)
    ender.start()
    ender.join()
    second.end()
    run = finish()
    assert paths(run) == ["submit", "submit/first", "submit/second", "submit/forgotten"]
    submit, first_ns, second_ns, forgotten_ns = rows(run.scopes(), "duration_ns")
    assert second_ns >= 3e6
    assert first_ns > 0
    assert forgotten_ns is None
    assert rows(run.scopes(), "self_ns")[0] == submit
    assert set(rows(run.scopes(), "step")) == {0}


def test_flops_and_bytes_give_rates(finish):
    for _ in range(3):
        with ss.step(), ss.scope("gemm", flops=4e6, bytes=1e6):
            pass
    row = finish().tree().to_pylist()[0]
    assert (row["calls"], row["flops"], row["bytes"], row["flops_per_byte"]) == (3, 12e6, 3e6, 4)
    assert row["gflops_per_second"] == 12e6 / row["total_ns"]


def test_any_args_become_strict_json(finish):
    class Broken:
        def __str__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    ss.event("e", name="x", nan=math.nan, n=np.int64(3), a=np.zeros((2, 3)), b=Broken(), loop=loop)
    ss.event("large", text="x" * 60_000)
    ss.event("too large", text="x" * 70_000)
    run = finish()
    odd, large, too_large = map(strict_json, rows(run.events(), "args"))
    assert odd == {
        "name": "x",
        "nan": "nan",
        "n": 3,
        "a": "<ndarray (2, 3) float64>",
        "b": "<Broken>",
        "loop": ["..."],
    }
    assert large == {"text": "x" * 60_000}
    assert "text" not in too_large
    assert run.info()["processes"][0]["shortened"] == 1


def test_metrics_take_numbers_of_every_kind(finish):
    values = [1, 2**60, True, 0.1, -0.0, 1e300, math.inf, np.float32(0.5), np.int8(-3), np.ones(1)]
    for value in [*values, math.nan]:
        with ss.step():
            ss.metric("m", value, "J")
    metrics = finish().metrics()
    *read, nan = rows(metrics, "value")
    assert list(map(repr, read)) == [repr(float(np.ravel(value)[0])) for value in values]
    assert math.isnan(nan)
    assert set(rows(metrics, "unit")) == {"J"}


@pytest.mark.filterwarnings("error")
def test_a_tensor_metric_keeps_no_graph_alive(finish):
    torch = pytest.importorskip("torch")

    weights = torch.ones(3, requires_grad=True)
    loss = (weights * 2).sum()
    alive = weakref.ref(loss), weakref.ref(weights)
    ss.metric("loss", loss)
    ss.metric("half", torch.tensor([[1.5]], dtype=torch.bfloat16))
    del loss, weights
    assert [reference() for reference in alive] == [None, None]
    with pytest.raises(ValueError, match=r"'many' needs .* one element"):
        ss.metric("many", torch.ones(2))
    assert rows(finish().metrics(), "value") == [6, 1.5]


def test_the_last_value_wins_unless_summed_and_no_column_is_lost(finish):
    with ss.step(5):
        for value in (1, 2, 4):
            ss.metric("step", value)
            ss.metric("tokens", value, reduce="sum")
            ss.work(10, "tokens")
    run = finish()
    assert rows(run.metrics(), "name", "value") == [("step", 4), ("tokens", 7), ("tokens", 30)]
    assert rows(run.steps(), "step", "metric.step", "tokens", "work.tokens") == [(5, 4, 7, 30)]


@pytest.mark.parametrize("on", [False, True])
@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: ss.scope(3), TypeError, "name must be a str"),
        (lambda: ss.scope(), TypeError, "missing the argument 'name'"),
        (lambda: ss.scope("a", colour=1), TypeError, "unexpected keyword argument 'colour'"),
        (lambda: ss.scope("a", args=[1]), TypeError, "args must be a dict"),
        (lambda: ss.begin("a", flops=-1), ValueError, "flops must be"),
        (lambda: ss.metric("a", "1"), TypeError, "'a' needs a real number"),
        (lambda: ss.metric("a", np.ones(2)), ValueError, "one element"),
        (lambda: ss.metric("a", None), TypeError, "'a' needs a real number"),
        (lambda: ss.metric("a", 1, reduce="mean"), ValueError, "'last' or 'sum'"),
        (lambda: ss.work("tokens", 3), TypeError, "unit must be a str"),
        (lambda: ss.step("train"), TypeError, "name="),
        (lambda: ss.mark_step(1.5), TypeError, "must be an int"),
        (lambda: ss.steps(5), TypeError, "not iterable"),
        (lambda: ss.profile(3), TypeError, "function or a name"),
        (lambda: ss.profile("a", flops="x"), TypeError, "flops must be"),
    ],
)
def test_a_wrong_argument_raises_at_once(path, on, call, error, words):
    if on:
        ss.start(path)
    with pytest.raises(error, match=words):
        call()


names = st.text(st.characters(), max_size=8) | st.sampled_from(['"\n\0', "\ud800", "🙂", "a", "b"])
forests = st.recursive(st.just([]), lambda inner: st.lists(st.tuples(names, inner), max_size=4))


@settings(deadline=None, suppress_health_check=list(HealthCheck), max_examples=60, database=None)
@given(st.lists(forests, min_size=1, max_size=4), st.randoms())
def test_what_is_recorded_is_what_is_read(tmp_path_factory, steps, random):
    expected = []

    def record(forest, step, depth):
        for name, children in forest:
            expected.append((name.encode("utf-8", "backslashreplace").decode(), step, depth))
            with ss.scope(name):
                if random.random() < 0.1:
                    ss.flush()
                record(children, step, depth + 1)

    with ss.start(tmp_path_factory.mktemp("run")) as recording:
        for step, forest in enumerate(steps):
            with ss.step():
                record(forest, step, 0)
    run = ss.open(recording.path)
    run.scopes().validate(full=True)
    assert rows(run.scopes(), "name", "step", "depth") == expected
    assert rows(run.scopes(steps=1), "name", "step", "depth") == [e for e in expected if e[1] == 1]
    assert_tree_adds_up(run)


def test_names_made_per_step_are_kept_in_flat_memory(programs, path):
    result = programs.run(
        """
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        for number in range(400_000):
            with ss.step(name=f"step {number}"), ss.scope(f"batch {number} " + "x" * 50):
                ss.metric(f"metric {number}", 1)
            if number % 2000 == 0:
                ss.flush()
            if number == 100_000:
                early = resident()
        print(resident() - early)
        """,
        STEPSCOPE_RECORD=path,
    )
    assert int(result.stdout) < 4e6
    assert rows(ss.open(path).scopes(steps="step 399999:"), "name") == ["batch 399999 " + "x" * 50]
