"""Synchronization for threads that share a leaf."""

from threading import RLock

# Held for every read-modify-write of a leaf's value or gradient. NumPy releases the GIL in the
# middle of those. It is reentrant, because an in-place operator takes it at several levels.
leaf_lock = RLock()
