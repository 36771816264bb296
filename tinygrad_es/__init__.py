"""A tiny reverse-mode autograd engine on NumPy.

>>> import tinygrad_es as tg
>>> w = tg.Tensor([1.0, -2.0], requires_grad=True)
>>> (w * w).sum().backward()
>>> w.grad
array([ 2., -4.])
"""

__lazy_modules__ = [
    "tinygrad_es.checking.layer_checker",
    "tinygrad_es.checking.graph_checker",
    "tinygrad_es.viz.selection",
]

from typing import TYPE_CHECKING

from .checking.gradcheck import gradcheck
from .checking.graph_checker import compare_gradients
from .checking.layer_checker import check_backward
from .codegen.program import to_program
from .custom import define_op
from .engine import FUNCTIONS, Tensor, no_grad, zeros
from .ops.catalog import PUBLIC_OPS
from .transforms import elementwise_grad, grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .viz.selection import draw

if TYPE_CHECKING:
    from .signatures import *  # noqa: F403

__all__ = [
    "Tensor",
    "check_backward",
    "compare_gradients",
    "define_op",
    "draw",
    "elementwise_grad",
    "grad",
    "gradcheck",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "no_grad",
    "to_program",
    "value_and_grad",
    "vjp",
    "zeros",
]

# tg.exp, tg.sum and the rest of the ops.
_op_functions = {name: FUNCTIONS[name] for name, entry in PUBLIC_OPS.items() if entry.is_function}
globals().update(_op_functions)
__all__ += list(_op_functions)
