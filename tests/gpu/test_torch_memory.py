import pickle

from gpu_case import GpuCase, assert_near
from support import command, report, rows

MEBIBYTE = 1 << 20
ALLOCATE = """
import torch
def allocate(mebibytes):
    return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
ss.start("run")
"""


class Memory(GpuCase):
    def test_peaks_and_the_programs_own_readings(self):
        run = self.record(
            """
            with ss.step():
                with ss.scope("starts CUDA", memory=True):
                    allocate(1000)
                with ss.scope("bound", memory=True):
                    allocate(50)
                    kept = allocate(10)
                with ss.scope("outer", memory="peak"):
                    allocate(300)
                    with ss.scope("inner", memory="peak"):
                        allocate(20)
                assert torch.cuda.max_memory_allocated() == 1000 << 20
                assert torch.accelerator.max_memory_allocated() == 1000 << 20
                with ss.scope("reset by the program", memory=True):
                    allocate(500)
                    torch.accelerator.reset_peak_memory_stats()
                    allocate(200)
                assert torch.cuda.max_memory_allocated() == 210 << 20
            """,
            prelude=ALLOCATE,
        )
        columns = rows(run.scopes(), "name", "memory_delta", "memory_peak", "memory_peak_exact")
        assert [(n, d / MEBIBYTE, p / MEBIBYTE, exact) for n, d, p, exact in columns] == [
            ("starts CUDA", 0, 1000, True),
            ("bound", 10, 10, False),
            ("outer", 0, 300, True),
            ("inner", 0, 20, True),
            ("reset by the program", 0, 500, True),
        ], columns
        counters = ("cuda0_allocated_bytes", "cuda0_reserved_bytes", "cuda0_allocator_retries")
        assert rows(run.steps(), *counters) == [(10 * MEBIBYTE, 1000 * MEBIBYTE, 0)]

    def test_out_of_memory_in_a_backward_pass(self):
        run = self.record(
            """
            torch.cuda.memory._record_memory_history(max_entries=1000)
            x = torch.ones(4, device="cuda", requires_grad=True)
            y = x * 2
            y.register_hook(lambda _: allocate(1 << 20))
            with ss.step(3, "train"), ss.scope("backward"):
                y.sum().backward()
            """,
            prelude=ALLOCATE,
            status=1,
        )
        assert "OutOfMemoryError" in run.info()["processes"][0]["ending"]["message"]
        (failure,) = report(self.path)["out_of_memory"]
        args = failure["args"]
        assert (failure["step"], args["requested_bytes"]) == (3, 1 << 40)
        assert args["open_scopes"] == ["backward"]
        assert pickle.loads((self.path / args["snapshot"]).read_bytes())["segments"]
        assert rows(run.steps(), "cuda0_allocator_retries") == [1]
        print(command("report", self.path).stdout)

    def test_profile_modules(self):
        run = self.record("""
            from stepscope.frameworks.torch import profile_modules
            class Slow(torch.autograd.Function):
                @staticmethod
                def forward(context, x):
                    spin(3)
                    return x.clone()
                @staticmethod
                def backward(context, gradient):
                    spin(7)
                    return gradient
            class Layer(torch.nn.Module):
                def forward(self, x):
                    return Slow.apply(x)
            model = torch.nn.Sequential(
                torch.nn.Linear(1024, 1024), torch.nn.ReLU(inplace=True), Layer()
            ).cuda()
            x = torch.ones(1024, 1024, device="cuda")
            model(x).sum().backward()
            profile_modules(model)
            with torch.cuda.stream(torch.cuda.Stream()):
                spin(500)
                for _ in ss.steps(range(5)):
                    model(x).sum().backward()
        """)
        tree = {row["name"]: row for row in run.tree().to_pylist()}
        assert_near(tree["2"]["device_ns"] / 5, 3e6, 2e5)
        assert_near(tree["2 (backward)"]["device_ns"] / 5, 7e6, 3e5)
        assert_near(tree["2"]["memory_delta"] / 5, 4 * MEBIBYTE, 0)
        assert tree["0 (backward)"]["device_calls"] == 5
        print(command("report", self.path).stdout)
