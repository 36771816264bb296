"""Guards for what a compiled step assumes about the built-in layers and optimisers."""

from collections.abc import Callable
from typing import Any

from tinygrad_es import Tensor
from tinygrad_es.codegen.guards.conditions import Guards

from ..layers import Dropout, Sequential
from ..losses import LOSSES, Loss
from ..module import Module, get_hyperparameters
from ..optim import SGD, Adam, Optimizer
from ..serialization import BUILTIN_TYPES, is_builtin_layer
from ..utils.members import iterate_members

_OPTIMIZER_METHODS = ("step", "zero_grad", "update")


def _get_step_methods(cls: type) -> dict[str, Any]:
    """Return the methods that an eager step calls, and that a user might monkeypatch."""
    names = ("forward", "__call__", "function") if issubclass(cls, Module) else _OPTIMIZER_METHODS
    return {name: getattr(cls, name) for name in (*names, "backward") if hasattr(cls, name)}


_ORIGINAL_METHODS = {cls: _get_step_methods(cls) for cls in (*BUILTIN_TYPES, SGD, Adam, Tensor)}


def describe_user_code(model: Module, loss: Loss) -> str | None:
    """Describe the part that is not built in. With None, a trace is sure to match a step."""
    for module in model.modules():
        if not (is_builtin_layer(module) and _has_original_methods(type(module))):
            return f"{type(module).__name__} has a forward of your own"
    if not all(
        member.item.is_leaf for member in iterate_members(model) if isinstance(member.item, Tensor)
    ):
        return "the model holds the result of an op"
    return None if loss in LOSSES.values() else "the loss is your own"


def has_custom_update(optimizer: Optimizer) -> bool:
    is_builtin = _has_original_methods(type(optimizer)) and _has_original_methods(Tensor)
    return not (is_builtin and vars(optimizer).keys().isdisjoint(_OPTIMIZER_METHODS))


def _has_original_methods(cls: type) -> bool:
    return _get_step_methods(cls) == _ORIGINAL_METHODS.get(cls)


def build_guard_check(modules: list[Module], optimizer: Optimizer) -> Callable[[Optimizer], bool]:
    """Return a function that is True while the built-in `modules` and the optimiser are unchanged.

    It takes the optimiser as an argument, because the optimiser may hold the function, and a
    reference cycle would keep an unreferenced model in memory.
    """
    guards = Guards("optimizer")
    for cls in {*map(type, modules), type(optimizer), Tensor} & _ORIGINAL_METHODS.keys():
        for name, method in _get_step_methods(cls).items():
            guards.add_value(f"{guards.bind(cls)}.{name}", method)
    for module in modules:
        guards.add_value(f"type({guards.bind(module)})", type(module))
        if type(module) in BUILTIN_TYPES:
            _guard_layer(module, guards)
    if type(optimizer) in (SGD, Adam):
        _guard_optimizer(optimizer, guards)
    return guards.build_check()


def _format_override_condition(name: str, namespace: str, owner: Any) -> str:
    """Return the condition that `owner` still overrides the method `name`, or still does not."""
    return f"{name!r} {'in' if name in vars(owner) else 'not in'} {namespace}"


def _guard_layer(layer: Module, guards: Guards) -> None:
    namespace = guards.bind(vars(layer))
    guards.add(_format_override_condition("forward", namespace, layer))
    for name in (*layer.weight_names, *layer.buffer_names):
        guards.add_value(f"{namespace}[{name!r}]", getattr(layer, name))
    for name, value in get_hyperparameters(layer).items():
        guards.add_value(f"{namespace}[{name!r}]", value)
    if isinstance(layer, Sequential):
        guards.add(f"{namespace}['layers'] == {guards.bind(layer.layers[:])}")
    if isinstance(layer, Dropout):
        guards.add_value(f"{namespace}['rng']", layer.rng)
    if layer.has_train_mode:
        guards.add_value(f"{guards.bind(layer)}.training", layer.training)


def _guard_optimizer(optimizer: Optimizer, guards: Guards) -> None:
    conditions = [
        *(
            _format_override_condition(name, "optimizer.__dict__", optimizer)
            for name in _OPTIMIZER_METHODS
        ),
        f"optimizer.parameters is {guards.bind(optimizer.parameters)}",
        f"optimizer.__class__ is {guards.bind(type(optimizer))}",
    ]
    is_unmodified = f"optimizer.coefficient_cache is {guards.bind(optimizer.coefficient_cache)}"
    guards.add(f"({is_unmodified} or {' and '.join(conditions)})")
