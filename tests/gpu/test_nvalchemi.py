import json
import statistics

from gpu_case import GpuCase, assert_near
from support import rows

PROGRAM = """
import contextlib, io, json, types
from stepscope import StageTimer
from stepscope.compat.nvalchemi import DynamicsStage as Stage, ProfilerHook
found = {}

hook = ProfilerHook("step")
batch = types.SimpleNamespace(device=torch.device("cuda", 0))
context = types.SimpleNamespace(batch=batch, global_rank=0)
side = torch.cuda.Stream()
spin(1500)
with torch.cuda.stream(side):
    spin(500)
    for context.step_count in range(10):
        hook(context, Stage.BEFORE_STEP)
        spin(4)
        hook(context, Stage.AFTER_STEP)
    found["busy in the loop"] = busy()
hook.close()
found["other stream busy after close"] = busy()
found["seconds"] = hook.timings[Stage.AFTER_STEP]
torch.cuda.synchronize()

x = torch.zeros((), device="cuda")
x += 0
timer = StageTimer(["a", "b"], "graph", device=True)
graph = torch.cuda.CUDAGraph()
spin(300)
timer.mark("a"), timer.mark("b")  # still waiting when the capture begins
with contextlib.redirect_stderr(io.StringIO()) as said, torch.cuda.stream(side):
    graph.capture_begin()
    timer.mark("a")
    x += 1
    timer.mark("b")
    reader = threading.Thread(target=timer.summary)
    reader.start(), reader.join()
    graph.capture_end()
timer.mark("a"), graph.replay(), timer.mark("b")
timer.close()
times = timer.summary()["a->b"]
found["graph"] = [x.item(), times["calls"], times["device_calls"], "captured" in said.getvalue()]
print(json.dumps(found))
"""


class Stages(GpuCase):
    def test_events_time_the_stream_without_waiting_and_spare_a_capture(self):
        run = self.record(PROGRAM)
        found = json.loads(self.output)
        assert found["busy in the loop"], found
        assert found["other stream busy after close"], found
        assert len(found["seconds"]) == 10, found
        assert_near(statistics.median(found["seconds"]), 0.004, 0.0004)
        assert found["graph"] == [1, 3, 2, True], found
        recorded = rows(run.scopes(steps="dynamics:"), "device_ns")
        assert None not in recorded, recorded
        assert_near(statistics.median(recorded), 4e6, 4e5)
