import asyncio
import copy
import functools
import inspect
import pickle
import time

import pytest

import stepscope as ss
from support import paths, rows

MS = 1_000_000


@ss.profile
def add(a: int, /, b: int = 2, *, c: int = 3) -> int:
    """Adds."""
    return a + b + c


class Model:
    @ss.profile
    def method(self):
        return self

    @ss.profile
    @staticmethod
    def static_outside():
        return 1

    @staticmethod
    @ss.profile
    def static_inside():
        return 2

    @ss.profile("named", cat="data", flops=5)
    @classmethod
    def of_class(cls):
        return cls


def test_a_function_stays_what_it_was():
    assert inspect.isfunction(add)
    assert str(inspect.signature(add)) == "(a: int, /, b: int = 2, *, c: int = 3) -> int"
    assert (add.__name__, add.__doc__, add(1, c=0)) == ("add", "Adds.", 3)
    assert pickle.loads(pickle.dumps(add)) is add
    assert pickle.loads(pickle.dumps(Model.static_outside)) is Model.static_outside


def test_code_decorated_while_off_records_once_on(finish):
    model = Model()
    results = model.method(), model.static_outside(), Model.static_inside(), model.of_class()
    assert results == (model, 1, 2, Model)
    assert ss.profile(functools.partial(max, 1))(2) == 2
    assert rows(finish().scopes(), "name", "cat", "flops") == [
        ("test_profile.Model.method", "", None),
        ("test_profile.Model.static_outside", "", None),
        ("test_profile.Model.static_inside", "", None),
        ("named", "data", 5),
        ("builtins.max", "", None),
    ]


def test_recursion_and_exceptions(finish):
    @ss.profile("down")
    def down(depth):
        return down(depth - 1) if depth else 1 / 0

    with pytest.raises(ZeroDivisionError):
        down(200)
    scopes = finish().scopes()
    assert rows(scopes, "depth") == list(range(201))
    assert None not in rows(scopes, "duration_ns")


def test_a_generator_times_its_body_and_not_its_consumer(finish):
    @ss.profile("generate")
    def generate():
        with ss.scope("inside"):
            time.sleep(0.002)
        try:
            yield (yield 1) * 2
        except KeyError:
            yield "caught"
        return "done"

    assert inspect.isgeneratorfunction(generate)
    generator = generate()
    assert next(generator) == 1
    with ss.scope("consumer"):
        pass
    assert (generator.send(4), generator.throw(KeyError())) == (8, "caught")
    with pytest.raises(StopIteration, match="done"):
        next(generator)
    run = finish()
    assert paths(run) == ["generate", "generate/inside", "consumer"] + ["generate"] * 3
    assert rows(run.scopes(), "duration_ns")[0] >= 2 * MS


def test_closing_a_generator_closes_the_body(finish):
    @ss.profile("generate")
    def generate():
        try:
            yield
        finally:
            with ss.scope("cleanup"):
                pass

    generator = generate()
    next(generator)
    generator.close()
    assert paths(finish()) == ["generate", "generate", "generate/cleanup"]


def test_interleaved_tasks_keep_their_own_nesting_and_steps(finish):
    @ss.profile("handle")
    async def handle(number):
        for _ in range(3):
            with ss.scope(f"part {number}"):
                await asyncio.sleep(0.001)
        await asyncio.gather(child())

    async def child():
        with ss.scope("child"):
            await asyncio.sleep(0)

    async def request(number):
        with ss.step(number, name="request"):
            await handle(number)
        ss.metric("number", number)

    async def serve():
        await asyncio.gather(*map(request, range(20)))

    assert inspect.iscoroutinefunction(handle)
    asyncio.run(serve())
    with ss.scope("afterwards"):
        pass
    run = finish()
    for number in range(20):
        assert paths(run, steps=number) == ["handle"] + [f"handle/part {number}"] * 3 + ["child"]
        assert rows(run.scopes(steps=number), "duration_ns")[0] >= 3 * MS
    assert sorted(rows(run.steps(), "step", "number")) == [(n, n) for n in range(20)]
    assert rows(run.scopes(), "name", "step", "depth")[-1] == ("afterwards", None, 0)


def test_tasks_without_steps_belong_to_their_threads(finish):
    shared = ss.scope("shared")

    async def task(turns):
        with shared:
            for _ in range(turns):
                await asyncio.sleep(0)
            with ss.scope(f"last {turns}"):
                pass

    async def both():
        await asyncio.gather(task(1), task(5))

    with ss.step(9):
        asyncio.run(both())
    run = finish()
    assert paths(run, steps=9) == ["shared", "shared", "shared/last 1", "shared/last 5"]
    assert None not in rows(run.scopes(), "duration_ns")


def test_an_async_generator(finish, caplog):
    closed = []

    @ss.profile("stream")
    async def stream():
        try:
            await asyncio.sleep(0.002)
            yield (yield 1) * 2
        except KeyError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    kept_open = stream()

    async def consume():
        generator = stream()
        got = [await anext(generator), await generator.asend(4), await generator.athrow(KeyError())]
        with ss.scope("consumer"):
            await anext(kept_open)
        return got + [item async for item in generator]

    assert inspect.isasyncgenfunction(stream)
    assert asyncio.run(consume()) == [1, 8, "caught"]
    assert closed == [True, True]
    assert not caplog.records
    run = finish()
    assert paths(run) == ["stream"] * 3 + ["consumer", "consumer/stream"] + ["stream"] * 2
    assert rows(run.scopes(), "duration_ns")[0] >= 2 * MS


def test_cancelling_a_task_closes_its_scopes(finish):
    @ss.profile("forever")
    async def forever():
        await asyncio.Event().wait()

    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(forever(), 0.01))
    assert rows(finish().scopes(), "duration_ns")[0] > 0


class Layer:
    def __init__(self):
        self.weight = 1
        self.block = ss.scope("block", args={"n": 1})
        self.forward = ss.profile(self.forward)

    def forward(self):
        with self.block:
            return self.weight


def test_a_copy_of_a_profiled_object_is_its_own(finish):
    layer = copy.deepcopy(Layer())
    layer.weight = 2
    assert layer.forward() == 2
    assert rows(finish().scopes(), "args") == [None, '{"n":1}']


@ss.profile("cached")
@functools.lru_cache
def cached(number):
    return number


def test_callable_objects_keep_their_attributes_and_their_binding(finish):
    class Owner:
        unbound = ss.profile("abs")(abs)
        bound = ss.profile("bound")(functools.lru_cache(lambda self: self))

    owner = Owner()
    assert (cached(1), cached(1), owner.unbound(-2), owner.bound()) == (1, 1, 2, owner)
    assert cached.cache_info().hits == 1
    assert pickle.loads(pickle.dumps(cached)) is cached
    assert paths(finish()) == ["cached", "cached", "abs", "bound"]


def test_an_exception_between_entering_and_the_block_leaves_nothing_open(finish):
    # As in `with` on Python 3.14, only the interpreter's stack has the manager.
    for make in (ss.step, lambda: ss.scope("plain"), lambda: ss.scope("measured", memory=True)):
        with pytest.raises(ZeroDivisionError):
            (enter := make().__enter__, enter(), (enter := None), 1 / 0)
    with ss.scope("after"):
        pass
    run = finish()
    assert rows(run.scopes(), "depth", "step") == [(0, None)] * 3
    assert run.steps().num_rows == 1


def test_signal_handlers_exceptions_get_through_and_leave_nothing_open(programs, path):
    source = """
        import contextvars
        class Alarm(Exception):
            pass
        def interrupt(*_):
            raise Alarm
        signal.signal(signal.SIGALRM, interrupt)
        work = ss.profile("work")(lambda: None)
        ss.start("run")
        ss.event("e", shape=[1, 2])  # it imports json, and Python's imports can swallow a signal
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0005)
                for _ in range(1_000_000):
                    work()
                    ss.event("e", shape=[1, 2])
                    contextvars.copy_context().run(ss.metric, "m", 1)
                sys.exit("the exception was lost")
            except Alarm:
                pass
    """
    programs.run(source)
    assert set(rows(ss.open(path).scopes(), "depth")) == {0}
