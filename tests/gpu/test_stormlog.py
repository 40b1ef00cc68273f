from gpu_case import GpuCase
from stormlog_on_cuda import BLOCKS, SCOPES
from support import rows

ON_GPU = """
import torch
def allocate(mebibytes):
    return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
def queue_work(seconds):
    torch.cuda._sleep(int(seconds * 1.75e9))  # cycles, at about the clock of a data centre's GPU
"""


class Stormlog(GpuCase):
    def test_peaks_times_training_and_graphs(self):
        run = self.record(
            """
            x = torch.ones(1 << 20, device="cuda")
            x * 2
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph), stormlog.profile_context("captured"):
                y = x * 2
            graph.replay()
            assert y[0].item() == 2, y

            model = torch.nn.Sequential(torch.nn.PReLU(), torch.nn.Dropout()).cuda()
            model.register_buffer("calls", torch.zeros((), device="cuda"))
            model.register_forward_pre_hook(lambda module, _: (module.calls.add_(1), None)[1])
            state = torch.cuda.get_rng_state()
            found = stormlog.profile_model_training(model, [(torch.ones(1 << 22), 0)] * 2)
            batch = found["batch_results"][-1]
            peak = batch["peak_memory_usage"] - batch["memory_before"]["allocated_memory"]
            assert peak >= 47 << 20, batch  # the input and two outputs
            assert model.calls.item() == 0, model.calls
            assert model[0].weight.grad is None
            assert torch.equal(state, torch.cuda.get_rng_state())
            """,
            prelude=ON_GPU + BLOCKS,
        )
        found = rows(run.scopes(), *SCOPES[0])
        assert found == SCOPES[1:], found
