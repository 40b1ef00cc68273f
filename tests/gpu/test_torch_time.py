import json
import statistics

from gpu_case import GpuCase, assert_near
from support import command, rows, samples, unavailable


class DeviceTime(GpuCase):
    def test_known_kernels_agree_with_torchs_events_and_nothing_waits(self):
        run = self.record("""
            spin(1000)
            pairs = []
            for _ in ss.steps(range(20)):
                start = event()
                with ss.scope("outer", device=True):
                    spin(2)
                    with ss.scope("inner", device=True):
                        spin(8)
                pairs.append((start, event()))
            assert busy()
            torch.cuda.synchronize()
            ss.event("torch", ms=[start.elapsed_time(end) for start, end in pairs])
        """)
        theirs = json.loads(rows(run.events(), "args")[0])["ms"]
        times = rows(run.scopes(), "name", "device_ns")
        ours = [ns / 1e6 for name, ns in times if name == "outer"]
        for own, bracket in zip(ours, theirs, strict=True):
            assert 0 <= bracket - own < 0.03, (own, bracket)
        assert_near(statistics.median(ns for name, ns in times if name == "inner"), 8e6, 2e5)
        assert_near(rows(run.steps(), "device_ns")[5], 10e6, 3e5)
        print(command("report", self.path).stdout)

    def test_starts_are_on_the_hosts_clock(self):
        for connections in (8, 1):
            run = self.record(
                """
                for _ in range(30):
                    with ss.scope("idle", device=True, sync=True):
                        spin(100)
                """,
                CUDA_DEVICE_MAX_CONNECTIONS=connections,
            )
            scopes = run.scopes().to_pylist()[1:]
            lead = [s["device_start_ns"] - s["start_ns"] for s in scopes]
            lag = [
                s["start_ns"] + s["duration_ns"] - s["device_start_ns"] - s["device_ns"]
                for s in scopes
            ]
            error = statistics.median(s["device_start_error_ns"] for s in scopes)
            print(f"{connections} queues: {min(lead)=} {max(lead)=} {min(lag)=} {error=} ns")
            assert 0 <= statistics.median(lead) < 200_000
            assert abs(statistics.median(lag)) < 200_000

    def test_graph_capture(self):
        run = self.record("""
            x = torch.zeros((), device="cuda")
            x += 0
            for mode in ("global", "thread_local", "relaxed"):
                graph = torch.cuda.CUDAGraph()
                side = torch.cuda.Stream()
                with torch.cuda.graph(graph, capture_error_mode=mode):
                    with torch.cuda.stream(side), ss.scope("beside", device=True):
                        ss.metric("beside", x)
                    with ss.scope("captured", device=True, memory="peak", sync=True):
                        spin(5)
                        x += 1
                        ss.metric("captured", x)
                    time.sleep(1.2)  # for a poll, an anchor and a sample
                    ss.flush()
                spin(50)
                with ss.scope("replay", device=True):
                    graph.replay()
            assert x.item() == 3
        """)
        for name, ns in rows(run.scopes(), "name", "device_ns"):
            assert (ns is None) == (name == "captured")
            if name == "replay":
                assert_near(ns, 5e6, 3e5)
        assert rows(run.metrics(), "name", "value") == [("beside", n) for n in (0, 1, 2)]

    def test_a_metric_does_not_wait_and_keeps_its_value(self):
        run = self.record("""
            kinds = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.bool)
            values = {str(kind): torch.zeros(1, dtype=kind, device="cuda") for kind in kinds}
            for value in values.values():
                value.fill_(0)
            torch.cuda.synchronize()
            spin(1000)
            for number in ss.steps(range(2)):
                for name, value in values.items():
                    ss.metric(name, value.fill_(number))
                    value.fill_(7)
                assert busy()
            ss.metric("needs gradient", torch.ones(1, device="cuda", requires_grad=True) * 2.5)
            from stepscope.frameworks._torch import _copy_with_torch
            spin(100)
            _copy_with_torch(values["torch.float32"], ("through torch", "", 0))
        """)
        first, second = run.steps().to_pylist()
        names = [name for name in first if name.startswith("torch.")]
        assert [(first[name], second[name]) for name in names] == [(0, 1)] * 5
        assert (second["needs gradient"], second["through torch"]) == (2.5, 7)

    def test_fork_after_enabling_and_before_cuda(self):
        run = self.record(
            """
            import torch
            ss.start("run")
            with ss.step(), ss.scope("parent", device=True, memory="peak", sync=True):
                time.sleep(1.5)
            assert not torch.cuda.is_initialized()
            import warnings
            warnings.simplefilter("error", DeprecationWarning)
            print("threads:", [open(f"/proc/self/task/{t}/comm").read().strip()
                               for t in os.listdir("/proc/self/task")])
            if os.fork() == 0:
                torch.cuda._sleep(1000)
                with ss.scope("child", device=True):
                    torch.cuda._sleep(1_000_000)
                os._exit(0)
            assert os.wait()[1] == 0
            """,
            prelude="",
            CUDA_VISIBLE_DEVICES=0,
        )
        assert [ns is not None for ns in rows(run.scopes(), "device_ns")] == [False, True]
        readings = rows(run.samples(), "name", "pid")
        assert len({pid for name, pid in readings if name == "gpu0_power_watts"}) == 2

    def test_workers_forked_after_cuda(self):
        run = self.record("""
            class Data(torch.utils.data.Dataset):
                def __len__(self): return 40
                def __getitem__(self, index):
                    with ss.scope("load", device=True, memory=True, sync=True):
                        return torch.ones(8)
            loader = torch.utils.data.DataLoader(Data(), 4, num_workers=2, pin_memory=True)
            for _ in range(3):
                for batch in ss.steps(loader):
                    with ss.scope("train", device=True):
                        ss.metric("loss", batch.cuda(non_blocking=True).sum())
        """)
        assert rows(run.steps(), "loss") == [32] * 30
        assert None not in rows(run.steps(), "device_ns")
        assert {p["ending"]["state"] for p in run.info()["processes"]} == {"finished"}

    def test_a_failed_kernel_is_the_programs_own_error(self):
        run = self.record(
            """
            x, index = torch.ones(2, device="cuda"), torch.tensor([1], device="cuda")
            x[index], index.fill_(9)
            spin(200)
            with ss.scope("fails", device=True):
                ss.metric("lost", x[index])
            time.sleep(0.5)
            torch.cuda.synchronize()
            """,
            status=1,
        )
        assert "device-side assert" in run.info()["processes"][0]["ending"]["message"]
        assert rows(run.scopes(), "device_ns") == [None]
        assert "assert" in unavailable(self.path)["device_time"]

    def test_the_sampler_reads_this_gpu(self):
        run = self.record("""
            print(torch.cuda.get_device_properties(0).uuid)
            kept = torch.empty(4 * 10**9, dtype=torch.uint8, device="cuda")
            with ss.step(), ss.scope("spin", sync=True):
                spin(3500)
        """)
        assert self.output.strip() in run.info()["processes"][0]["devices"]["gpu0"]
        found = samples(self.path)
        assert max(found["gpu0_utilization_percent"]) > 90, found
        assert max(found["gpu0_memory_used_bytes"]) > 4e9
        watts = statistics.mean(found["gpu0_power_watts"])
        assert_near(sum(found["gpu0_energy_joules"]), 3.5 * watts, watts)
        assert "gpu0_pcie_sent_bytes_per_second" in found
        print(command("doctor").stdout)
