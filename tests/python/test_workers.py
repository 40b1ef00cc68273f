"""A DataLoader's workers, as their parent's capture has them."""

import pytest

import stepscope as ss
from support import PRELUDE, command, report, samples

LOADER = (
    PRELUDE
    + """
import torch
class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 120
    def __getitem__(self, index):
        return load(self, index)
def train(epochs=1, dataset=None, **options):
    ss.start("run", auto=True)
    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = torch.utils.data.DataLoader(dataset or Samples(), num_workers=2, **options)
    for _ in range(epochs):
        for _ in loader:
            model(torch.ones(4)).sum().backward()
            optimizer.step()
"""
)


def finding(path, kind):
    return next(each for each in ss.open(path).findings() if each["kind"] == kind)


@pytest.mark.parametrize("context", ["fork", "spawn", "forkserver"])
def test_a_wait_for_data_names_the_workers_line(programs, path, context):
    source = f"""
        def load(dataset, index):
            time.sleep(0.03)
            return index
        if __name__ == "__main__":
            train(multiprocessing_context="{context}")
    """
    programs.run(source, prelude=LOADER)
    wait = finding(path, "input_wait")
    assert wait["where"].endswith(" load")
    assert wait["evidence"]["waits_at"].endswith(" train")
    assert report(path)["worker_lines"][0]["where"] == wait["where"]


def test_short_lived_workers_write_no_files_and_are_counted(programs, path):
    source = """
        load = lambda dataset, index: index
        def collate(batch):
            time.sleep(0.04)
            return batch
        train(epochs=6, batch_size=10, collate_fn=collate)
    """
    programs.run(source, prelude=LOADER)
    assert len([*path.iterdir()]) == 1
    read = samples(path)
    assert sum(read["workers_started"]) == 12
    assert sum(read["workers_cpu_ns"]) > 0
    assert 0 < max(read["worker1_private_bytes"]) < max(read["workers_private_bytes"])
    assert max(read["shm_used_bytes"]) <= max(read["shm_size_bytes"])
    text = " ".join(command("report", path).stdout.split())
    assert "12 started, up to 2 to a loader" in text
    assert " collate." in text


@pytest.mark.parametrize(
    ("death", "said"),
    [
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
        ("os._exit(7)", "exited with status 7"),
    ],
)
def test_a_worker_that_dies_is_named_with_its_cause_and_line(programs, path, death, said):
    source = f"""
        def load(dataset, index):
            if index == 51:
                time.sleep(0.5); {death}
            return index
        train()
    """
    programs.run(source, prelude=LOADER, status=1)
    (found,) = report(path)["processes"][0]["worker_deaths"]
    assert found["worker"] == 1
    assert found["frames"][0].endswith(" load")
    assert f"of rank 0 {said}" in " ".join(command("report", path).stdout.split())


def test_a_hang_has_the_stuck_workers_stack_first(programs, path):
    source = """
        def load(dataset, index):
            if index == 51:
                time.sleep(6)
                os.kill(os.getppid(), 9)
                os._exit(0)
            return index
        train()
    """
    programs.run(source, prelude=LOADER, status=-9)
    hang = finding(path, "hang")
    assert hang["where"].endswith(" load")
    assert "loader worker 1" in hang["summary"]
    assert hang["stacks"][0]["thread"].startswith("loader worker 1")


def test_copy_on_write_names_the_datasets_list(programs, path):
    source = """
        def load(dataset, index):
            time.sleep(0.04)
            return sum(map(len, dataset.names[index * 5000 : (index + 1) * 5000]))
        dataset = Samples()
        dataset.names = [f"{index:0>400}" for index in range(600_000)]
        train(dataset=dataset)
    """
    programs.run(source, prelude=LOADER)
    growth = finding(path, "memory_growth")
    assert (growth["cause"], growth["evidence"]["holder"]) == ("copy_on_write", "self.names")
    assert 200e6 < growth["evidence"]["bytes"] < 400e6


def test_a_leak_in_the_workers_has_its_holder(programs, path):
    source = """
        def load(dataset, index):
            time.sleep(0.07)
            dataset.decoded[index] = torch.ones(400_000)
            return index
        dataset = Samples()
        dataset.decoded = {}
        train(dataset=dataset)
    """
    programs.run(source, prelude=LOADER)
    growth = finding(path, "memory_growth")
    assert (growth["cause"], growth["evidence"]["holder"]) == ("worker_leak", "self.decoded")
