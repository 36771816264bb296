"""The autograd engine. Read `core.py` first, and then `tensor.py`.

The rest of the library uses only the names below, and treats a `Node` as read-only.
"""

from .arguments import InputUsage, check_ignored_arguments, current_usage
from .arrays import (
    as_argument,
    as_flag,
    as_floats,
    as_numbers,
    as_operand_numbers,
    has_nan,
    is_all_finite,
    make_aligned_zeros,
)
from .backward import compute_gradients
from .core import Node, backpropagate, chain_rule, sequence_numbers, topological_order
from .diagnose import (
    NonFiniteGradientError,
    compute_input_gradient,
    diagnose_value,
    make_non_finite_error,
)
from .errors import describe_node
from .functions import FUNCTIONS
from .inplace.shared_buffer import assign_values
from .modes import call_with_recording, handle_float_errors, is_recording, no_grad
from .parameters import (
    SharedStepBuffers,
    call_with_writable_copies,
    clear_gradients,
    iterate_trainable_leaves,
    substitute_values,
)
from .provenance import (
    ModuleCall,
    call_module,
    find_detach_record,
    find_module_calls,
    iterate_call_records,
)
from .tensor import Tensor, TensorLike, as_operand, as_tensor, get_value, node_of, wrap_node, zeros
from .tracing import (
    BackwardPass,
    Tape,
    TracedNode,
    argument_op,
    make_identity_node,
    make_traced_argument,
)

__all__ = [
    "FUNCTIONS",
    "BackwardPass",
    "InputUsage",
    "ModuleCall",
    "Node",
    "NonFiniteGradientError",
    "SharedStepBuffers",
    "Tape",
    "Tensor",
    "TensorLike",
    "TracedNode",
    "argument_op",
    "as_argument",
    "as_flag",
    "as_floats",
    "as_numbers",
    "as_operand",
    "as_operand_numbers",
    "as_tensor",
    "assign_values",
    "backpropagate",
    "call_module",
    "call_with_recording",
    "call_with_writable_copies",
    "chain_rule",
    "check_ignored_arguments",
    "clear_gradients",
    "compute_gradients",
    "compute_input_gradient",
    "current_usage",
    "describe_node",
    "diagnose_value",
    "find_detach_record",
    "find_module_calls",
    "get_value",
    "handle_float_errors",
    "has_nan",
    "is_all_finite",
    "is_recording",
    "iterate_call_records",
    "iterate_trainable_leaves",
    "make_aligned_zeros",
    "make_identity_node",
    "make_non_finite_error",
    "make_traced_argument",
    "no_grad",
    "node_of",
    "sequence_numbers",
    "substitute_values",
    "topological_order",
    "wrap_node",
    "zeros",
]
