"""Five ordinary loops. Each tells `plan` where it is, and that is where faults happen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

import stepscope as ss

from .plan import Plan


class Batches(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    def __init__(self, plan: Plan, *shape: int) -> None:
        self.plan = plan
        self.inputs = torch.randn(8, *shape)
        self.labels = torch.randint(10, (8, shape[0]))

    def __len__(self) -> int:
        return self.plan.steps

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        self.plan.at("data", index)
        return self.inputs[index % 8] * 0.5, self.labels[index % 8]


class Visit(nn.Module):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan = plan

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled():
            self.plan.at("compute")
        return x


def _train(plan: Plan, model: nn.Module, optimizer: Any, loader: DataLoader[Any]) -> None:
    plan.state = model.state_dict()
    for inputs, labels in plan.loop(loader):
        plan.at("top")
        loss = nn.functional.cross_entropy(model(inputs), labels) * plan.loss_factor()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        plan.at("bottom")


def mlp(plan: Plan) -> None:
    layers = [nn.Linear(256, 512), nn.ReLU(), Visit(plan), nn.Linear(512, 512), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(512, 10))
    loader = DataLoader(Batches(plan, 128, 256), batch_size=None)
    _train(plan, model, torch.optim.Adam(model.parameters(), 1e-5), loader)


def cnn(plan: Plan) -> None:
    """Its loader has a worker."""
    model = nn.Sequential(
        *(nn.Conv2d(3, 24, 3), nn.BatchNorm2d(24), nn.ReLU(), Visit(plan)),
        *(nn.Conv2d(24, 48, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        nn.Linear(48, 10),
    )
    loader = DataLoader(
        Batches(plan, 14, 3, 24, 24), batch_size=None, num_workers=1, multiprocessing_context="fork"
    )
    _train(plan, model, torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9), loader)


def gpt(plan: Plan) -> None:
    """No loader; gradients accumulate, and it evaluates now and then."""
    block = nn.TransformerEncoderLayer(64, 4, 256, dropout=0, batch_first=True)
    model = nn.Sequential(nn.Embedding(96, 64), Visit(plan), block, nn.Linear(64, 96))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    text = torch.randint(96, (4096,))
    plan.state = model.state_dict()

    def loss_of_batch() -> torch.Tensor:
        rows = text[torch.randint(4000, (6, 1)) + torch.arange(49)]
        return nn.functional.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())

    for step in plan.loop(range(plan.steps)):
        plan.at("top")
        for _ in range(2):
            torch.autograd.backward(loss_of_batch() * plan.loss_factor())
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        plan.at("bottom")
        if step % 150 == 149:
            with torch.no_grad():
                loss_of_batch()


def simulation(plan: Plan) -> None:
    """NumPy, with its own marks."""
    positions = np.random.default_rng(0).random((3, 400))
    field = np.random.default_rng(1).random((256, 256))
    for _ in plan.loop(range(plan.steps)):
        plan.at("top")
        with ss.step(name="train"):
            with ss.scope("read", "data"):
                plan.at("data", plan.step)
            with ss.scope("forces"):
                apart = positions[:, :, None] - positions[:, None, :]
                forces = (apart * np.exp(-(apart**2).sum(0))).sum(2)
                plan.at("compute")
            with ss.scope("field"):
                field = np.fft.irfft2(np.fft.rfft2(field))
            positions += 1e-6 * forces
            ss.metric("energy", float((forces**2).sum()) * plan.loss_factor())
        plan.at("bottom")


def jax_mlp(plan: Plan) -> None:
    import jax
    import jax.numpy as jnp

    def loss_of(weights: list[Any], x: Any) -> Any:
        for layer in weights:
            x = jnp.tanh(x @ layer)
        return (x**2).mean()

    @jax.jit
    def update(weights: list[Any], x: Any) -> tuple[list[Any], Any]:
        loss, gradients = jax.value_and_grad(loss_of)(weights, x)
        return [w - 1e-3 * g for w, g in zip(weights, gradients, strict=True)], loss

    random = np.random.default_rng(0)
    weights = [jnp.asarray(random.normal(0, 0.05, (384, 384)), "float32") for _ in range(3)]
    inputs = random.normal(size=(192, 384)).astype("float32")

    def batches() -> Iterator[Any]:
        for index in range(plan.steps):
            plan.at("data", index)
            yield inputs

    for batch in plan.loop(ss.steps(batches(), name="train")):
        plan.at("top")
        with ss.scope("update"):
            weights, loss = update(weights, batch)
            ss.metric("loss", float(loss) * plan.loss_factor())
            plan.at("compute")
        plan.at("bottom")


PROGRAMS: dict[str, Callable[[Plan], None]] = {
    program.__name__: program for program in (mlp, cnn, gpt, simulation, jax_mlp)
}
