import copy
import pickle
import random

import pytest
import torch

import stepscope as ss
from stepscope.compat import stormlog
from stormlog_on_cuda import ALLOCATOR, BLOCKS, SCOPES
from support import PRELUDE, rows


@pytest.fixture(autouse=True)
def no_global_profiler():
    yield
    stormlog.set_global_profiler(None)


def test_blocks_on_a_gpu(programs, path):
    source = """
        assert waiters == {"MainThread"}, waiters
        waiters.clear()
        stormlog.get_summary(), stormlog.clear_results()
        assert torch.cuda.max_memory_allocated() == 200 << 20
        capturing.append(True)
        profiler.profile_function(int)
        assert not waiters
        try:
            stormlog.MemoryProfiler(2)
            assert False
        except ValueError as error:
            assert "the last is cuda:1" in str(error)
        levels.clear()
        for _ in range(2):
            change = profiler.profile_function(int).memory_allocated
            assert change != change
    """
    result = programs.run(source, prelude=PRELUDE + ALLOCATOR + BLOCKS)
    assert result.stderr.count("cannot read the allocator of cuda:0") == 1
    assert rows(ss.open(path).scopes(), *SCOPES[0]) == SCOPES[1:]


def test_a_profiled_module_is_its_module_and_can_be_copied():
    profiler = stormlog.MemoryProfiler()
    inner = torch.nn.Linear(4, 2)
    model, x = profiler.wrap_module(inner), torch.ones(4)
    assert (list(model.state_dict()), model.in_features) == (["module.weight", "module.bias"], 4)
    with profiler, profiler.context():
        profiler.start_monitoring()
        copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    for each in (model, *copies):
        assert torch.equal(each(x), inner(x))
        assert each.profiler.results[-1].function_name == "Linear_forward"


def test_compiled_code_is_profiled_without_warnings_or_recompiling(programs):
    source = """
        import torch
        from stepscope.compat import stormlog
        torch._dynamo.config.error_on_recompile = True
        graphs = []
        def backend(graph, inputs):
            graphs.append(graph)
            return graph
        @stormlog.profile_function
        def double(x):
            return x * 2
        class Negate(torch.nn.Module):
            def forward(self, x):
                return -x
        def halve(x):
            return x / 2
        def block(x):
            with stormlog.profile_context("block"):
                return halve(x)
        for target in (stormlog.ProfiledModule(Negate()), double, block):
            compiled = torch.compile(target, backend=backend)
            for _ in range(12):
                compiled(torch.ones(4))
        calls = stormlog.get_summary()["function_summaries"]
        found = {name: summary["call_count"] for name, summary in calls.items()}
        assert found == {"Negate_forward": 12, "double": 12, "block": 12}, found
        assert len(graphs) == 3, graphs
    """
    assert programs.run(source).stderr == ""


class Stateful(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
        )
        self.register_buffer("table", torch.zeros(1))
        self.register_buffer("expanded", torch.zeros(1).expand(3))
        self.length = 1
        self.calls = []

    def forward(self, x):
        self.length += 1
        self.table = torch.full((self.length,), random.random())
        self.calls.append(f"forward {self.training}")
        if len(x) == 1:
            raise MemoryError
        y = self.layers(x)
        y.register_hook(lambda _: self.calls.append("backward"))
        return y


def state_of(model):
    tensors = [*model.state_dict().values(), model.layers[0].weight.grad, torch.get_rng_state()]
    modes = [module.training for module in model.modules()]
    return [t.tolist() for t in tensors], modes, model.length, random.getstate()


def test_training_runs_the_model_and_leaves_it_as_it_was():
    model = Stateful().eval()
    model.layers[2].train()
    weight, bias = model.layers[0].parameters()
    weight.grad = torch.ones(4, 4)
    bias.register_post_accumulate_grad_hook(
        lambda parameter: setattr(parameter, "data", parameter + 1)
    )
    x = torch.randn(3, 4, requires_grad=True)
    before = state_of(model)
    with torch.no_grad():
        found = stormlog.profile_model_training(model, [(x, "targets")] * 20, epochs=2)
    assert model.calls == ["forward True", "backward"] * 22
    assert [summary["batches_profiled"] for summary in found["epoch_summaries"]] == [11, 11]
    assert found["batch_results"][-1]["function_name"] == "batch_1_10"
    assert (state_of(model), bias.grad, x.grad) == (before, None, None)
    assert len(bias._post_accumulate_grad_hooks) == 1
    with pytest.raises(MemoryError):
        stormlog.profile_model_training(model, [x, x[:1]])
    assert state_of(model) == before


def test_a_batchs_peak_has_its_activations():
    stormlog.set_global_profiler(stormlog.CPUMemoryProfiler())
    found = stormlog.profile_model_training(torch.nn.Linear(1, 5000), [torch.ones(5000, 1)])
    (batch,) = found["batch_results"]
    assert batch["peak_rss"] - batch["before"]["rss"] > 95e6
    assert found["epoch_summaries"][0]["average_batch_time"] == batch["duration"]


class Echo(torch.nn.Linear):
    def forward(self, x, y, mask=None):
        self.given = x, y, mask
        return {"loss": self.weight.sum() * 2, "logits": self.weight * 100}


@pytest.mark.parametrize(
    ("batch", "options"),
    [
        ([1, 2, "targets"], {}),
        ({"y": 2, "x": 1, "label": 3}, {}),
        ("odd", {"forward": lambda model, batch: model(1, 2)["loss"]}),
    ],
)
def test_the_model_gets_what_it_asks_for_and_its_own_loss_is_used(batch, options):
    model, gradients = Echo(1, 1), []
    model.weight.register_hook(lambda gradient: gradients.append(gradient.item()))
    stormlog.profile_model_training(stormlog.ProfiledModule(model), iter([batch]), **options)
    assert (model.given, gradients) == ((1, 2, None), [2])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_scripted_and_lazy_models_and_real_loaders():
    data = torch.utils.data.TensorDataset(torch.randn(8, 4), torch.ones(8))
    loader = torch.utils.data.DataLoader(data, 4, shuffle=True)
    scripted = torch.jit.script(torch.nn.BatchNorm1d(4)).eval()
    for model in (scripted, torch.nn.LazyLinear(2)):
        assert len(stormlog.profile_model_training(model, loader)["batch_results"]) == 2
        assert model.weight.grad is None
    assert (scripted.num_batches_tracked.item(), scripted.training) == (0, False)
