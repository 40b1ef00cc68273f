"""What holds a GPU's memory, and why it ran out."""

from gpu_case import GpuCase, assert_near
from support import report

TRAINING = """
    ss.start("run", auto=True)
    torch.cuda.set_per_process_memory_fraction(2e9 / torch.cuda.mem_get_info()[1])
    model = torch.nn.Sequential(torch.nn.Linear(1024, 4096), torch.nn.Tanh()).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    kept = []
    def step(rows):
        output = model(torch.ones(rows, 1024, device="cuda"))
        output.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(0.01)
        return output.detach()
"""


class Census(GpuCase):
    def failure(self):
        return report(self.path)["out_of_memory"][-1]["args"]

    def test_a_leak_has_its_holder_and_the_census_does_not_wait(self):
        run = self.record(
            TRAINING
            + """
    for _ in range(20):
        step(64)
    spin(20_000)
    for _ in range(60):
        with torch.no_grad():
            kept.append(model(torch.ones(256, 1024, device="cuda")))
        time.sleep(0.05)
    assert busy(), "something has waited for the device"
"""
        )
        (leak,) = (each for each in run.findings() if each["evidence"].get("source") == "cuda0")
        assert (leak["cause"], leak["evidence"]["holder"]) == ("device_arrays_kept", "kept")
        assert_near(leak["evidence"]["bytes_per_step"], 256 * 4096 * 4, 4e5)

    def test_the_peak_is_split_and_running_out_by_growth_names_the_holder(self):
        self.record(
            TRAINING
            + """
    try:
        while True:
            kept.append(step(512))
    except torch.OutOfMemoryError:
        pass
"""
        )
        failure = self.failure()
        assert (failure["cause"], failure["holders"][0]["holder"]) == ("growth", "kept")
        peak = report(self.path)["processes"][0]["memory_peak"]
        for split in (failure["split"], peak["split"]):
            assert split["parameters"] == 4 * 4096 * 1025
            assert_near(split["optimizer_state"], 2 * split["parameters"], 1024)
        assert peak["source"] == "cuda:0"

    def test_one_large_batch_is_told_from_growth(self):
        self.record(
            TRAINING
            + """
    try:
        for rows in [512] * 30 + [200_000]:
            step(rows)
    except torch.OutOfMemoryError:
        pass
"""
        )
        assert self.failure()["cause"] == "large_batch"
