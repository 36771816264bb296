"""Traces as machine code, with the extra `fast`. This package has no derivative and no optimiser.

`expansions` rewrites some ops as simpler ones, and `supported_ops` lists those that have kernels.
`plan` groups the instructions into `tasks`, with `strided_products` for those that multiply
windows. `loops`, `products` and `gathers` emit the tasks as LLVM IR, using `axes`, `ir` and
`vector_math`. `partitioning` splits large tasks for `thread_pool`, within `thread_limits`.
`kernels` assembles the IR, and `target` compiles it. `program` calls the result for `to_program`,
and `training_step` for training.
"""
