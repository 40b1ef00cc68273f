import pytest

import stepscope as ss
from support import Programs
from viewer_support import TRAINING, chromium

# Two ranks with a bit of everything; rank 1 is killed inside a scope.
EVERYTHING = """
import asyncio, math, threading
ODD = ['"q" \\\\ \\n\\0\\x1b', "\\ud800 🙂", "</script>", "=1+1", "-x;y", "@at"]
ODD += ["<lambda>", "step", "Rank", ""]

async def request(number):
    with ss.step(number, name="request"), ss.scope("serve"):
        await asyncio.sleep(0.001)

async def serve():
    await asyncio.gather(*map(request, range(3)))

def holds_a_scope():
    with ss.scope("held"):
        yield

def helper():
    with ss.scope("help"):
        pass

ss.start("run")
with ss.scope("main"):
    for number in ss.steps(range(12), name="train"):
        spans = [ss.begin("upload", args={"part": part}) for part in range(2)]
        with ss.scope("forward", "compute", args={"layer": [1, {"a": ODD}], "lr": 0.5}, flops=8):
            with ss.scope("attention"):
                time.sleep(0.001)
                if number % 3 == 0:
                    ss.flush()
        for span in spans:
            span.end()
        ss.metric("loss", {4: math.nan, 5: math.inf}.get(number, 1 / (number + 1)))
        for _ in range(2):
            ss.metric("tokens", 3, "tok", reduce="sum")
            ss.work(16, "samples")
        if number == 2:
            for name in ODD:
                with ss.scope(name, name, args={name: name}):
                    ss.metric(name, 7, name)
                    ss.event(name, **{name: name})
            generator = holds_a_scope()
            with ss.scope("opener"):
                next(generator)
            next(generator, None)
            thread = threading.Thread(target=helper, name="helper")
            thread.start()
            thread.join()
    asyncio.run(serve())
    if os.environ["RANK"] == "1":
        with ss.step(name="train"), ss.scope("stuck"):
            os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="session")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("everything")
    settings = {"STEPSCOPE_ATTEMPT": "one", "STEPSCOPE_JOURNAL": folder}
    for rank, status in ((0, 0), (1, -9)):
        Programs(folder).run(EVERYTHING, status=status, RANK=rank, **settings)
    ss.open(folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    Programs(folder).run(TRAINING, STEPSCOPE_JOURNAL=folder)
    return folder / "run"


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched
