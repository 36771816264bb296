"""A traced function as straight-line code.

`trace` lists its instructions, and `source` writes them as readable NumPy. For speed, `buffers`
assigns each value a preallocated array. `numpy_calls` then fills those arrays by calling NumPy, and
`native` fills them with machine code, once `cost_model` estimates that compilation pays off.
"""
