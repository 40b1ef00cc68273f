"""DistributedDataParallel on CPUs. It has no line of stepscope.

    stepscope run -o runs/ddp -- torchrun --nproc-per-node 2 examples/ddp.py --slow-rank 1

The report names rank 1 as the straggler, and its data as the cause.
"""

from __future__ import annotations

import argparse
import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Shard(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    def __init__(self, batches: int, latency: float) -> None:
        self.batches = batches
        self.latency = latency

    def __len__(self) -> int:
        return self.batches

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        if self.latency:
            time.sleep(self.latency)  # a slow disk
        inputs = torch.randn(256, 128)
        return inputs, inputs[:, :10].argmax(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--slow-rank", type=int, help="this rank's data is late")
    parser.add_argument("--store", default="env://", help="where the ranks meet")
    options = parser.parse_args()

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", options.store, rank=rank, world_size=ranks)
    torch.manual_seed(rank)
    layers = [nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    shard = Shard(options.steps, 0.02 if rank == options.slow_rank else 0)
    for inputs, labels in DataLoader(shard, batch_size=None):
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if rank == 0:
        print(f"loss: {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
