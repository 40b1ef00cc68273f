"""Trains a small network to tell three spirals apart, with NumPy alone.

python examples/numpy_demo.py && stepscope report runs/demo
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

import stepscope as ss

Array = NDArray[np.float32]
Batch = tuple[Array, NDArray[np.int64]]

CLASSES = 3
WIDTHS = (2, 256, 256, CLASSES)
BATCH_SIZE = 512
EPOCHS = 6
STEPS_PER_EPOCH = 100


def spirals(random: np.random.Generator, batches: int) -> Iterator[Batch]:
    for _ in range(batches):
        labels = random.integers(CLASSES, size=BATCH_SIZE)
        radius = random.random(BATCH_SIZE)
        angle = 5 * radius + 2 * np.pi * labels / CLASSES + random.normal(0, 0.2, BATCH_SIZE)
        points = np.stack([radius * np.sin(angle), radius * np.cos(angle)], axis=1)
        yield points.astype(np.float32), labels


class Network:
    def __init__(self, random: np.random.Generator) -> None:
        self.parameters: list[Array] = []
        for inputs, outputs in pairwise(WIDTHS):
            weights = random.normal(0, np.sqrt(2 / inputs), (inputs + 1, outputs))
            self.parameters.append(weights.astype(np.float32))  # the last row is the bias
        self.velocities = [np.zeros_like(parameter) for parameter in self.parameters]

    @ss.profile("forward")
    def forward(self, points: Array) -> list[Array]:
        """Each layer's input, and then the class probabilities."""
        values = [points]
        for index, parameter in enumerate(self.parameters):
            inputs, weights = values[-1], parameter[:-1]
            moved = inputs.nbytes + weights.nbytes + 4 * len(inputs) * weights.shape[1]
            with ss.scope("matmul", flops=2 * len(inputs) * weights.size, bytes=moved):
                outputs = inputs @ weights + parameter[-1]
            values.append(np.maximum(outputs, 0) if index < len(WIDTHS) - 2 else outputs)
        with ss.scope("softmax"):
            scores = np.exp(values[-1] - values[-1].max(axis=1, keepdims=True))
            values[-1] = scores / scores.sum(axis=1, keepdims=True)
        return values

    @ss.profile("backward")
    def backward(self, values: list[Array], labels: NDArray[np.int64]) -> list[Array]:
        error = (values[-1] - np.eye(CLASSES, dtype=np.float32)[labels]) / len(labels)
        gradients: list[Array] = []
        for parameter, inputs in zip(self.parameters[::-1], values[-2::-1], strict=True):
            gradients.insert(0, np.vstack([inputs.T @ error, error.sum(axis=0)]))
            error = (error @ parameter[:-1].T) * (inputs > 0)
        return gradients

    @ss.profile("optimizer")
    def update(self, gradients: list[Array]) -> None:
        for parameter, velocity, gradient in zip(
            self.parameters, self.velocities, gradients, strict=True
        ):
            velocity[:] = 0.9 * velocity + gradient
            parameter -= 0.02 * velocity


def main() -> None:
    recording = ss.start("runs/demo", tags={"batch_size": BATCH_SIZE})
    random = np.random.default_rng(0)
    network = Network(random)
    for _ in range(EPOCHS):
        for points, labels in ss.steps(spirals(random, STEPS_PER_EPOCH), name="train"):
            values = network.forward(points)
            network.update(network.backward(values, labels))
            ss.metric("loss", -np.log(values[-1][np.arange(len(labels)), labels]).mean())
            ss.work(len(labels), "samples")
        for points, labels in ss.steps(spirals(random, 10), name="eval"):
            ss.metric("accuracy", (network.forward(points)[-1].argmax(axis=1) == labels).mean())
        with ss.scope("save", "checkpoint"):
            np.savez(recording.path / "weights.npz", *network.parameters)


if __name__ == "__main__":
    main()
