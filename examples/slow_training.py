"""A PyTorch loop with four faults in it: stepscope run examples/slow_training.py"""

import gc
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import stepscope as ss

STEPS = 900


class Shards(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        if 520 <= index < 640:
            time.sleep(0.006)  # one shard is on slow storage
        inputs = torch.randn(128, 256)
        return inputs, inputs[:, :10].argmax(1)


def upload_metrics() -> None:
    time.sleep(0.04)


def main() -> None:
    torch.set_num_threads(1)
    layers = [nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10)]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    history = []
    for step, (inputs, labels) in enumerate(DataLoader(Shards(), batch_size=None)):
        outputs = model(inputs)
        loss = nn.functional.cross_entropy(outputs, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        ss.metric("accuracy", (outputs.argmax(1) == labels).float().mean())
        history.append(inputs)  # never let go
        if step % 100 == 50:
            upload_metrics()
        if step % 400 == 399:
            gc.collect()


if __name__ == "__main__":
    main()
