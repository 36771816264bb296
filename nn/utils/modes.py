"""Train mode and eval mode. A prediction uses eval mode without changing it for other threads."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# Inside `call_in_eval_mode`: the modes set during that call, by the module's id.
_local_modes: ContextVar[dict[int, bool] | None] = ContextVar("local_modes", default=None)


class TrainingFlag:
    """The descriptor behind `Module.training`."""

    def __get__(self, module: Any, owner: type | None = None) -> bool:
        if (modes := _local_modes.get()) is not None:
            return modes.get(id(module), False)
        return module is None or bool(vars(module).get("training", True))

    def __set__(self, module: Any, is_training: bool) -> None:
        if (modes := _local_modes.get()) is not None:
            modes[id(module)] = is_training
        else:
            vars(module)["training"] = is_training


def call_in_eval_mode[T](function: Callable[..., T], *args: Any) -> T:
    """Return `function(*args)`, with every module in eval mode for this thread alone."""
    previous = _local_modes.get()
    try:
        _local_modes.set({})
        return function(*args)
    finally:
        _local_modes.set(previous)


def call_in_train_mode[T](modules: list[Any], function: Callable[[], T]) -> T:
    """Return `function()`, with `modules` in train mode, and then restore their modes."""
    switched = [module for module in modules if not module.training]

    def set_mode(is_training: bool) -> None:
        for module in switched:
            module.training = is_training

    try:
        set_mode(True)
        result = function()
        set_mode(False)
    except BaseException:  # not `finally`, which Ctrl-C could cut short
        set_mode(False)
        raise
    return result
