"""The `.data` of an op's result: a read-only copy whose write error explains the alternatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.op import Array
from .. import shortcuts
from ..base import TensorBase


class ResultData(np.ndarray[Any, Any]):
    """A read-only array that differs from an ndarray only in the message of its write error."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array  # arithmetic returns plain arrays

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.array(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def _add_writable_check(method: Callable[..., Any]) -> Callable[..., Any]:
    def write_if_writable(self: Array, *args: Any) -> Any:
        if not self.flags.writeable:
            raise ValueError(
                f"the .data of an op's result is a read-only copy, here of shape {self.shape}. To "
                "change part of a leaf, index its .data: w.data[0] *= 2, and not w[0].data *= 2. "
                "For a parameter, do the arithmetic first: Tensor(array * 0.1, "
                "requires_grad=True). For a writable array, use .data.copy()."
            )
        return method(self, *args)

    return write_if_writable


for _name in "setitem iadd isub imul itruediv ifloordiv imod ipow imatmul".split():  # noqa: SIM905
    setattr(ResultData, f"__{_name}__", _add_writable_check(getattr(np.ndarray, f"__{_name}__")))


def _make_read_only_copy(value: Array) -> Array:
    copy = np.array(value)  # the flag alone would not protect the graph: np.add.at ignores it
    copy.flags.writeable = False
    return copy.view(ResultData)


def get_result_data(result: TensorBase, value: Array) -> Array:
    """Return `result.data`. A large one is cached, so a loop over `h.data[i]` copies it once."""
    if value.size <= shortcuts.LARGE_TENSOR_SIZE:
        return _make_read_only_copy(value)
    metadata = result._metadata
    if not metadata.data_cache or metadata.data_cache[0] is not value:
        metadata.data_cache = value, _make_read_only_copy(value)
    return metadata.data_cache[1]
