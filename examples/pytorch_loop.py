"""A PyTorch loop whose DataLoader workers record into the same run.

python examples/pytorch_loop.py && stepscope report runs/pytorch
"""

from __future__ import annotations

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import stepscope as ss

SIDE = 24
CLASSES = 4
EPOCHS = 2


class Stripes(Dataset[tuple[torch.Tensor, int]]):
    """Noisy stripes, labelled by their direction."""

    def __len__(self) -> int:
        return 2048

    @ss.profile("draw", cat="data")
    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        label = index % CLASSES
        angle = torch.tensor(label * torch.pi / CLASSES)
        axis = torch.arange(SIDE)
        phase = axis[:, None] * angle.cos() + axis[None, :] * angle.sin() + 6 * torch.rand(())
        return (phase.sin() + torch.randn(SIDE, SIDE))[None], label


def main() -> None:
    ss.start("runs/pytorch")
    torch.manual_seed(0)
    loader = DataLoader(Stripes(), batch_size=32, shuffle=True, num_workers=2)
    model = nn.Sequential(
        nn.Conv2d(1, 16, 5),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(16, CLASSES),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    for _ in range(EPOCHS):
        for images, labels in ss.steps(loader, name="train"):
            with ss.scope("forward"):
                loss = nn.functional.cross_entropy(model(images), labels)
            with ss.scope("backward"):
                torch.autograd.backward(loss)
            with ss.scope("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            ss.metric("loss", loss)
            ss.work(len(labels), "images")


if __name__ == "__main__":
    main()
