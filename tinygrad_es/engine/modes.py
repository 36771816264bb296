"""Scoped modes: `no_grad`, which disables recording, and NumPy's floating-point error state.

Every `no_grad` block has one **owner**, and applies only while that owner is executing:

- A generator that can yield while the block is open owns it, so its caller still records. A
  `contextmanager` generator yields on behalf of its caller, and so never owns one.
- Otherwise the asyncio task owns it, or the thread if there is no task. Other tasks and threads
  may inherit the context variable that lists the block, but they are not its owner.

Ctrl-C can interrupt the first line of `__exit__`. So a block also ends when its `with` statement
releases that method, which it does however it ends.
"""

import contextlib
import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextvars import Context, ContextVar
from opcode import opmap
from threading import get_ident
from types import FrameType
from typing import Any, cast

import numpy as np

_CAN_YIELD = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_MANAGER_METHODS = (("__enter__", "__exit__"), ("__aenter__", "__aexit__"))


class _NoGradBlock:
    owner: object = None  # a generator's frame, a task or a thread id; None unless it is open
    exit_method: weakref.ref[Any] | None = None  # the `__exit__` that its `with` statement holds
    resumer_name: str | None = None  # of the function that had resumed the owning generator

    def is_open(self) -> bool:
        return self.owner is not None and (not self.exit_method or self.exit_method() is not None)


_task_blocks: ContextVar[tuple[_NoGradBlock, ...]] = ContextVar("task_blocks", default=())
_generator_blocks: set[_NoGradBlock] = set()  # global, because any thread may resume a generator
_next_block: ContextVar[_NoGradBlock | None] = ContextVar("next_block", default=None)


def is_recording() -> bool:
    """Return False inside `no_grad`."""
    if blocks := _task_blocks.get():
        owner = _get_task() or get_ident()
        for block in blocks:
            if block.owner == owner and block.is_open():
                return False
    return not _generator_blocks or not _is_in_generator_block()


def call_with_recording[T](function: Callable[..., T], /, *args: Any, **options: Any) -> T:
    """Call `function` with recording enabled, even inside `no_grad`."""
    previous = _task_blocks.get()
    try:
        _task_blocks.set(())
        return function(*args, **options)
    finally:
        _task_blocks.set(previous)


def handle_float_errors[F: Callable[..., Any]](**handling: Any) -> Callable[[F], F]:
    """Return a decorator like `np.errstate` that restores the state even after Ctrl-C."""
    context = Context()
    context.run(np.seterr, **handling)
    [(variable, setting)] = context.items()  # NumPy keeps its error state in a context variable

    def wrap_function(function: F) -> F:
        @functools.wraps(function)
        def call_with_error_state(*args: Any, **options: Any) -> Any:
            previous = variable.get()
            try:
                variable.set(setting)
                return function(*args, **options)
            finally:
                variable.set(previous)  # a single C call, so no signal handler runs before it

        return cast(F, call_with_error_state)

    return wrap_function


def _get_task() -> Any:
    """Return the running asyncio task, or None. This avoids the slow import of `asyncio`."""
    module = sys.modules.get("_asyncio")
    return module.current_task() if module and module._get_running_loop() else None


def _iterate_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield `frame` and its callers, up to `call_with_recording` or the task's coroutine."""
    task = _get_task()
    task_frame = task and getattr(task.get_coro(), "cr_frame", None)
    while frame and frame.f_code is not call_with_recording.__code__:
        yield frame
        frame = None if frame is task_frame else frame.f_back


def _is_in_generator_block() -> bool:
    owners = [block.owner for block in tuple(_generator_blocks) if block.is_open()]
    # A suspended generator has no `f_back`.
    running_frames = {frame for frame in owners if isinstance(frame, FrameType) and frame.f_back}
    return bool(running_frames) and not running_frames.isdisjoint(_iterate_frames(sys._getframe(1)))


def _has_opcode(frame: FrameType, name: str, offset: int = 0) -> bool:
    """Return True if `name` is the opcode at `offset` instructions from the one being executed."""
    return frame.f_code.co_code[frame.f_lasti + 2 * offset] == opmap[name]


def _get_resumer(generator: FrameType) -> FrameType:
    """Return the frame that resumed `generator`, through any number of `yield from` expressions."""
    frame = generator.f_back or generator
    while frame.f_code.co_flags & inspect.CO_GENERATOR and _has_opcode(frame, "SEND"):
        frame = cast(FrameType, frame.f_back)
    return frame


def _find_owner(caller: FrameType, is_with_statement: bool = False) -> object:
    """Return the owner of a block that `caller` enters.

    A function's own `with` ends before its callers can yield. A helper such as `ExitStack`
    returns with the block open, so then the nearest generator on the stack owns it.
    """
    if not is_with_statement or caller.f_code.co_flags & _CAN_YIELD:
        for frame in _iterate_frames(caller):
            is_generator = frame.f_code.co_flags & _CAN_YIELD
            has_statements = frame.f_code.co_name != "<genexpr>"
            if is_generator and has_statements and not _is_context_manager(frame):
                return frame
    return _get_task() or get_ident()


def _is_context_manager(generator: FrameType) -> bool:
    return _get_resumer(generator).f_globals is vars(contextlib)


def _exit_block(block: _NoGradBlock, manager: no_grad, *exception: object) -> None:
    """Close `block`. If no `with` statement opened it, close one that a helper opened."""
    is_ambiguous = False
    if block.owner is None:
        owner = _find_owner(sys._getframe(1))
        candidates = [other for other in manager._helper_blocks if other.owner == owner]
        is_ambiguous = not candidates
        if blocks := candidates or manager._helper_blocks:
            manager._helper_blocks.remove(block := blocks[-1])
    elif isinstance(block.owner, FrameType):  # it may be a hand-written `contextmanager`
        resumer_names = (block.resumer_name, _get_resumer(block.owner).f_code.co_name)
        is_ambiguous = resumer_names in _MANAGER_METHODS
    block.owner = None
    _generator_blocks.discard(block)
    _task_blocks.set(tuple(filter(_NoGradBlock.is_open, _task_blocks.get())))
    if is_ambiguous and not (exception and exception[0]):
        raise RuntimeError(
            "it is ambiguous which code this no_grad block should cover: one generator, task or "
            "thread entered it and another ended it. Write `with tg.no_grad():` around that code, "
            "or wrap it with @contextlib.contextmanager."
        )


class _ExitDescriptor:
    """`with` fetches `__exit__` just before it calls `__enter__`, and holds it until the end."""

    def __get__(self, manager: no_grad | None, owner: type | None = None) -> Callable[..., None]:
        block = _NoGradBlock()
        if manager is None:  # `no_grad.__exit__`, whose caller passes the manager
            return functools.partial(_exit_block, block)
        exit_method = functools.partial(_exit_block, block, manager)
        block.exit_method = weakref.ref(exit_method)
        _next_block.set(block)
        return exit_method


class no_grad:
    """Disable recording inside a `with` block or a decorated function, as for a weight update.

    It applies only to the thread, asyncio task or generator that enters it. As a decorator, it
    also supports generator, coroutine and async generator functions.

    Returns:
        A context manager and decorator, which can be reused and nested.

    Raises:
        RuntimeError: On exit, if another generator, task or thread entered the block.

    Example:
        >>> import tinygrad_es as tg
        >>> w = tg.Tensor(3.0, requires_grad=True)
        >>> (w * w).backward()
        >>> with tg.no_grad():
        ...     w -= 0.25 * w.grad
        >>> w.item()
        1.5
    """

    def __init__(self) -> None:
        self._helper_blocks: list[_NoGradBlock] = []  # those opened by a direct call of `__enter__`

    def __enter__(self) -> None:
        caller, block = sys._getframe(1), _next_block.get()
        _next_block.set(None)
        is_with_statement = _has_opcode(caller, "LOAD_SPECIAL", -1)
        if not (block and is_with_statement):
            self._helper_blocks.append(block := _NoGradBlock())
        block.owner = _find_owner(caller, is_with_statement)
        if isinstance(block.owner, FrameType):
            block.resumer_name = _get_resumer(block.owner).f_code.co_name
            interrupted_blocks = [
                other for other in tuple(_generator_blocks) if not other.is_open()
            ]
            _generator_blocks.difference_update(interrupted_blocks)
            _generator_blocks.add(block)
        else:
            _task_blocks.set((*filter(_NoGradBlock.is_open, _task_blocks.get()), block))

    __exit__ = _ExitDescriptor()

    def __call__[F: Callable[..., Any]](self, function: F) -> F:
        if inspect.isgeneratorfunction(function):
            wrapper = _wrap_generator_function(function)
        elif inspect.isasyncgenfunction(function):
            wrapper = _wrap_async_generator_function(function)
        elif inspect.iscoroutinefunction(function):
            wrapper = _wrap_coroutine_function(function)
        else:
            wrapper = _wrap_plain_function(function)
        return cast(F, functools.wraps(function)(wrapper))


def _wrap_plain_function(function: Callable[..., Any]) -> Callable[..., Any]:
    def call_without_recording(*args: Any, **options: Any) -> Any:
        with no_grad():
            return function(*args, **options)

    return call_without_recording


def _wrap_coroutine_function(function: Callable[..., Any]) -> Callable[..., Any]:
    async def call_without_recording(*args: Any, **options: Any) -> Any:
        with no_grad():
            return await function(*args, **options)

    return call_without_recording


def _wrap_generator_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Disable recording only while the generator runs, so that its caller still records."""

    def call_without_recording(*args: Any, **options: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **options)
        resume, resume_value = generator.send, None
        while True:
            try:
                item = _wrap_plain_function(resume)(resume_value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, resume_value = generator.send, (yield item)
            except BaseException as error:  # `throw` and `close` must reach the body too
                resume, resume_value = generator.throw, error

    return call_without_recording


def _wrap_async_generator_function(function: Callable[..., Any]) -> Callable[..., Any]:
    async def call_without_recording(*args: Any, **options: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **options)
        resume, resume_value = generator.asend, None
        while True:
            try:
                item = await _wrap_coroutine_function(resume)(resume_value)
            except StopAsyncIteration:
                return
            try:
                resume, resume_value = generator.asend, (yield item)
            except BaseException as error:
                resume, resume_value = generator.athrow, error

    return call_without_recording
