"""The owner of everything that a compiled step changes: weights, buffers and optimiser state."""

import math
from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tinygrad_es import Tensor
from tinygrad_es.codegen.buffers import Stage, allocate_like, trace_stage
from tinygrad_es.engine import SharedStepBuffers, make_aligned_zeros
from tinygrad_es.ops.op import Array

from ..clipping import compute_clip_factor
from ..optim import Optimizer, ParameterState


class TrainingState:
    """The weights as one flat vector, so that one update covers them all. Likewise their state.

    An update first makes a backup and sets `checksum` to NaN. It then works in place, and ends by
    setting `checksum` to a number that is finite only if the loss and all the new values are.
    So whenever `checksum` is not finite, the backup must be restored.
    """

    def __init__(
        self,
        trained: list[Tensor],
        frozen: list[Tensor],
        buffers: list[Tensor],
        optimizer: Optimizer,
        max_grad_norm: float | None,
    ) -> None:
        self.buffers, self.max_grad_norm = buffers, max_grad_norm
        self.trained, self.frozen, self.dtype = trained, frozen, trained[0].dtype
        size = sum(parameter.size for parameter in trained)
        self.weights = make_aligned_zeros((size,), self.dtype)
        self.gradient = make_aligned_zeros((size,), self.dtype)
        self.loss = make_aligned_zeros((), self.dtype)
        self.checksum = make_aligned_zeros((), self.dtype)
        # One array for each parameter, as a trace takes them.
        frozen_arrays = [make_aligned_zeros(tensor.shape, tensor.dtype) for tensor in frozen]
        self.parameters = self._split_vector(self.weights) + frozen_arrays
        self.gradients = self._split_vector(self.gradient)
        # The gradient's stage reads the first, and writes the second for the update to commit.
        self.buffer_arrays = [make_aligned_zeros(tensor.shape, tensor.dtype) for tensor in buffers]
        self.new_buffer_arrays = list(map(allocate_like, self.buffer_arrays))
        state_arrays = dict(zip(buffers, self.buffer_arrays, strict=True))
        self._shared_buffers = SharedStepBuffers(
            trained, frozen, self.parameters, self.gradients, state_arrays
        )

        self._coefficients = optimizer.get_coefficients(self.dtype)
        self._coefficient_source = optimizer.coefficient_cache
        self._coefficient_arrays = [
            None if value is None else np.array(value) for value in self._coefficients
        ]
        example_state = optimizer.update(self.weights[:0], self.gradient[:0], None)[1]
        self._state_type: Any = type(example_state)
        # The optimiser's state, field by field. Adam's step count is a float here.
        self._fields = [
            allocate_like(self.weights if np.ndim(field) else 0.0) for field in example_state or ()
        ]
        self._updated_arrays = [*self.buffer_arrays, self.weights, *self._fields]
        self._backups = list(map(allocate_like, self._updated_arrays))
        self.is_stale = False  # true once a parameter is frozen, or momentum is turned on or off

    def _split_vector(self, vector: Array) -> list[Array]:
        """Return one view of `vector` for each trained parameter."""
        bounds = pairwise(accumulate((parameter.size for parameter in self.trained), initial=0))
        return [
            vector[start:stop].reshape(parameter.shape)
            for (start, stop), parameter in zip(bounds, self.trained, strict=True)
        ]

    # ------------------------------------------------------------------------------- Before a step

    def has_same_frozen_parameters(self) -> bool:
        is_any_unfrozen = any(parameter.requires_grad for parameter in self.frozen)
        return not is_any_unfrozen and all(parameter.requires_grad for parameter in self.trained)

    def _copy_coefficients(self, optimizer: Optimizer) -> bool:
        """Return False if a term, such as momentum, has been enabled or disabled."""
        coefficients = optimizer.get_coefficients(self.dtype)
        for array, value in zip(self._coefficient_arrays, coefficients, strict=True):
            if (array is None) != (value is None):
                return False
            if array is not None:
                array[...] = value
        self._coefficient_source = optimizer.coefficient_cache
        return True

    def _acquire_states(self, optimizer: Optimizer) -> bool:
        """Become the owner of the optimiser's state. Return False if it is not uniform.

        It is uniform if every parameter has a state of the same type and the same step count.
        """
        state_by_parameter = optimizer.state.synchronize()
        states: list[Any] = list(map(state_by_parameter.get, self.trained)) if self._fields else []
        if not all(type(state) is self._state_type for state in states):
            return False
        for array, values in zip(self._fields, zip(*states, strict=True), strict=True):
            if not array.ndim and len(set(values)) > 1:
                return False
            array[...] = np.concatenate(values, axis=None) if array.ndim else values[0]
        optimizer.state.owner = self
        return True

    def copy_states(self) -> dict[Tensor, ParameterState]:
        if not self._fields:
            return {}
        fields = [
            self._split_vector(array.copy()) if array.ndim else [int(array)] * len(self.trained)
            for array in self._fields
        ]
        return dict(zip(self.trained, map(self._state_type, *fields, strict=True), strict=True))

    # ---------------------------------------------------------------------------------- The update

    def build_update_stage(self, optimizer: Optimizer, external_gradients: list[Array]) -> Stage:
        """Return the stage that follows one that fills `loss`, the gradients and the new buffers.

        The update does not use `external_gradients`, but they must be finite too.
        """

        def compute_update(*inputs: Any) -> list[Any]:
            remaining = iter(inputs)
            coefficients = self._coefficients._make(
                None if value is None else next(remaining) for value in self._coefficients
            )
            external_sums = [next(remaining).sum().astype(self.dtype) for _ in external_gradients]
            new_buffers = [next(remaining) for _ in self.buffers]
            loss, g, *old_values = remaining
            w, *fields = old_values[len(self.buffers) :]
            checksum, clipped = sum(external_sums, loss), []
            if self.max_grad_norm is not None:
                norm = np.sqrt(np.vdot(g, g))
                g = g * compute_clip_factor(norm, self.max_grad_norm)
                checksum, clipped = checksum + norm, [g]
            state = self._state_type(*fields) if fields else None
            traced_optimizer = optimizer.copy_with_coefficients(self.dtype, coefficients)
            new_w, state = traced_optimizer.update(w, g, state)
            # Adam's squares can overflow while the weights stay finite. One product checks both.
            checksum = checksum + np.vdot(new_w, state[-1] if state else new_w)
            new_values = [*new_buffers, new_w, *(state or ()), *clipped]
            return [*old_values, self.dtype.type(np.nan), *new_values, checksum]

        scalars = [array for array in self._coefficient_arrays if array is not None]
        arguments = [
            *scalars,
            *external_gradients,
            *self.new_buffer_arrays,
            self.loss,
            self.gradient,
            *self._updated_arrays,
        ]
        clipped = [] if self.max_grad_norm is None else [self.gradient]
        results = [*self._backups, self.checksum, *self._updated_arrays, *clipped, self.checksum]
        return trace_stage(compute_update, arguments, results)

    def try_step(self, optimizer: Optimizer, run_step: Callable[[], Any]) -> bool:
        """Return True if `run_step` succeeds. Otherwise all that it updates is unchanged."""
        is_current = optimizer.coefficient_cache is self._coefficient_source
        if not (
            (is_current or self._copy_coefficients(optimizer))
            and self._shared_buffers.synchronize_leaves()
        ):
            self.is_stale = True
            return False
        if optimizer.state.owner is not self and not self._acquire_states(optimizer):
            return False
        try:
            if run_step() and math.isfinite(self.checksum):
                return True
            self._restore_backups()
        except BaseException as error:  # including KeyboardInterrupt
            self._restore_backups()
            if not isinstance(error, ValueError | IndexError | ArithmeticError | RuntimeWarning):
                raise
        return False

    def _restore_backups(self) -> None:
        if not math.isfinite(self.checksum):
            for array, backup in zip(self._updated_arrays, self._backups, strict=True):
                array[...] = backup
            self.checksum[...] = 0
