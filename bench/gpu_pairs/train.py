"""A small GPT, trained as users do, with a flag for each common fault. It prints its step time."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

_UNTIMED = 60  # steps, in which it warms up and an operator window may open

parser = argparse.ArgumentParser(description=__doc__)
_VALUES = {"width": 768, "layers": 6, "batch": 32, "length": 512, "steps": 160, "log_every": 20}
_VALUES |= {"loader_ms": 0, "workers": 0, "pause_ms": 0, "upload_mb": 0}
for flag, default in _VALUES.items():
    parser.add_argument("--" + flag.replace("_", "-"), type=int, default=default)
for flag in ("pin", "empty-cache", "graph", "clip-loop", "clip", "blocking"):
    parser.add_argument("--" + flag, action="store_true")
parser.add_argument("--precision", choices=("bf16", "tf32", "fp32"), default="bf16")
parser.add_argument("--device", default="cuda")
options = parser.parse_args()
if options.blocking:
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"  # which CUDA reads when it starts
_VOCABULARY = 16 * options.width
Update = Callable[[Tensor], Tensor]


def work_for(milliseconds: float) -> None:
    end = time.perf_counter() + milliseconds / 1000
    while time.perf_counter() < end:
        pass


class Batches(torch.utils.data.Dataset[Tensor]):
    def __len__(self) -> int:
        return int(options.steps)

    def __getitem__(self, index: int) -> Tensor:
        work_for(options.loader_ms)
        return torch.randint(_VOCABULARY, (options.batch, options.length))


def make_model() -> nn.Module:
    width = options.width
    blocks = [
        nn.TransformerEncoderLayer(width, width // 64, 4 * width, dropout=0, batch_first=True)
        for _ in range(options.layers)
    ]
    return nn.Sequential(nn.Embedding(_VOCABULARY, width), *blocks, nn.Linear(width, _VOCABULARY))


model = make_model().to(options.device)
optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=options.graph)
torch.set_float32_matmul_precision("high" if options.precision == "tf32" else "highest")


def update(tokens: Tensor) -> Tensor:
    with torch.autocast(options.device, torch.bfloat16, enabled=options.precision == "bf16"):
        loss = functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    gradients = [each.grad for each in model.parameters() if each.grad is not None]
    if options.clip_loop:
        norm = sum(gradient.norm().item() ** 2 for gradient in gradients) ** 0.5
        torch._foreach_mul_(gradients, min(1.0, 1 / norm))
    elif options.clip:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def captured(tokens: Tensor) -> Update:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            update(tokens)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = update(tokens)

    def replay(others: Tensor) -> Tensor:
        tokens.copy_(others)
        graph.replay()
        return loss

    return replay


def clock() -> float:
    if options.device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def main() -> None:
    pinned = options.device == "cuda"
    loader = torch.utils.data.DataLoader(
        Batches(), None, num_workers=options.workers, pin_memory=pinned
    )
    images = torch.zeros(
        options.upload_mb << 20, dtype=torch.uint8, pin_memory=pinned and options.pin
    )
    train: Update = update
    began = 0.0
    for step, batch in enumerate(loader):
        if step == _UNTIMED:
            began = clock()
        tokens = batch.to(options.device, non_blocking=True)
        if options.upload_mb:
            images.to(options.device, non_blocking=options.pin)
        if options.graph and step == 0:
            train = captured(tokens)
        loss = train(tokens)
        if options.empty_cache:
            torch.cuda.empty_cache()
        if step % 10 == 5:
            work_for(options.pause_ms)
        if step % options.log_every == 0:
            loss.item()
    print((clock() - began) / (options.steps - _UNTIMED))


if __name__ == "__main__":
    main()
