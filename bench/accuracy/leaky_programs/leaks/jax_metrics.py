"""A JAX loop keeps each step's gradients for a plot."""

import jax
import jax.numpy as jnp
from training import FIXED, truth

truth("arrays_kept", "history", 256 * 256 * 4, "update")


@jax.jit
def update(weights: jax.Array, batch: jax.Array) -> tuple[jax.Array, jax.Array]:
    gradient = jax.grad(lambda w: jnp.tanh(batch @ w).sum())(weights)
    return weights - 0.01 * gradient, gradient


weights, batch, history = jnp.ones((256, 256)), jnp.ones((2048, 256)), []
for _ in range(400):
    weights, gradient = update(weights, batch)
    history.append(float(gradient[0, 0]) if FIXED else gradient.block_until_ready())  # CAUSE
