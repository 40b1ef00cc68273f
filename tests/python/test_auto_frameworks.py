"""Unedited programs of real frameworks under `stepscope run`, which must not change them."""

import gc
import json
import sys
import weakref
from pathlib import Path

import pytest

import stepscope as ss
from support import command, paths, report, rows, unavailable

BIN = Path(sys.executable).parent
RUN = (BIN / "stepscope", "run", "-q", "-o", "run")
TORCH = """
import copy, io, os, pickle, sys, torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
torch.manual_seed(0)
torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(4, 8), nn.Dropout(0.1), nn.ReLU(inplace=True), nn.Linear(8, 1))
data = TensorDataset(torch.randn(12, 4), torch.randn(12, 1))
def train(model, optimizer, batches):
    for x, y in batches:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        print(loss.item().hex())
"""


def record(programs, source, *, prelude=TORCH, python=RUN, **options):
    result = programs.run(source, prelude=prelude, python=python, **options)
    assert "stepscope" not in result.stderr
    return result


def record_and_compare(programs, path, source, prelude=TORCH):
    direct = programs.run(source, prelude=prelude)
    assert direct.stdout
    assert record(programs, source, prelude=prelude).stdout == direct.stdout
    assert probes_off(path) == {}
    return ss.open(path)


def probes_off(path):
    return {name: why for name, why in unavailable(path).items() if name.startswith("auto")}


def numbers(run, name):
    steps = rows(run.steps(), "step_name", "step", "duration_ns")
    assert all(duration is not None for _, _, duration in steps)
    return [number for step_name, number, _ in steps if step_name == name]


def steps_with(run, scope, name="train"):
    found = rows(run.scopes(), "step_name", "step", "name")
    return sorted({step for loop, step, each in found if (loop, each) == (name, scope)})


def rule(run):
    return run.info()["processes"][0]["step_rule"]


def test_losses_copies_and_checkpoints_are_bit_identical(programs, path):
    run = record_and_compare(
        programs,
        path,
        """
        import hashlib, inspect
        from unittest import mock
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        loader = DataLoader(data, batch_size=4, shuffle=True)
        for clone in (lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
            train(*clone((model, optimizer, loader)))
            schedule.step()
        saved = io.BytesIO()
        torch.save((model, optimizer, loader, torch.amp.GradScaler("cpu"), torch.save), saved)
        print(hashlib.sha256(saved.getvalue()).hexdigest(), torch.get_rng_state().sum())
        print(inspect.signature(torch.save), torch.save.__name__, inspect.isfunction(torch.save))
        print(inspect.getsource(DataLoader.__iter__), copy.deepcopy(torch.save) is torch.save)
        with mock.patch("torch.save", autospec=True) as fake:
            torch.save(1, "nowhere")
        print(fake.call_count, sorted(vars(model)), sorted(vars(optimizer)))
        for made in (torch.jit.script(model), torch.fx.symbolic_trace(model)):
            print(made.code)
        """,
    )
    assert numbers(run, "train") == list(range(9))
    assert rows(run.scopes(), "name").count("checkpoint") == 1


def test_a_watched_parameter_can_be_swapped_traced_and_freed(path):
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    def trace():
        model = torch.nn.Linear(4, 1)

        def passes(x):
            for _ in range(2):
                model(x).sum().backward()

        code = make_fx(passes)(torch.ones(2, 4)).code
        model.zero_grad()
        for parameter in model.parameters():
            torch.utils.swap_tensors(parameter, torch.nn.Parameter(parameter.detach().clone()))
        passes(torch.ones(2, 4))
        return code, weakref.ref(model.weight)

    plain, _ = trace()
    gc.collect()
    with ss.start(path, auto=True):
        code, weight = trace()
        gc.collect()
        assert (code, weight()) == (plain, None)
    assert probes_off(path) == {}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_loader_workers_make_no_steps(programs, path, method):
    record(
        programs,
        f"""
        class Augmented(TensorDataset):
            def __getitem__(self, index):
                x, y = super().__getitem__(index)
                with torch.no_grad():
                    return nn.Linear(4, 4)(x), y
        if __name__ == "__main__":
            loader = DataLoader(Augmented(*data.tensors), 4, num_workers=1,
                                multiprocessing_context="{method}", persistent_workers=True)
            optimizer = torch.optim.SGD(model.parameters(), 0.1)
            for epoch in range(2):
                train(model, optimizer, loader)
        """,
    )
    run = ss.open(path)
    assert rows(run.steps(), "step_name", "step") == [("train", number) for number in range(6)]
    assert len(run.info()["processes"]) == 1


COMPILED = """
from torch._dynamo.utils import counters
graphs = []
def backend(graph, inputs):
    graphs.append(graph.code)
    return graph.forward
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
def batches():
    return ((torch.randn(n, 4), torch.randn(n, 1)) for n in [4] * 5 + [6] * 3)
def tell():
    print(graphs, dict(counters["frames"]), sum(counters["graph_break"].values()))
"""


def test_a_compiled_model_keeps_its_graphs_and_shows_its_recompilation(programs, path):
    run = record_and_compare(
        programs,
        path,
        """
        train(torch.compile(model, backend=backend, fullgraph=True), optimizer, batches())
        tell()
        torch._dynamo.reset()
        train(torch.compile(model, backend="aot_eager"), optimizer, [next(batches())])
        """,
        prelude=TORCH + COMPILED,
    )
    assert numbers(run, "train") == list(range(9))
    assert steps_with(run, "compile") == [0, 5, 8]
    assert steps_with(run, "forward") == steps_with(run, "optimizer") == list(range(9))


def test_compiling_more_than_the_model_gets_no_other_graphs(programs, path):
    run = record_and_compare(
        programs,
        path,
        """
        @torch.compile(backend=backend)
        def whole_step(x, y):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(model(x), y)
            loss.backward()
            optimizer.step()
            return loss
        for batch in batches():
            print(whole_step(*batch).item())
        torch._dynamo.reset()
        optimizer.step = torch.compile(optimizer.step, backend=backend)
        train(torch.compile(lambda x: model(x), backend=backend), optimizer, batches())
        tell()
        """,
        prelude=TORCH + COMPILED,
    )
    assert numbers(run, "train") == list(range(16))
    passes = [
        key for *key, name in rows(run.scopes(), "step_name", "step", "name") if name == "backward"
    ]
    assert passes == [["train", number] for number in range(16)]


def test_compiled_code_may_call_all_that_is_hooked(programs, path):
    run = record_and_compare(
        programs,
        path,
        """
        import torch.distributed as dist, warnings
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        scaler = torch.amp.GradScaler("cpu")
        inner = torch.compile(lambda x: x.sin(), backend=backend)
        def whole(x):
            dist.all_reduce(y := inner(x))
            return y + 1
        def broken(x):
            dist.all_reduce(x + 1, async_op=True).wait()
            torch.save(x * 2, io.BytesIO())
            scaler.scale(model(next(iter(DataLoader(data)))[0]).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
            return torch.fx.symbolic_trace(nn.ReLU())(x)
        for function in (whole, broken):
            compiled = torch.compile(function, backend=backend, fullgraph=function is whole)
            print(compiled(torch.ones(2)), compiled(torch.ones(2)))
        print(graphs)
        dist.destroy_process_group()
        """,
        prelude=TORCH + COMPILED,
    )
    assert {"wait", "checkpoint", "backward"} <= set(rows(run.scopes(), "name"))


def test_ranks_under_torchrun_have_steps_and_collectives(programs, path):
    # A store in a file, as PyTorch's own listens on every interface.
    torchrun = [BIN / "torchrun", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += [f"--rdzv-endpoint={programs.folder}/meeting", "--rdzv-conf=store_type=file"]
    record(
        programs,
        """
        import torch.distributed as dist
        rank = int(os.environ["RANK"])
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
        parallel = nn.parallel.DistributedDataParallel(model)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in DataLoader(data, 3):
            train(parallel, optimizer, [batch])
            total = torch.ones(1)
            dist.all_reduce(total)
            dist.all_reduce(total, async_op=True).wait()
            assert total == 4
        dist.barrier()
        dist.destroy_process_group()
        """,
        python=(*RUN, "--", *torchrun, "--local-addr=127.0.0.1"),
        GLOO_SOCKET_IFNAME="lo",
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1,
    )
    run = ss.open(path)
    processes = run.info()["processes"]
    assert [(p["rank"], p["ending"]["state"]) for p in processes] == [
        (0, "finished"),
        (1, "finished"),
    ]
    assert sorted(rows(run.steps(), "rank", "step")) == [(r, n) for r in (0, 1) for n in range(4)]
    for rank in (0, 1):
        scopes = rows(run.scopes(ranks=rank, steps=2), "name", "cat")
        collectives = [name for name, cat in scopes if cat == "collective"]
        assert collectives == ["gradient_wait", "all_reduce", "all_reduce", "wait"]


def test_lightning_steps_carry_its_global_step(programs, path):
    run = record_and_compare(
        programs,
        path,
        """
        import lightning
        class Task(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.model = model
            def training_step(self, batch):
                loss = nn.functional.mse_loss(self.model(batch[0]), batch[1])
                print(self.global_step, loss.item().hex())
                return loss
            def validation_step(self, batch):
                self.model(batch[0])
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0.1)
        def fit(epochs, **options):
            trainer = lightning.Trainer(
                max_epochs=epochs, accumulate_grad_batches=2, logger=False, accelerator="cpu",
                enable_progress_bar=False, enable_checkpointing=False, num_sanity_val_steps=0)
            trainer.fit(Task(), DataLoader(data, 2), DataLoader(data, 6), **options)
            return trainer
        fit(2).save_checkpoint("saved.ckpt")
        print(torch.load("saved.ckpt")["callbacks"])
        print(b"stepscope" in pickle.dumps(fit(3, ckpt_path="saved.ckpt")))
        train(model, torch.optim.SGD(model.parameters(), 0.1), DataLoader(data, 6))
        """,
    )
    assert numbers(run, "train") == list(range(11))
    assert numbers(run, "eval") == list(range(6))
    names = rows(run.scopes(), "step_name", "step", "name")
    for step in range(9):
        counts = [names.count(("train", step, n)) for n in ("forward", "backward")]
        assert counts == [2, 2]
    assert rows(run.scopes(), "name").count("checkpoint") == 1


def test_lightning_dies_in_the_step_that_failed(programs, path):
    programs.run(
        """
        import pytorch_lightning as lightning
        class Task(lightning.LightningModule):
            def training_step(self, batch):
                assert self.global_step < 3
                return model(batch[0]).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(model.parameters(), 0.1)
        trainer = lightning.Trainer(logger=False, enable_checkpointing=False, accelerator="cpu")
        trainer.fit(Task(), DataLoader(data, 2))
        """,
        prelude=TORCH,
        python=RUN,
        status=1,
    )
    run = ss.open(path)
    assert rule(run) == "lightning"
    ending = run.info()["processes"][0]["ending"]
    assert (ending["state"], ending["step_name"], ending["step"]) == ("exception", "train", 3)


def test_transformers_steps_carry_its_global_step_after_a_resume(programs, path):
    prelude = """
import sys, torch, transformers as hf
hf.set_seed(0)
config = hf.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
data = [{"input_ids": ids, "labels": ids} for ids in torch.randint(16, (12, 8))]
settings = hf.TrainingArguments(
    "out", max_steps=6, per_device_train_batch_size=2, per_device_eval_batch_size=6,
    gradient_accumulation_steps=2, save_steps=2, eval_strategy="steps", eval_steps=5,
    report_to=[], disable_tqdm=True, use_cpu=True)
trainer = hf.Trainer(hf.GPT2LMHeadModel(config), settings, train_dataset=data, eval_dataset=data)
trainer.remove_callback(hf.PrinterCallback)
"""
    record(
        programs,
        """
        import stepscope as ss
        def weights(): return torch.cat([p.flatten() for p in trainer.model.parameters()])
        trainer.train()
        plain = weights()
        with ss.start("run", auto=True):
            trainer.train(resume_from_checkpoint="out/checkpoint-2")
            trainer.evaluate()
        assert torch.equal(weights(), plain)
        assert b"stepscope" not in open("out/checkpoint-6/trainer_state.json", "rb").read().lower()
        assert "Stepscope" not in trainer.callback_handler.callback_list
        """,
        prelude=prelude,
        python=(sys.executable,),
        HF_HUB_OFFLINE=1,
    )
    run = ss.open(path)
    assert probes_off(path) == {}
    assert rule(run) == "transformers"
    assert numbers(run, "train") == [2, 3, 4, 5]
    names = rows(run.scopes(), "step_name", "step", "name")
    for step in (2, 3, 4, 5):
        counts = [names.count(("train", step, n)) for n in ("forward", "backward", "optimizer")]
        assert counts == [2, 2, 1]
    assert len(numbers(run, "eval")) in (4, 6)  # some releases evaluate at the end too
    assert steps_with(run, "forward", "eval") == numbers(run, "eval")
    assert rows(run.scopes(), "name").count("checkpoint") == 2


def test_advice_names_the_setting_of_the_trainer(programs, path):
    record(
        programs,
        """
        import time, torch, transformers as hf
        class Ids(torch.utils.data.Dataset):
            def __len__(self):
                return 40
            def __getitem__(self, index):
                return {"input_ids": torch.arange(8), "labels": torch.arange(8)}
        class Model(hf.GPT2LMHeadModel):
            def save_pretrained(self, *args, **kwargs):
                time.sleep(0.5)
        config = hf.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1)
        settings = hf.TrainingArguments("out", max_steps=45, per_device_train_batch_size=1,
                                        save_steps=10, report_to=[], use_cpu=True)
        hf.Trainer(Model(config), settings, train_dataset=Ids()).train()
        """,
        prelude="",
        HF_HUB_OFFLINE=1,
    )
    (finding,) = [each for each in report(path)["findings"] if each["kind"] == "checkpoint"]
    assert "The Trainer's setting is save_strategy, with save_steps." in finding["advice"]


def test_generate_is_a_step_for_each_request(programs, path):
    record(
        programs,
        """
        import torch, transformers as hf
        config = hf.GPT2Config(vocab_size=16, n_positions=64, n_embd=8, n_layer=1, n_head=1,
                               bos_token_id=0, eos_token_id=None)
        model = hf.GPT2LMHeadModel(config).eval()
        for _ in range(3):
            model.generate(torch.ones(2, 40, dtype=torch.long), max_new_tokens=10, pad_token_id=0)
        config = hf.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=1,
                             decoder_start_token_id=0, eos_token_id=None)
        ask = dict(input_ids=torch.ones(3, 7, dtype=torch.long), return_dict_in_generate=True)
        hf.T5ForConditionalGeneration(config).eval().generate(**ask, max_new_tokens=4)
        """,
        prelude="",
        HF_HUB_OFFLINE=1,
    )
    run = ss.open(path)
    steps = run.steps()
    assert rows(steps, "step_name", "step") == [("generate", number) for number in range(4)]
    assert rows(steps, "tokens", "input_bytes")[:3] == [(20, 2 * 40 * 8)] * 3
    assert rows(steps, "tokens")[3] == 12
    for step, expected in (
        (1, ["prefill", "prefill/forward"] + ["decode", "decode/forward"] * 9),
        (3, ["prefill", *["prefill/forward"] * 2] + ["decode", "decode/forward"] * 3),
    ):
        assert [own for own in paths(run, steps=step) if not own.endswith("gc")] == expected
    prefills = [ns for name, ns in rows(run.scopes(), "name", "duration_ns") if name == "prefill"]
    for first, prefill, whole in zip(
        rows(steps, "time_to_first_token"), prefills, rows(steps, "duration_ns"), strict=True
    ):
        assert prefill / 2 < first * 1e6 < whole
    assert "tokens/s" in command("report", path).stdout


def test_generate_is_a_scope_in_the_programs_own_step_and_may_fail(programs, path):
    record(
        programs,
        """
        import stepscope as ss, torch, transformers as hf
        config = hf.GPT2Config(vocab_size=16, n_positions=8, n_embd=8, n_layer=1, n_head=1,
                               bos_token_id=0, eos_token_id=None)
        model = hf.GPT2LMHeadModel(config).eval()
        for tokens in (20, 2):
            with ss.step(name="answer"):
                try:
                    model.generate(torch.ones(1, 4, dtype=torch.long), max_new_tokens=tokens)
                except IndexError:
                    ss.event("too long")
        """,
        prelude="",
        HF_HUB_OFFLINE=1,
    )
    run = ss.open(path)
    assert (rows(run.steps(), "step_name"), rows(run.events(), "step")) == (["answer"] * 2, [0])
    assert [own for own in paths(run, steps=1) if not own.endswith(("gc", "forward"))] == [
        "generate",
        "generate/prefill",
        "generate/decode",
    ]


def test_what_was_bound_or_compiled_before_the_start_is_seen(programs, path):
    programs.run(
        """
        import stepscope as ss
        from torch import save
        predict = torch.compile(lambda x: model(x), backend="eager", fullgraph=True)
        with torch.no_grad():
            predict(torch.ones(4))
            with ss.start("run", auto=True):
                for _ in range(3):
                    save(predict(torch.ones(4)), io.BytesIO())
        """,
        prelude=TORCH,
    )
    run = ss.open(path)
    assert steps_with(run, "compiled", "eval") == [0, 1, 2]
    assert rows(run.scopes(), "name").count("checkpoint") == 3


def test_a_model_that_was_called_directly_compiles_and_copies_as_before(programs, path):
    run = record_and_compare(
        programs,
        path,
        """
        import inspect
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.inner = model
            def forward(self, x: torch.Tensor, gain: float = 2.0):
                return self.inner(x) * gain
        class Outer(nn.Module):
            def __init__(self):
                super().__init__()
                self.net = Net()
            def forward(self, x):
                return self.net.forward(x) + self.net.__call__(x)
        net, x = Net(), torch.ones(4)
        train(lambda x: net.forward(x), optimizer, batches())
        print(inspect.signature(net.forward), type(net.forward), type(Net.forward))
        print(pickle.dumps(net.forward)[:60], sorted(vars(copy.deepcopy(net))), sorted(vars(Net)))
        print(torch.jit.script(net).code, torch.fx.symbolic_trace(Outer()).code)
        for each in (net, net.forward, Outer()):
            train(torch.compile(each, backend=backend, fullgraph=True), optimizer, batches())
        tell()
        """,
        prelude=TORCH + COMPILED,
    )
    assert (numbers(run, "train"), numbers(run, "eval")) == (list(range(32)), [])
    names = rows(run.scopes(), "name")
    assert (names.count("forward"), names.count("compiled")) == (24, 8)


def test_jax_compilations_are_scopes_that_name_the_function(programs, path):
    programs.run(
        """
        import jax, numpy
        @jax.jit
        def update(x):
            if x.size == 5: raise ValueError
            return jax.numpy.sin(x)
        ss.start("run", auto=True)
        for size in ss.steps([3, 3, 5, 3, 4, 4]):
            try: update(numpy.ones(size))
            except ValueError: pass
        """
    )
    scopes = [s for s in ss.open(path).scopes().to_pylist() if s["cat"] == "compile"]
    assert {scope["step"] for scope in scopes} == {0, 2, 4}
    assert all("update" in json.loads(scope["args"])["function"] for scope in scopes)
    assert all(scope["duration_ns"] and scope["depth"] == 1 for scope in scopes)


def test_a_probe_whose_internals_have_moved_is_left_out_with_a_note(programs, path, tmp_path):
    result = programs.run(
        """
        import stepscope as ss
        del torch.amp.GradScaler.step, torch.distributed.all_reduce
        for name in ("first", "run"):
            with ss.start(name, auto=True):
                train(model, torch.optim.SGD(model.parameters(), 0.1), DataLoader(data, 4))
        ss.start("plain")
        """,
        prelude=TORCH,
    )
    assert result.stderr == ""
    for run in (tmp_path / "first", path):
        assert sorted(probes_off(run)) == ["auto_torch_collectives", "auto_torch_scaler"]
        assert numbers(ss.open(run), "train") == [0, 1, 2]
    assert "has no attribute 'step'" in probes_off(path)["auto_torch_scaler"]
    assert probes_off(tmp_path / "plain") == {}


def test_a_failure_in_a_pass_has_its_own_traceback_and_step(programs, path):
    source = """
        def batches():
            yield from DataLoader(data, 4)
            yield torch.ones(2, 5), torch.ones(2, 1)
        train(model, torch.optim.SGD(model.parameters(), 0.1), batches())
        """
    direct = programs.run(source, prelude=TORCH, status=1)
    recorded = programs.run(source, prelude=TORCH, python=RUN, status=1)
    assert recorded.stderr == direct.stderr.replace("program1", "program2")
    ending = ss.open(path).info()["processes"][0]["ending"]
    assert (ending["state"], ending["step_name"], ending["step"]) == ("exception", "train", 3)
    assert ending["traceback"] == recorded.stderr
