import gzip
import json

import pytest

import stepscope as ss
from support import PRELUDE, rows

JAX = (
    PRELUDE
    + """
import jax, jax.numpy as jnp

@jax.jit
def slow(x):
    busy = jax.lax.fori_loop(0, 150, lambda _, m: jnp.tanh(m @ m), jnp.ones((500, 500)) * x)
    return x + 0 * busy.sum()

ss.start("run")
"""
)


def test_its_backends_are_never_started(programs, path):
    source = """
        with ss.step(), ss.scope("early", device=True, memory="peak", sync=True):
            ss.metric("count", 1)
        ss.stop()
        assert not jax._src.xla_bridge.backends_are_initialized()
    """
    assert programs.run(source, prelude=JAX).stderr == ""
    assert ss.open(path).info()["processes"][0]["async_device"] is None


def test_sync_waits_for_pytrees_and_is_harmless_under_jit(programs, path):
    source = """
        @jax.tree_util.register_pytree_node_class
        class State:
            def __init__(self, x): self.x = x
            def tree_flatten(self): return [self.x], None
            @classmethod
            def tree_unflatten(cls, _, leaves): return cls(*leaves)

        deleted = jnp.ones(1)
        deleted.delete()
        result = ss.profile("call", sync=True)(lambda: {1: State(slow(1.0)), "a": deleted})()
        assert result[1].x.is_ready()
        assert ss.profile("jitted", sync=True)(slow)(1.0).is_ready()
        with ss.scope("block", sync=True):
            x = slow(1.0)
        assert x.is_ready()
        with ss.scope("unsynced", device=True, memory=True):
            x = slow(1.0)
        assert not x.is_ready()

        @jax.jit
        @ss.profile("traced", sync=True)
        def traced(x):
            with ss.scope("bare", sync=True):
                pass
            with ss.scope("inside", sync=True) as scope:
                ss.metric("lost", x)
                ss.metric("constant", result[1].x)
                return scope.sync(2 * x)
        assert traced(2.0) == 4 and jax.grad(traced)(1.0) == 2
    """
    result = programs.run(source, prelude=JAX)
    assert result.stderr.count("a metric inside jax.jit") == len(result.stderr.splitlines()) == 1
    run = ss.open(path)
    assert dict(rows(run.tree(), "name", "timing")) == {
        **dict.fromkeys(["call", "jitted", "block"], "synced"),
        **dict.fromkeys(["unsynced", "traced", "bare", "inside"], "dispatch"),
    }
    assert set(rows(run.metrics(), "name", "value")) == {("constant", 1)}
    assert "JAX hides its streams" in run.info()["processes"][0]["unavailable"]["device_time"]


def test_a_metric_does_not_wait_and_outlives_its_buffer(programs, path):
    source = """
        overwrite = jax.jit(lambda x: x + 100, donate_argnums=0)
        overwrite(slow(0.0)).block_until_ready()
        for number in ss.steps(range(3)):
            loss = slow(number + 0.5)
            ss.metric("loss", loss)
            assert not loss.is_ready()
            overwrite(loss)
            assert loss.is_deleted()
    """
    assert programs.run(source, prelude=JAX).stderr == ""
    assert rows(ss.open(path).steps(), "loss") == [0.5, 1.5, 2.5]


def test_a_kill_during_a_hang_keeps_the_metrics_that_were_ready(programs, path):
    source = """
        with ss.step():
            ss.metric("loss", slow(2.5))
        while not ss.open("run").metrics().num_rows:  # with no call that would collect it
            time.sleep(0.05)
        os.kill(os.getpid(), 9)
    """
    programs.run(source, prelude=JAX, status=-9)
    assert rows(ss.open(path).steps(), "loss") == [2.5]


def test_another_arrays_failure_is_not_the_scopes(programs):
    source = """
        def fail(x):
            raise KeyError
        try:
            failed = jax.jit(lambda x: jax.pure_callback(fail, x, slow(x)))(slow(1.0))
        except RuntimeError:
            print("at once")
            sys.exit()
        with ss.scope("unrelated", sync=True) as scope:
            try:
                scope.sync(failed)
            except RuntimeError:
                print("raised")
    """
    output = programs.run(source, prelude=JAX).stdout
    if output == "at once\n":
        pytest.skip("this JAX runs callbacks during the call, so no array fails later")
    assert output == "raised\n"


def test_device_memory_is_read_where_the_backend_reports_it(programs, path):
    source = """
        from types import SimpleNamespace
        stats = {"bytes_in_use": 100, "peak_bytes_in_use": 100, "pool_bytes": 4096}
        jnp.ones(1)
        jax.local_devices = lambda: [SimpleNamespace(id=3, memory_stats=stats.copy)]
        with ss.step():
            with ss.scope("rose", memory="peak"):
                stats.update(bytes_in_use=150, peak_bytes_in_use=900)
            with ss.scope("bound", memory="peak"):
                stats.update(bytes_in_use=160)
    """
    programs.run(source, prelude=JAX)
    run = ss.open(path)
    columns = ("memory_source", "memory_delta", "memory_peak", "memory_peak_exact")
    assert rows(run.scopes(), *columns) == [("jax:3", 50, 800, True), ("jax:3", 10, 10, False)]
    assert rows(run.steps(), "jax3_allocated_bytes", "jax3_reserved_bytes") == [(160, 4096)]


def test_steps_and_scopes_annotate_its_traces(programs, tmp_path):
    source = """
        with ss.scope("our untraced"):
            pass
        with jax.profiler.trace("trace", create_perfetto_trace=True):
            with ss.step(7, "our step"), ss.scope("our scope \\ud800"):
                pass
            ss.stop()
            for _ in ss.steps(range(1), "our loop", start=3):
                ss.profile("our call")(lambda: 0)()
    """
    assert "stepscope" not in programs.run(source, prelude=JAX).stderr
    (trace,) = (tmp_path / "trace").glob("**/perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    found = {
        (event["name"], event.get("args", {}).get("step_num"))
        for event in events
        if "our " in event.get("name", "")
    }
    assert found >= {
        ("our step", "7"),
        ("our scope \\ud800", None),
        ("our loop", "3"),
        ("our call", None),
    }
    assert ("our untraced", None) not in found
