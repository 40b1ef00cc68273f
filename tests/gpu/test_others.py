"""CUDA C++, JAX and CuPy, each where the machine has it."""

import importlib.util
import shutil
import statistics
import subprocess
import unittest
from pathlib import Path

import stepscope as ss
from gpu_case import GpuCase, assert_near
from support import ROOT, command, rows


def needs(module):
    return unittest.skipUnless(importlib.util.find_spec(module), f"no {module}")


class Others(GpuCase):
    @unittest.skipUnless(shutil.which("nvcc"), "no nvcc")
    def test_cpp_with_kernels_pending_at_exit_reset_and_destruction(self):
        library = Path(command("cmake-dir").stdout.strip()).parents[1]
        build = ["nvcc", "-std=c++17", "-arch=native", "--default-stream=per-thread", "-lcuda"]
        linking = [f"-L{library}", "-l:libstepscope.so.1", f"-Xlinker=-rpath={library}"]
        source = Path(__file__).with_name("spin.cu")
        subprocess.run([*build, f"-I{ROOT}/include", source, *linking], cwd=self.folder, check=True)

        def run(*arguments):
            subprocess.run(["./a.out", *arguments], cwd=self.folder, check=True, timeout=60)
            return rows(ss.open(self.path).scopes(), "name", "device_ns")

        times = run("exit")
        assert_near(statistics.median(ns for _, ns in times[:20]), 5e6, 2e4)
        assert_near(times[20][1], 5e6, 1e5)
        for ending in ("reset", "destroy"):
            for delay_ms in (0, 45, 50, 55):
                assert_near(run(ending, str(delay_ms))[-1][1], 5e6, 1e5)

    @needs("jax")
    def test_jax(self):
        run = self.record(
            """
            import jax, jax.numpy as jnp
            @jax.jit
            def slow(x, m):
                for _ in range(30):
                    m = jnp.tanh(m @ m)
                return x + 0 * m.sum()
            overwrite = jax.jit(lambda x: x + 100, donate_argnums=0)
            m = jnp.ones((8192, 8192))
            ss.start("run")
            ss.metric("warm", slow(0.0, m))
            overwrite(slow(0.0, m)).block_until_ready()
            for number in ss.steps(range(2)):
                loss = slow(number + 0.5, m)
                ss.metric("loss", loss)
                assert not loss.is_ready()
                overwrite(loss)
                assert ss.profile("synced", sync=True)(slow)(0.0, m).is_ready()
            with ss.scope("allocates", memory=True, sync=True):
                kept = jnp.ones(10**9, "f4")
            """,
            prelude="",
            XLA_PYTHON_CLIENT_PREALLOCATE="false",
        )
        assert rows(run.steps(), "loss") == [0.5, 1.5]
        assert rows(run.steps(), "jax0_allocated_bytes")[0] >= 4 * 8192**2
        last = run.scopes().to_pylist()[-1]
        assert (last["memory_source"], last["memory_peak_exact"]) == ("jax:0", True)
        assert_near(last["memory_delta"], 4e9, 3e8)

    @needs("cupy")
    def test_cupy(self):
        run = self.record(
            """
            import cupy
            ss.start("run")
            with ss.scope("before", device=True, sync=True):
                pass
            assert not ss._record.cuda_running()
            m = cupy.ones((8192, 8192), "f4")
            loss = cupy.zeros((), "f4")
            loss.fill(1), m @ m
            with cupy.cuda.Stream(non_blocking=True) as stream, ss.step():
                m @ m
                with ss.scope("queued", device=True):
                    for _ in range(5):
                        m @ m
                loss.fill(2.5)
                ss.metric("loss", loss)
                loss.fill(7)
                assert not stream.done
                with ss.scope("synced", sync=True):
                    m @ m
                assert stream.done
            """,
            prelude="",
        )
        assert rows(run.steps(), "loss") == [2.5]
        before, queued, _ = run.scopes().to_pylist()
        assert before["device_ns"] is None
        assert queued["device_ns"] > 10 * queued["duration_ns"]
