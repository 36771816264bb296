"""Write `tinygrad_es/signatures.pyi` from the ops' catalogue: `python tools/signatures.py`.

`tg.exp` and `Tensor.exp` are made at import, where editors and type checkers cannot see them.
"""

import inspect
from pathlib import Path

from tinygrad_es.ops.catalog import PUBLIC_OPS

STUB = Path(__file__).parents[1] / "tinygrad_es" / "signatures.pyi"
HEAD = """# Written by tools/signatures.py from the ops' catalogue. Do not edit.
from collections.abc import Iterable
from typing import Any

from .engine.tensor import Tensor, TensorLike
"""
TYPES = dict.fromkeys(["x", "a", "b", "m", "v", "A", "arr", "ary", "array"], "TensorLike")
TYPES |= dict.fromkeys(["tensors", "tup"], "Iterable[TensorLike]")
RESULTS = {"split": "list[Tensor]", "slogdet": "Any", "atleast": "Any"}  # by a part of the name


def parameters(entry):
    if entry.input_count is not None:
        return [f"{name}: TensorLike" for name in ("x" if entry.input_count == 1 else "ab")] + ["/"]
    written = []
    for p in inspect.signature(entry.implementation).parameters.values():
        if p.kind is p.KEYWORD_ONLY and not any(each.startswith("*") for each in written):
            written.append("*")
        star = "*" if p.kind is p.VAR_POSITIONAL else ""
        is_simple = p.annotation in (bool, int, float, str)
        kind = p.annotation.__name__ if is_simple else TYPES.get(p.name, "Any")
        default = "" if p.default is p.empty else " = ..."
        written.append(f"{star}{p.name}: {kind}{default}")
    return written


def stub():
    functions, methods = [], []
    for name, entry in sorted(PUBLIC_OPS.items()):
        first, *others = parameters(entry)
        result = "Tensor" if entry.has_gradient else "Any"
        result = next((kind for part, kind in RESULTS.items() if part in name), result)
        if entry.is_function:
            functions.append(f"def {name}({', '.join([first, *others])}) -> {result}: ...")
        if entry.is_method:
            methods.append(f"    def {name}({', '.join(['self', *others])}) -> {result}: ...")
    return "\n".join([HEAD, *functions, "", "class Methods:", *methods, ""])


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8")
