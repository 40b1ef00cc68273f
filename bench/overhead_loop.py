"""`overhead_loop.py KIND SIZE [marked]`: a training loop, for `stepscope ab` to time."""

import gc
import itertools
import os
import sys
from collections.abc import Callable

os.environ["OMP_NUM_THREADS"] = "1"


def with_torch(layers: int, width: int, rows: int) -> Callable[[], object]:
    import torch
    from torch import nn

    hidden = [part for _ in range(layers) for part in (nn.Linear(width, width), nn.ReLU())]
    model = nn.Sequential(*hidden, nn.Linear(width, 10))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    batches = [(torch.randn(rows, width), torch.randint(10, (rows,))) for _ in range(8)]
    loader = iter(torch.utils.data.DataLoader(batches * 100_000, batch_size=None))  # type: ignore[arg-type]

    def step() -> float:
        inputs, labels = next(loader)
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        return loss.item()

    return step


def with_jax(rows: int) -> Callable[[], object]:
    import jax
    import jax.numpy as jnp

    inputs, state = jnp.ones((rows, 512)), [jnp.eye(512)]

    @jax.jit
    def update(weights: jax.Array, batch: jax.Array) -> tuple[jax.Array, jax.Array]:
        loss, slope = jax.value_and_grad(lambda own: jnp.tanh(batch @ own).var())(weights)
        return weights - 1e-3 * slope, loss

    def step() -> float:
        state[0], loss = update(state[0], inputs)
        return float(loss)

    return step


def main() -> None:
    kind, size = sys.argv[1], int(sys.argv[2])
    step = (
        with_jax(size)
        if kind == "jax"
        else with_torch(*{"deep": (500, 8), "wide": (2, 384)}[kind], size)
    )
    gc.collect()  # else one side walks the set-up's objects in its warm-up, and the other later
    if "marked" in sys.argv:  # so that `ab` can hold a program that is not recorded
        from stepscope import mark_step

        for _ in itertools.count():
            step()
            mark_step()
    while True:
        step()


if __name__ == "__main__":
    main()
