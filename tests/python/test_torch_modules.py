import copy
import io

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import stepscope as ss
from stepscope.frameworks.torch import profile_modules
from support import paths, rows


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        return self.relu(self.linear(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return {"loss": self.head(x).sum()}


def gradients(model):
    model.zero_grad()
    # With three axes a Linear returns a view, which the ReLU then changes in place.
    model(torch.ones(2, 3, 4))["loss"].backward()
    return [parameter.grad.clone() for parameter in model.parameters()]


def short(run):
    assert None not in rows(run.scopes(), "duration_ns")
    return [path.replace(" (backward)", "'").replace("blocks.", "") for path in paths(run)]


def test_forward_and_backward_nest_and_the_model_is_unharmed(finish):
    model = Net()
    keys, expected = list(model.state_dict()), gradients(model)
    with profile_modules(model, depth=None):
        assert list(model.state_dict()) == keys
        assert all(map(torch.equal, gradients(model), expected))
    gradients(model)
    assert not any(m._forward_hooks or m._forward_pre_hooks for m in model.modules())
    run = finish()
    assert short(run) == [
        *["Net", "Net/0", "Net/0/0.linear", "Net/0/0.relu"],
        *["Net/1", "Net/1/1.linear", "Net/1/1.relu", "Net/head"],
        *["Net'", "Net'/head'", "Net'/1'", "Net'/1'/1.relu'", "Net'/1'/1.linear'"],
        *["Net'/0'", "Net'/0'/0.relu'", "Net'/0'/0.linear'"],
    ]
    assert set(rows(run.scopes(), "cat", "memory_source")) == {
        ("forward", "host"),
        ("backward", "host"),
    }


def test_backward_work_is_inside_its_own_module(finish):
    class Marked(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x.clone())

        @staticmethod
        def backward(context, gradient):
            with ss.scope("work"):
                return gradient

    class Layer(nn.Module):
        def forward(self, x):
            return Marked.apply(Marked.apply(x))

    model = nn.Sequential(Layer(), nn.Identity(), Layer())
    profile_modules(model, memory=False)
    model(Marked.apply(torch.ones(1, requires_grad=True))).backward()
    assert [path for path in short(finish()) if "work" in path] == [
        *["Sequential'/2'/work"] * 2,
        *["Sequential'/0'/work"] * 2,
        "work",
    ]


def test_an_output_without_a_gradient_does_not_keep_its_module_open(finish):
    class Two(nn.Module):
        def forward(self, x):
            return x.sin(), x.cos()

    model = Two()
    profile_modules(model)
    x = torch.ones(1, requires_grad=True) * 2
    x.register_hook(lambda _: ss.begin("afterwards").end())
    model(x)[1].backward()
    assert short(finish()) == ["Two", "Two'", "afterwards"]


def test_depth_counts_no_container(finish):
    model = Net()
    for depth in (0, 1):
        with profile_modules(model, depth, backward=False):
            gradients(model)
    assert short(finish()) == ["Net", "Net", "Net/0", "Net/1", "Net/head"]
    with pytest.raises(ValueError, match="depth must be"):
        profile_modules(model, -1)
    with pytest.raises(TypeError, match="must be a torch"):
        profile_modules(Net)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_partial_and_repeated_passes_leave_nothing_open(finish, reentrant):
    model = Net()
    profile_modules(model, depth=2)
    x = torch.ones(4, requires_grad=True)
    checkpoint(model.blocks[0], x, use_reentrant=reentrant).sum().backward()
    loss = model(x)["loss"]
    for _ in range(2):
        torch.autograd.grad(loss, model.head.weight, retain_graph=True)
    found = short(finish())
    assert found[-4:] == ["Net'", "Net'/head'"] * 2
    assert sum(path.endswith("0.linear") for path in found) == 3  # once more, to recompute
    assert "0'/0.linear'" in found


def test_errors_leave_nothing_open(finish):
    def fail(error):
        raise error

    model = Net()
    profile_modules(model)
    for error in (KeyError, KeyboardInterrupt):
        hook = model.head.register_forward_pre_hook(lambda *_, error=error: fail(error))
        with hook, pytest.raises(error):
            model(torch.ones(4))
    with model.head.weight.register_hook(lambda _: fail(KeyError)), pytest.raises(KeyError):
        gradients(model)
    gradients(model)
    run = finish()
    assert short(run)[-4:] == ["Net'", "Net'/head'", "Net'/1'", "Net'/0'"]
    assert max(rows(run.scopes(), "depth")) == 1


def test_copies_and_compiled_code_run_without_it(finish):
    model = Net()
    profile_modules(model)
    saved = io.BytesIO()
    torch.save(model, saved)
    assert b"stepscope" not in saved.getvalue()
    loaded = torch.load(io.BytesIO(saved.getvalue()), weights_only=False)
    results = [
        gradients(torch.compile(variant, backend="eager", fullgraph=True))[0]
        for variant in (model, copy.deepcopy(model), loaded)
    ]
    assert all(torch.equal(result, gradients(loaded)[0]) for result in results)
    assert finish().scopes().num_rows == 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_copy_has_none_of_the_hooks(finish):
    model = nn.Sequential(nn.Linear(4, 4), nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)))
    own = model[0].register_forward_hook(print)
    attributes = set(vars(model))
    with profile_modules(model):
        copied = copy.deepcopy(model)
        assert list(copied[0]._forward_hooks.values()) == [print]
        own.remove()
        x = torch.ones(4)
        assert torch.equal(torch.jit.script(copy.deepcopy(model[0]))(x), model[0](x))
        assert torch.equal(copy.deepcopy(copied)[1](x), copied[1](x))
    assert set(vars(model)) == attributes
    assert short(finish()) == ["0"]
