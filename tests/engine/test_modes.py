"""The scope of `no_grad` and of `handle_float_errors`."""

import asyncio
import contextlib
import contextvars
import decimal
import dis
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.engine import make_leaf

import nn
import tinygrad_es as tg
from tinygrad_es.engine import handle_float_errors


def is_recording():
    return (tg.Tensor(1.0, requires_grad=True) * 2).requires_grad


async def get_recording_mode():
    return is_recording()


def generate_modes():
    with tg.no_grad():
        yield is_recording()
        yield is_recording()


@contextlib.contextmanager
def disable_recording():
    with tg.no_grad():
        yield


@contextlib.asynccontextmanager
async def disable_recording_async():
    with tg.no_grad():
        yield


class DelegatingManager:
    def __enter__(self):
        self.manager = tg.no_grad()
        self.manager.__enter__()

    def __exit__(self, *exception):
        self.manager.__exit__(*exception)


MANAGERS = [tg.no_grad, disable_recording, DelegatingManager]


@contextlib.contextmanager
def disable_recording_with_exit_stack():
    with contextlib.ExitStack() as stack:
        stack.enter_context(tg.no_grad())
        yield


@contextlib.contextmanager
def disable_recording_by_delegation():
    yield from disable_recording.__wrapped__()


def enter_no_grad_in_helper():
    stack = contextlib.ExitStack()
    stack.enter_context(tg.no_grad())
    return stack


def interrupt_at_each_call(function):
    """Call `function` repeatedly, and yield a KeyboardInterrupt raised at each possible point.

    Python checks for signals when a function starts, and when a C function returns. The exception
    is the `__enter__` call of a `with` statement, which follows `LOAD_SPECIAL`.
    """
    for event_count in range(10**6):
        remaining_events = iter(range(event_count))

        def handle_profile_event(frame, event, arg, remaining_events=remaining_events):
            if event == "c_return" and arg.__name__ == "__enter__":
                previous_opcode = frame.f_code.co_code[frame.f_lasti - 2]
                if previous_opcode == dis.opmap["LOAD_SPECIAL"]:
                    return
            if event in ("call", "c_return") and next(remaining_events, None) is None:
                sys.setprofile(None)
                raise KeyboardInterrupt

        try:
            sys.setprofile(handle_profile_event)
            function()
        except KeyboardInterrupt as error:
            yield error  # a notebook retains it, with all its frames
        else:
            return
        finally:
            sys.setprofile(None)


@pytest.mark.parametrize("manager", MANAGERS)
def test_no_grad_does_not_affect_tasks_or_threads_that_inherit_context(manager):
    async def collect_modes():
        with manager():
            modes = [
                await asyncio.create_task(get_recording_mode()),
                await asyncio.create_task(get_recording_mode(), eager_start=True),
                await asyncio.to_thread(is_recording),
            ]
            thread = threading.Thread(
                target=lambda: modes.append(is_recording()), context=contextvars.copy_context()
            )
            thread.start()
            thread.join()
            return modes, await get_recording_mode()

    assert asyncio.run(collect_modes()) == ([True] * 4, False)


@pytest.mark.parametrize("manager", MANAGERS)
def test_no_grad_does_not_affect_nested_event_loop(manager):
    def generate_mode_pairs():
        with manager():
            yield asyncio.run(get_recording_mode()), is_recording()

    with manager():
        assert asyncio.run(get_recording_mode()) and not is_recording()
    assert list(generate_mode_pairs()) == [(True, False)]


def test_copied_context_records_after_the_block_ends():
    with contextlib.ExitStack() as stack:
        stack.enter_context(tg.no_grad())
        context = contextvars.copy_context()
        assert not context.run(is_recording)
    assert context.run(is_recording)


@pytest.mark.parametrize("manager", MANAGERS)
def test_exit_stack_in_generator_does_not_affect_caller(manager):
    def generate_recording_modes():
        with contextlib.ExitStack() as stack:
            stack.enter_context(manager())
            yield is_recording()
            yield is_recording()
        yield is_recording()

    modes = [(generator_mode, is_recording()) for generator_mode in generate_recording_modes()]
    assert modes == [(False, True), (False, True), (True, True)]


def test_async_exit_stack_in_generator_does_not_affect_caller():
    async def generate_recording_modes():
        async with contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(disable_recording_async())
            yield is_recording()

    async def collect_modes():
        async with disable_recording_async():
            assert not is_recording()
        return [
            (generator_mode, is_recording()) async for generator_mode in generate_recording_modes()
        ]

    assert asyncio.run(collect_modes()) == [(False, True)]


def test_generator_expression_enters_the_block_for_its_caller():
    with contextlib.ExitStack() as stack:
        tuple(stack.enter_context(manager()) for manager in MANAGERS[:1])
        assert not is_recording()
    assert is_recording()


def test_generator_iterated_by_context_manager_owns_its_block():
    @contextlib.contextmanager
    def prefetch_item(generator):
        yield next(generator)

    class Prefetcher(contextlib.closing):
        def __enter__(self):
            return next(self.thing)

    for manager in (prefetch_item, Prefetcher):
        generator = generate_modes()
        with manager(generator) as generator_mode:
            assert (generator_mode, is_recording(), next(generator)) == (False, True, False)


def test_entering_caller_exit_stack_from_generator_raises():
    def enter_no_grad(stack):
        yield stack.enter_context(tg.no_grad())

    with pytest.raises(RuntimeError, match="ambiguous"), contextlib.ExitStack() as stack:
        list(enter_no_grad(stack))
    assert is_recording()


def test_custom_generator_context_manager_raises():
    class GeneratorManager:
        def __enter__(self):
            self.generator = disable_recording.__wrapped__()
            next(self.generator)

        def __exit__(self, *exception):
            next(self.generator, None)

    with pytest.raises(RuntimeError, match=r"contextlib\.contextmanager"), GeneratorManager():
        pass
    assert is_recording()


def test_handle_float_errors_restores_only_error_state():
    variable, error_state = contextvars.ContextVar("variable"), np.geterr()

    @handle_float_errors(all="raise")
    def divide_by_zero():
        variable.set(1)
        decimal.setcontext(decimal.Context(prec=5))
        return np.float64(1) / 0

    with decimal.localcontext():
        with pytest.raises(FloatingPointError):
            divide_by_zero()
        assert (variable.get(), decimal.getcontext().prec, np.geterr()) == (1, 5, error_state)


def test_print_options_set_in_a_fit_callback_persist():
    model = nn.Linear(1, 1, seed=0)
    options = {"loss": nn.mse, "optimizer": nn.SGD(model.parameters(), 0.1), "epochs": 1}
    with np.printoptions():
        nn.fit(model, [[1]], [[1]], callback=lambda _: np.set_printoptions(2), **options)
        assert np.get_printoptions()["precision"] == 2


def test_no_grad_decorator_applies_only_to_generator_body():
    w, cleanup_modes = make_leaf(1.0), []

    @tg.no_grad()
    def generate_products():
        try:
            factor = yield w * 2
            yield w * factor
        finally:
            cleanup_modes.append((w * 2).requires_grad)

    generator = generate_products()
    assert not next(generator).requires_grad and (w * 2).requires_grad
    assert generator.send(5).item() == 5
    generator.close()
    assert cleanup_modes == [False]


def test_no_grad_decorator_supports_coroutines_and_async_generators():
    w = make_leaf(1.0)

    @tg.no_grad()
    async def compute_product():
        await asyncio.sleep(0)
        return w * 2

    @tg.no_grad()
    async def generate_products():
        yield w * 2

    async def collect_products():
        return [
            await compute_product(),
            *[product async for item in generate_products() for product in (item, w * 2)],
        ]

    assert [product.requires_grad for product in asyncio.run(collect_products())] == [
        False,
        False,
        True,
    ]


def test_no_grad_does_not_affect_other_threads():
    block_entered, check_finished = threading.Event(), threading.Event()

    @tg.no_grad()
    def wait_in_no_grad():
        block_entered.set()
        check_finished.wait(10)

    thread = threading.Thread(target=wait_in_no_grad)
    thread.start()
    block_entered.wait(10)
    was_recorded = (make_leaf(1.0) * 2).requires_grad
    check_finished.set()
    thread.join()
    assert was_recorded


def test_no_grad_does_not_affect_other_tasks():
    async def get_mode_in_no_grad():
        with tg.no_grad():
            await asyncio.sleep(0)
            return (make_leaf(1.0) * 2).requires_grad

    async def get_default_mode():
        return (make_leaf(1.0) * 2).requires_grad

    async def collect_modes():
        return await asyncio.gather(get_mode_in_no_grad(), get_default_mode())

    assert asyncio.run(collect_modes()) == [False, True]


@pytest.mark.parametrize(
    "manager",
    [
        tg.no_grad,
        disable_recording,
        disable_recording_with_exit_stack,
        disable_recording_by_delegation,
        enter_no_grad_in_helper,
    ],
)
def test_no_grad_in_generator_applies_only_to_generator_body(manager):
    def generate_recording_modes():
        with manager():
            for _ in range(4):
                with tg.no_grad():
                    pass
                yield is_recording()
        yield is_recording()

    generator, generator_modes = generate_recording_modes(), []

    def compute_square(x):
        generator_modes.append(next(generator))
        return x * x

    assert tg.grad(compute_square)(2.0) == tg.grad(compute_square)(2.0) == 4 and is_recording()
    with ThreadPoolExecutor(1) as pool:
        generator_modes.append(pool.submit(next, generator).result())
    with tg.no_grad():
        generator_modes.append(next(generator))
    assert generator_modes == [False] * 4 and is_recording() and next(generator)
    with manager():
        assert not is_recording()
    assert is_recording()


def test_transform_records_inside_generator_no_grad_block():
    def generate_derivatives():
        with tg.no_grad():
            yield tg.grad(lambda x: x * x)(2.0), is_recording()

    assert list(generate_derivatives()) == [(4, False)]


def test_no_grad_in_async_generator_does_not_affect_caller():
    async def generate_recording_modes():
        with tg.no_grad():
            yield is_recording()
            await asyncio.sleep(0)
            yield is_recording()

    async def collect_modes():
        return [
            (generator_mode, is_recording()) async for generator_mode in generate_recording_modes()
        ]

    assert asyncio.run(collect_modes()) == [(False, True)] * 2


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_keyboard_interrupt_restores_recording_dropout_and_error_state():
    model = nn.Sequential(nn.Dropout(0.1), nn.Linear(1, 1, bias=False))
    data, error_state = (np.ones((2, 1)),) * 2, np.geterr()

    def run_training():
        with tg.no_grad():
            tg.grad(np.sin)(1.0)
        optimizer = nn.SGD(model.parameters(), 0.1)
        nn.fit(model, *data, loss=nn.mse, optimizer=optimizer, epochs=1, validation=data)

    run_training()
    interrupt_count = 0
    for _ in interrupt_at_each_call(run_training):
        assert is_recording() and model[0].training and np.geterr() == error_state, interrupt_count
        interrupt_count += 1
    assert interrupt_count > 100


def test_no_grad_instance_is_reusable_in_nested_blocks_and_threads():
    manager, modes = tg.no_grad(), []
    with manager:
        with manager:
            thread = threading.Thread(target=lambda: modes.append(is_recording()))
            thread.start()
            thread.join()
        modes.append(is_recording())
    assert modes == [True, False] and is_recording()
