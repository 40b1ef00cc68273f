"""What stepscope changes in a process is listed, undone by stop(), and can be left out."""

import re

import stepscope as ss
from support import PRELUDE, ROOT, command, paths, rows, strict_json, unavailable

TRAINING = (
    PRELUDE
    + """import torch
from torch.utils.data import DataLoader
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.1)
def train():
    for batch in DataLoader(torch.ones(3, 2)):
        model.forward(batch).sum().backward()
        optimizer.step()
"""
)


def test_doctor_and_the_docs_show_the_same_list():
    found = strict_json(command("doctor", "--json", STEPSCOPE_LEAVE_OUT="gc, os_exit").stdout)
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs" / "patches.md").read_text(), re.M)
    documented = re.findall(r"\w+", " ".join(cells))
    assert [patch["name"] for patch in found["patches"]] == documented
    assert [patch["name"] for patch in found["patches"] if patch["left_out"]] == ["gc", "os_exit"]
    assert "torch_data (left out): " in command("doctor", STEPSCOPE_LEAVE_OUT="all").stdout


def test_stop_puts_all_back_and_the_next_start_sees_all_again(programs, tmp_path):
    programs.run(
        """
        import ctypes, gc, jax, safetensors.torch, torch._dynamo, torch.distributed.checkpoint
        from torch import save

        def state():
            found = {}
            for name, module in [*sys.modules.items()]:
                if name.partition(".")[0] in ("torch", "safetensors", "os"):
                    for key, value in [*vars(module).items()]:
                        if callable(value):
                            found[name, key] = value
                        if issubclass(type(value), type):
                            found.update({(name, key, k): v for k, v in vars(value).items()})
            handler = torch._dynamo.callback.callback_handler
            lists = gc.callbacks, handler.start_callbacks
            lists += (jax._src.monitoring.get_scalar_listeners(),)
            lists += ([*sys.modules["torch.optim.optimizer"]._global_optimizer_pre_hooks],)
            found["lengths"] = sys.intern(str([len(each) for each in lists]))
            found["all_reduce"] = torch.distributed.all_reduce.__closure__[0].cell_contents
            slot = ctypes.pythonapi.PyType_GetSlot
            slot.restype = ctypes.c_void_p
            found["tp_call"] = sys.intern(str(slot(ctypes.py_object(type(model)), 50)))
            found["save"] = save
            return found

        def changes():
            now = state()
            changed = {key for key, value in before.items() if now.get(key) is not value}
            return {key for key in changed if type(before[key]) is not int}  # counters

        train()
        before = state()
        for name in ("first", "second"):
            with ss.start(name, auto=True):
                assert {"lengths", "all_reduce", "tp_call", "save", ("torch", "save")} <= changes()
                train()
                save({}, "saved")
            assert not changes(), changes()
            assert "__init_subclass__" not in vars(torch.nn.Module)
        """,
        prelude=TRAINING,
    )
    first, second = (
        [p for p in paths(ss.open(tmp_path / name)) if not p.endswith("gc")]
        for name in ("first", "second")
    )
    assert first == second
    assert [second.count(name) for name in ("forward", "backward", "optimizer", "checkpoint")] == [
        3,
        3,
        3,
        1,
    ]


def test_a_patch_that_the_program_has_covered_stays_and_is_not_made_twice(programs, path):
    programs.run(
        """
        with ss.start("first", auto=True):
            ours = torch.autograd._engine_run_backward
            theirs = torch.autograd._engine_run_backward = lambda *a, **k: ours(*a, **k)
        assert torch.autograd._engine_run_backward is theirs
        with ss.start("run", auto=True):
            assert torch.autograd._engine_run_backward is theirs
            train()
        """,
        prelude=TRAINING,
    )
    assert paths(ss.open(path)).count("backward") == 3


def test_one_setting_leaves_patches_out_and_the_report_says_so(programs, path):
    result = programs.run(
        """
        iterate = DataLoader.__iter__
        with ss.start("run", auto=True):
            assert DataLoader.__iter__ is iterate
            train()
        """,
        prelude=TRAINING,
        STEPSCOPE_LEAVE_OUT="torch_data,gc,torch_dat",
    )
    assert "names no patch with torch_dat;" in result.stderr
    assert set(paths(ss.open(path))) == {"forward", "backward", "optimizer"}
    assert rows(ss.open(path).steps(), "step") == [0, 1, 2]
    assert unavailable(path)["auto_torch_data"] == "STEPSCOPE_LEAVE_OUT leaves it out"


def test_there_is_one_import_finder_and_none_if_all_is_left_out(programs):
    source = """
        ss.start("run", auto=True)
        with ss.step(): pass
        print(sum(type(finder).__module__.startswith("stepscope") for finder in sys.meta_path))
        """
    assert programs.run(source, STEPSCOPE_STEP_ON="absent:f").stdout == "1\n"
    assert programs.run(source, STEPSCOPE_LEAVE_OUT="all").stdout == "0\n"
