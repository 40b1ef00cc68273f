"""Samples, tokens, FLOPs and MFU of programs that have not been edited."""

import json
import sys

import pytest

import stepscope as ss
from support import command, report, rows, strict_json, unavailable
from test_auto_frameworks import BIN, RUN, record

MODELS = """
import json, sys, time, torch
import stepscope as ss
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode
torch.manual_seed(0)
torch.set_num_threads(1)

def language_model(family):
    import transformers as t
    if family == "gpt":
        config = t.GPT2Config(n_layer=2, n_embd=64, n_head=2, vocab_size=99, bos_token_id=0,
                              eos_token_id=0, attn_pdrop=0.1)
        return t.GPT2LMHeadModel(config)
    return t.LlamaForCausalLM(t.LlamaConfig(
        num_hidden_layers=2, hidden_size=64, intermediate_size=96, num_attention_heads=4,
        num_key_value_heads=2, vocab_size=99))

def resnet():
    import transformers as t
    config = t.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[2, 2])
    return t.ResNetForImageClassification(config)

def counted(function):
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()

def mlp():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 6))
"""


def column(run, name, step_name="train"):
    steps = ss.open(run).steps(steps=f"{step_name}:")
    return rows(steps, name) if name in steps.column_names else None


def test_flops_agree_with_pytorchs_counter_and_follow_the_shapes(programs, tmp_path):
    source = """
        def batch(name, size):
            if name == "resnet":
                images = torch.randn(3, 3, size, size)
                return {"pixel_values": images, "labels": torch.zeros(3).long()}
            ids = torch.randint(99, (3, size))
            return {"labels": ids, "input_ids": ids}

        def train(name, sizes):
            torch.manual_seed(0)
            model = resnet() if name == "resnet" else language_model(name)
            optimizer, losses = torch.optim.SGD(model.parameters(), 0.1), []
            for size in sizes:
                (loss := model(**batch(name, size)).loss).backward()
                optimizer.step()
                losses.append(loss.item())
            return model, losses

        sizes, expected = [32, 32, 96, 96, 34, 88], {}
        for name in ("gpt", "llama", "resnet"):
            with ss.start(name, auto=True):
                model, losses = train(name, sizes)
            assert losses == train(name, sizes)[1]
            passes = [lambda n=n: model(**batch(name, n)).loss.backward() for n in sizes]
            expected[name] = [*map(counted, passes)]
        print(json.dumps(expected))
        """
    result = programs.run(source, prelude=MODELS)
    assert "rofiler" not in result.stderr
    for name, expected in json.loads(result.stdout).items():
        flops = column(tmp_path / name, "model_flops")
        assert flops[:4] == pytest.approx(expected[:4], rel=0.01), name
        assert flops[4:] == pytest.approx(expected[4:], rel=0.2 if name == "resnet" else 0.05), name
        assert column(tmp_path / name, "batch_samples") == [3] * 6
        tokens = None if name == "resnet" else [96, 96, 288, 288, 102, 264]
        assert column(tmp_path / name, "batch_tokens") == tokens


def test_batches_are_counted_once_in_every_kind_of_loop(programs, tmp_path):
    programs.run(
        """
        def accumulation():
            model = mlp()
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            x = torch.ones(5, 6)
            for _ in range(4):
                for _ in range(3):
                    model(x).sum().backward()
                optimizer.step()

        def gan():
            maker, judge = mlp(), mlp()
            of_maker, of_judge = (torch.optim.SGD(m.parameters(), 0.1) for m in (maker, judge))
            for real in DataLoader(torch.ones(20, 6), 5):
                judge(real).sum().backward()
                fake = maker(torch.randn(5, 6))
                judge(fake.detach()).sum().backward()
                of_judge.step()
                judge(fake).sum().backward()
                of_maker.step()

        def closure():
            model, x = mlp(), torch.randn(5, 6)
            optimizer = torch.optim.LBFGS(model.parameters(), 0.01, max_iter=3)
            def evaluate():
                optimizer.zero_grad()
                (loss := model(x).square().sum()).backward()
                return loss
            for _ in range(4):
                optimizer.step(evaluate)

        def teacher():
            model, fixed = mlp(), mlp()
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for x in ss.steps([torch.ones(5, 6)] * 4, name="train"):
                with torch.no_grad():
                    target = fixed(x)
                F.mse_loss(model(x) + model(x.flip(0)), target).backward()
                optimizer.step()

        def sequence_first():
            model = nn.Sequential(nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 8))
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for _ in range(4):
                model(torch.zeros(7, 5).long()).sum().backward()
                optimizer.step()

        for loop in (accumulation, gan, closure, teacher, sequence_first):
            with ss.start(loop.__name__, auto=True):
                loop()
        """,
        prelude=MODELS,
    )
    for name, samples in {"accumulation": 15, "gan": 5, "closure": 5, "teacher": 5}.items():
        assert column(tmp_path / name, "batch_samples")[1:] == [samples] * 3, name
    # Two products forward and three backward, of 5 x 6 x 8; a fourth if the input has a gradient.
    assert column(tmp_path / "accumulation", "model_flops") == [3 * 5 * 480] * 4
    assert column(tmp_path / "gan", "model_flops")[1:] == [(5 + 5 + 6 + 5) * 480] * 3
    assert column(tmp_path / "sequence_first", "batch_samples") is None
    assert column(tmp_path / "sequence_first", "batch_tokens") == [35] * 4


def test_odd_programs_get_right_figures_or_none_and_no_warning(programs, tmp_path):
    result = programs.run(
        """
        def train(model, *inputs, before=lambda number: None):
            optimizer = torch.optim.SGD(model.parameters(), 1e-3)
            for number in range(12):
                before(number)
                model(*inputs).sum().backward()
                optimizer.step()

        def wrapping(forward):
            model = type("Model", (nn.Module,), {"forward": forward})()
            model.inner, model.unused = mlp(), nn.Conv2d(1, 1, 1)
            return model

        def nested():
            layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
            model, mask = nn.TransformerEncoder(layer, 1).eval(), torch.eye(3).flip(1)[:1] > 0
            with torch.no_grad():
                for _ in range(3):
                    model(torch.ones(1, 3, 8), src_key_padding_mask=mask)

        def long():
            def forward(self, x):
                return sum(self.inner[1](x) for _ in range(9000)) + self.inner(x)
            train(wrapping(forward), torch.ones(5, 6))

        def images():
            train(wrapping(lambda self, x: self.inner(torch.stack(x))), [torch.ones(3, 6, 6)] * 8)

        def masked():
            train(wrapping(lambda self, mask, x: self.inner(x)), torch.eye(9), torch.ones(5, 6))

        def thawed():
            model = mlp()
            train(model, torch.ones(5, 6), before=lambda n: model[0].requires_grad_(n > 2))

        def two_parts():
            encoder, head = mlp(), mlp()
            with torch.no_grad():
                for x in [torch.ones(5, 6)] * 2:
                    head(encoder(x))

        def jagged():
            def forward(self, x):
                return self.inner(torch.nested.as_nested_tensor([x], layout=torch.jagged)).values()
            train(wrapping(forward), torch.ones(5, 6))

        for loop in (nested, images, masked, thawed, two_parts, long, jagged):
            with ss.start(loop.__name__, auto=True):
                loop()
        """,
        prelude=MODELS,
    )
    assert "RecordFunction" not in result.stderr
    assert column(tmp_path / "nested", "model_flops", "eval") is None
    assert "too many operators" in unavailable(tmp_path / "long")["flops"]
    assert column(tmp_path / "jagged", "model_flops") is None
    assert column(tmp_path / "images", "batch_samples") is None
    assert column(tmp_path / "masked", "batch_samples") == [5] * 12
    assert column(tmp_path / "thawed", "model_flops")[::11] == [3 * 480, 5 * 480]
    assert column(tmp_path / "two_parts", "batch_samples", "eval") == [5, None, 5, None]


def test_a_bigger_batch_is_no_slowdown_and_the_programs_own_work_wins(programs, tmp_path):
    programs.run(
        """
        class Slow(nn.Sequential):
            def forward(self, ids):
                time.sleep(len(ids) / 2000)
                return super().forward(ids)

        model = Slow(nn.Embedding(9, 4), nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        runs = {"grows": [20] * 60 + [60] * 60, "small": [20] * 40, "own": [60] * 40}
        for name, sizes in runs.items():
            with ss.start(name, auto=True):
                for size in sizes:
                    model(torch.zeros(size, 3).long()).sum().backward()
                    if name == "own":
                        ss.work(size, "tokens")
                    optimizer.step()
        """,
        prelude=MODELS,
    )
    assert [f for f in ss.open(tmp_path / "grows").findings() if f["kind"] == "slowdown"] == []
    (small,), (own,) = (report(tmp_path / name)["steps"] for name in ("small", "own"))
    assert small["throughput"] == pytest.approx(
        {"samples": 20e9 / small["wall_mean_ns"], "tokens": 60e9 / small["wall_mean_ns"]}, rel=1e-3
    )
    assert own["throughput"]["tokens"] == own["throughput"]["samples"]
    diff = strict_json(command("diff", tmp_path / "small", tmp_path / "grows", "--json").stdout)
    assert diff["steps"][0]["unit"] == "tokens"

    assert small["mfu"] is None
    given = command("report", tmp_path / "small", "--json", STEPSCOPE_PEAK_TFLOPS="1e-6")
    expected = small["flops"] / (small["wall_mean_ns"] / 1e9) / 1e6
    assert strict_json(given.stdout)["steps"][0]["mfu"] == pytest.approx(expected, rel=1e-3)
    wrong = command("report", tmp_path / "small", STEPSCOPE_PEAK_TFLOPS="989 TF")
    assert "STEPSCOPE_PEAK_TFLOPS must be a number" in wrong.stderr


@pytest.mark.parametrize(
    ("device", "dtype", "tflops"),
    [
        ("NVIDIA H100 80GB HBM3", "bfloat16", 989.4),
        ("NVIDIA H100 PCIe", "tf32", 378),
        ("NVIDIA A100-SXM4-40GB", "float32", 19.5),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "float16", None),
        ("NVIDIA A10G", "float16", None),
        ("NVIDIA L40", "float16", None),
    ],
)
def test_the_peak_is_that_of_the_device_and_type(device, dtype, tflops):
    from stepscope._reading._mfu import add_mfu

    steps = {"flops_per_second": 1e12}
    hardware = {"device": device, "dtype": dtype, "devices": 2}
    add_mfu({"processes": [{"flops_hardware": hardware}], "steps": [steps], "warnings": []})
    assert steps["mfu"] == (tflops and pytest.approx(1 / tflops / 2))


def test_compiled_code_is_counted_and_compiled_only_once(programs, path):
    result = record(
        programs,
        """
        model = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3),
                              nn.Flatten(), nn.Linear(200, 4))
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        x = torch.ones(2, 3, 30, 30)
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        for _ in range(4):
            with torch.autocast("cpu"):
                loss = compiled(x).sum()
            loss.backward()
            optimizer.step()
        assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == 1
        ss.stop()
        print(counted(lambda: model(x).sum().backward()))
        """,
        prelude=MODELS,
    )
    assert column(path, "model_flops") == [None, *[int(result.stdout)] * 3]
    assert report(path)["processes"][0]["flops_hardware"]["dtype"] == "bfloat16"


def test_the_programs_own_profiler_comes_first(programs, path):
    record(
        programs,
        """
        class Profiles(nn.Sequential):
            def forward(self, x):
                if number != 1:
                    return super().forward(x)
                with torch.profiler.profile() as inner:
                    y = super().forward(x)
                assert any(event.name == "aten::addmm" for event in inner.events())
                return y

        model = Profiles(*mlp())
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for number in range(4):
            with torch.profiler.profile() if number == 0 else torch.enable_grad():
                model(torch.ones(5, 6)).sum().backward()
            optimizer.step()
        """,
        prelude=MODELS,
    )
    assert column(path, "model_flops") == [None, None, 2400, 2400]


@pytest.mark.parametrize(("kind", "samples"), [("ddp", 16), ("tensor", 8), ("pipeline", 8)])
def test_ranks_that_share_a_batch_count_it_once(programs, path, kind, samples):
    torchrun = (BIN / "torchrun", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1")
    programs.run(
        """
        import os, torch.distributed as dist
        from torch.distributed import pipelining
        from torch.distributed.tensor import parallel
        dist.init_process_group("gloo")
        model, x, kind = mlp(), torch.ones(8, 6), os.environ["KIND"]
        passes = lambda: model(x).sum().backward()
        if kind == "ddp":
            model = nn.parallel.DistributedDataParallel(model)
        elif kind == "tensor":
            plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
            parallel.parallelize_module(model, dist.init_device_mesh("cpu", (2,)), plan)
        else:
            stage = pipelining.PipelineStage(model, dist.get_rank(), 2, torch.device("cpu"))
            schedule = pipelining.Schedule1F1B(stage, 4, F.mse_loss)
            passes = lambda: schedule.step(target=x) if dist.get_rank() else schedule.step(x)
        optimizer = torch.optim.SGD(model.parameters(), 1e-3)
        for _ in range(6):
            passes()
            optimizer.step()
        dist.destroy_process_group()
        """,
        prelude=MODELS,
        python=(*RUN, "--", *torchrun),
        KIND=kind,
        GLOO_SOCKET_IFNAME="lo",
    )
    (train,) = (steps for steps in report(path)["steps"] if steps["name"] == "train")
    in_a_step = train["throughput"]["samples"] * train["wall_mean_ns"] / 1e9
    assert in_a_step == pytest.approx(samples, rel=0.35 if kind == "pipeline" else 0.01)
    assert train["flops"] == {"ddp": 5 * 768, "tensor": 5 * 384, "pipeline": None}[kind]


def test_jax_has_xlas_flops_with_a_scans_layers_and_is_traced_once(programs, tmp_path):
    result = programs.run(
        """
        import jax, jax.numpy as jnp, json, numpy as np
        traces, expected = [], {}

        def loss(weights, ids, scans):
            x = weights["table"][ids]
            if scans:
                layer = lambda x, w: (jnp.tanh(x @ w), None)
                return jax.lax.scan(layer, x, weights["layers"])[0].sum()
            for layer in weights["layers"]:
                x = jnp.tanh(x @ layer)
            return x.sum()

        def update(weights, key, ids, scans):
            traces.append(scans)
            slopes = jax.grad(loss)(weights, ids, scans)
            return jax.tree.map(lambda w, s: w - 1e-3 * s, weights, slopes)

        step = jax.jit(update, donate_argnums=0, static_argnums=3)
        for name in ("unrolled", "scanned"):
            weights = {"table": jnp.ones((9, 128)), "layers": jnp.ones((4, 128, 128))}
            with ss.start(name, auto=True):
                for number, rows in enumerate([16] * 4 + [32, 16]):
                    ids = np.zeros((rows, 24), np.int32)
                    weights = step(weights, jax.random.PRNGKey(number), ids, name == "scanned")
        assert len(traces) == 4
        print(step.lower(weights, jax.random.PRNGKey(0), ids, False).cost_analysis()["flops"])
        """,
    )
    flops = float(result.stdout)
    for name in ("unrolled", "scanned"):
        found = column(tmp_path / name, "model_flops", "update")
        assert found == pytest.approx([flops] * 4 + [2 * flops, flops], rel=0.03), name
        assert column(tmp_path / name, "batch_samples", "update")[1:] == [16, 16, 16, 32, 16]
        assert column(tmp_path / name, "batch_tokens", "update")[-1] == 16 * 24
        assert "flops" not in unavailable(tmp_path / name)


def test_trainers_logged_metrics_are_recorded_unless_the_program_has_the_name(programs, tmp_path):
    result = programs.run(
        """
        import lightning, transformers

        class Lit(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.net = mlp()
            def training_step(self, batch, index):
                self.log_dict({"index": float(index), "mine": 1.0})
                ss.metric("mine", 2)
                return self.net(batch).sum()
            def validation_step(self, batch, index):
                self.net(batch), self.net(batch)
                self.log("val_score", float(index), batch_size=5)
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)

        loader = DataLoader(torch.ones(20, 6), 5)
        with ss.start("lightning", auto=True):
            options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
            lightning.Trainer(max_epochs=1, accumulate_grad_batches=2, enable_model_summary=False,
                              num_sanity_val_steps=0, **options).fit(Lit(), loader, loader)

        ids = torch.zeros(7).long()
        options = transformers.TrainingArguments(
            "out", per_device_train_batch_size=3, gradient_accumulation_steps=2, max_steps=4,
            logging_steps=2, report_to=[], save_strategy="no", disable_tqdm=True, use_cpu=True)
        with ss.start("trainer", auto=True):
            data = [{"labels": ids, "input_ids": ids}] * 24
            trainer = transformers.Trainer(language_model("llama"), options, train_dataset=data)
            trainer.train()
        print(json.dumps([log["loss"] for log in trainer.state.log_history if "loss" in log]))
        """,
        prelude=MODELS,
        python=(sys.executable,),
    )
    first, second = json.loads(result.stdout.splitlines()[-1])
    assert column(tmp_path / "trainer", "loss") == [None, first, None, second]
    assert column(tmp_path / "trainer", "batch_tokens") == [42] * 4
    run = tmp_path / "lightning"
    assert column(run, "index") == [1, 3]
    assert column(run, "mine") == [2, 2]
    assert column(run, "batch_samples") == [10, 10]
    assert column(run, "batch_samples", "eval") == [5] * 4
    assert ("val_score", 1.5) in rows(ss.open(run).metrics(), "name", "value")


def test_a_sweep_of_many_models_has_the_work_of_each(programs, path):
    programs.run("""
        import torch
        ss.start("run", auto=True)
        for width in ss.steps(range(1, 301)):
            model = torch.nn.Linear(4, width)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for _ in range(3):
                model(torch.ones(2, 4)).sum().backward()
                optimizer.step()
        """)
    assert rows(ss.open(path).steps(), "batch_samples", "model_flops") == [
        (3 * 2, 3 * 2 * 2 * 2 * 4 * width) for width in range(1, 301)
    ]
