"""`backpropagated_loss` is the loss as the program would print it."""

import math
import warnings

import pytest
import torch
from torch.distributed.fsdp.sharded_grad_scaler import ShardedGradScaler

import stepscope as ss
from support import report, rows, unavailable


def recorded(path, *passes):
    """Each is one step, and gets a weight of 1."""
    with ss.start(path, auto=True):
        for each in ss.steps(passes):
            each(torch.ones((), requires_grad=True))
    assert not [name for name in unavailable(path) if name.startswith("auto")]
    return [row.get("backpropagated_loss") for row in ss.open(path).steps().to_pylist()]


class Tagged(torch.Tensor):
    pass


def test_any_tensor_of_one_element_is_a_loss(path):
    assert recorded(
        path,
        lambda w: (w * 2).reshape(1).backward(),
        lambda w: (w * 3).reshape(1, 1).bfloat16().backward(),
        lambda w: (w * 4).as_subclass(Tagged).backward(),
        lambda w: torch.autograd.backward([w * 2, (w * 3).reshape(1)]),
        lambda w: (w * 6).backward(gradient=torch.tensor(0.5)),
        lambda w: torch.nn.Parameter(torch.tensor([7.0])).backward(),
        lambda w: w.expand(2).backward(torch.ones(2)),
        lambda w: torch.autograd.grad(w * 8, w),
        lambda w: torch.ones((), device="meta", requires_grad=True).backward(),
    ) == [2, 3, 4, 5, 6, 7, None, None, None]


def test_a_loss_is_read_as_item_would_read_it(path):
    def imaginary(w):
        return torch.complex(w * 0, w * 5).conj().imag  # its sign is a flag, and not in memory

    assert recorded(
        path,
        lambda w: (w * torch.arange(4))[3].backward(),
        lambda w: imaginary(w).backward(),
        lambda w: (w.double() / 3).backward(),
        lambda w: (w * 0.1).backward(),
        lambda w: (w * 0).backward(),
    ) == [3, -5, 1 / 3, torch.tensor(0.1).item(), 0]


def test_a_loss_of_shape_one_that_turns_nan_is_found(path):
    recorded(path, *[lambda w, n=n: (w * n).reshape(1).backward() for n in (1, 2, math.nan)])
    (finding,) = [f for f in report(path)["findings"] if f["kind"] == "nonfinite_metric"]
    assert "NaN in step 2" in finding["summary"]


class OwnScaler(torch.amp.GradScaler):
    def scale(self, outputs):
        return super().scale(outputs)


def old_cuda_scaler():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        scaler = torch.cuda.amp.GradScaler()
    scaler.__dict__.update(vars(torch.amp.GradScaler("cpu")))  # it turns itself off without CUDA
    return scaler


@pytest.mark.parametrize("shape", [(), (1,)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize(
    "make_scaler",
    [
        lambda: torch.amp.GradScaler("cpu", init_scale=3000.0),
        lambda: torch.amp.GradScaler("cpu", enabled=False),
        lambda: ShardedGradScaler("cpu"),
        lambda: OwnScaler("cpu"),
        old_cuda_scaler,
    ],
)
def test_the_scalers_factor_is_left_out(path, make_scaler, dtype, shape):
    scaler = make_scaler()

    def scale(given):
        return scaler.scale(given)

    def loss(w, value):
        return (w * value).reshape(shape).to(dtype)

    def divided_in_place(w):
        scaled = scale(loss(w, 48))
        scaled /= 4
        scaled.backward()

    assert recorded(
        path,
        lambda w: scale(loss(w, 48)).backward(),
        lambda w: scale(loss(w, 48) / 4).backward(),
        lambda w: (scale(loss(w, 48)) / 4).backward(),
        divided_in_place,
        lambda w: (scale(loss(w, 48)) + 0.5 * scale(loss(w, 4))).float().backward(),
        lambda w: torch.autograd.backward(scale([loss(w, 48), loss(w, 4)])),
        lambda w: sum(scale({"a": loss(w, 48), "b": loss(w, 4)}.values())).backward(),
        lambda w: scale(torch.stack([loss(w, 48), loss(w, 4)])).mean().backward(),
        lambda w: (scale(loss(w, 48)), loss(w, 4).backward()),
    ) == pytest.approx([48, 12, 12, 12, 50, 52, 52, 26, 4])


def test_it_follows_a_changing_scale_and_changes_no_gradient(path):
    def train():
        torch.manual_seed(0)
        model, x = torch.nn.Linear(4, 1), torch.randn(8, 4)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**12, growth_interval=3)
        losses, scales, hooked = [], set(), []
        for _ in range(20):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.float16):
                loss = (model(x) - 3).square().mean(0)
            scaled = scaler.scale(loss)
            scaled.register_hook(hooked.append)
            (scaled / 2).backward()
            scaler.step(optimizer)
            scaler.update()
            losses.append(loss.item() / 2)
            scales.add(scaler.get_scale())
        assert (len(scales) > 2, len(hooked)) == (True, 20)
        return losses

    plain = train()
    with ss.start(path, auto=True):
        assert train() == plain
    assert rows(ss.open(path).steps(), "backpropagated_loss") == plain


def test_trainers_and_distributed_tensors(programs, path):
    programs.run(
        """
        import accelerate, lightning, torch, torch.distributed as dist
        from lightning.pytorch.plugins import MixedPrecision
        from torch.distributed.tensor import DTensor, Partial, Replicate, init_device_mesh
        ss.start("run", auto=True)
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(()))
            def training_step(self, batch):
                return self.weight * batch
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.0)
        lightning.Trainer(
            max_epochs=1, accumulate_grad_batches=2, logger=False, accelerator="cpu",
            enable_checkpointing=False, enable_progress_bar=False,
            plugins=MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu")),
        ).fit(Task(), torch.utils.data.DataLoader([1.0, 3.0, 5.0, 7.0]))

        weight = torch.ones((), requires_grad=True)
        accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
        accelerator.scaler = torch.amp.GradScaler("cpu")  # as it has one only on a GPU
        with ss.step(name="more"):
            accelerator.backward(weight * 6)

        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        mesh = init_device_mesh("cpu", (1,))
        for placement in (Replicate(), Partial()):
            with ss.step(name="more"):
                DTensor.from_local(weight * 9, mesh, [placement]).backward()
        dist.destroy_process_group()
        """,
        GLOO_SOCKET_IFNAME="lo",
    )
    assert rows(ss.open(path).steps(), "backpropagated_loss") == [2, 6, 3, 9, 9]
