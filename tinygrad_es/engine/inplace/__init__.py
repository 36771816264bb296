"""In-place changes with NumPy's semantics: `h += x`, `h[i] = x`, views, and a writable `.data`.

Backward must return the gradient of the forward pass as it ran, so no array in a graph is ever
written. Each module imports only those above it:

- `shared_buffer.py`: a leaf's `.data`, a writable copy that is compared before each use.
- `read_only.py`: a result's `.data`.
- `write_buffer.py`: a shortcut for filling a large tensor with many small writes.
- `views.py`: a view, such as `h[0]` or `h.T`, is recomputed when its base has changed.
- `writes.py`: `h += x` records `h + x`, and then switches `h` to that new node.
- `swaps.py`: rejects `t[i], t[j] = t[j], t[i]`, which would lose data.
- `freezing.py`: assignment to `requires_grad`.
"""
