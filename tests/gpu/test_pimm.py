import gzip
import json

from gpu_case import GpuCase

PROGRAM = """
import json, pickle, types, torch
from stepscope.compat.pimm import RuntimeProfiler

class Model(torch.nn.Sequential):
    def forward(self, batch):
        torch.empty(batch["bytes"], dtype=torch.uint8, device="cuda")
        return {"loss": super().forward(batch["views"][0]).float().square().mean()}

model = Model(torch.nn.Linear(64, 64), torch.nn.BatchNorm1d(64), torch.nn.Dropout()).cuda()
log = []

def profile(folder, size):
    hook = RuntimeProfiler()
    hook.trainer = types.SimpleNamespace(
        model=model,
        optimizer=torch.optim.AdamW(model.parameters()),
        scaler=torch.GradScaler("cuda", init_scale=2),
        train_loader=[{"views": [torch.ones(8, 64).cumsum(0)], "bytes": size}],
        cfg=types.SimpleNamespace(save_path=folder, enable_amp=True, amp_dtype="float16"),
        logger=types.SimpleNamespace(info=log.append),
    )
    hook.before_train()

def state():
    values = [value.tolist() for value in model.state_dict().values()]
    return values, torch.cuda.get_rng_state().tolist(), [p.grad is None for p in model.parameters()]

def actions(path):
    with open(path, "rb") as file:
        return sorted({entry["action"] for entry in pickle.load(file)["device_traces"][0]})

ss.start("run")
before = state()
profile("fine", 1)
found = {"table": log[-1], "fine": actions("fine/memory_snapshot.pickle")}
os.environ["RANK"] = "1"
try:
    profile("full", 1 << 42)
except torch.OutOfMemoryError:
    found["full"] = actions("full/memory_snapshot.rank1.pickle")
found |= {"unchanged": state() == before, "history": torch._C._cuda_isHistoryEnabled()}
with open("found.json", "w") as file:
    json.dump(found, file)
"""


class Rehearsal(GpuCase):
    def test_kernels_and_memory_are_saved_and_nothing_is_changed(self):
        self.record(PROGRAM, prelude="")
        found = json.loads((self.folder / "found.json").read_text())
        assert "Self CUDA" in found["table"], found
        assert "alloc" in found["fine"], found
        assert "oom" in found.get("full", ()), found
        assert (found["unchanged"], found["history"]) == (True, False), found
        (trace,) = self.folder.glob("fine/logdir/*.pt.trace.json.gz")
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
        categories = {event.get("cat") for event in events}
        assert "kernel" in categories, categories
