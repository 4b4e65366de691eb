"""Telling Dask's collections from other values, without importing Dask or computing anything."""

import sys
from itertools import chain
from typing import Any

# NumPy's limit on dimensions. It also ends the search in a list that holds itself.
_DEEPEST = 64
_NUMBERS = {float, int, bool}


def on_dask(value: Any) -> bool:
    # An xarray object has the method whether or not Dask holds its data.
    return (
        "dask" in sys.modules
        and hasattr(value, "__dask_graph__")
        and bool(sys.modules["dask"].is_dask_collection(value))
    )


def holds_dask(value: Any) -> bool:
    """Whether `np.asarray(value)` would compute a Dask collection, even one deep in a list."""
    if "dask" not in sys.modules:
        return False
    if not isinstance(value, (list, tuple)):
        return on_dask(value)
    level = value
    for _ in range(_DEEPEST):
        if _NUMBERS.issuperset(map(type, level)):
            break
        kinds = set(map(type, level))
        if any(hasattr(kind, "__dask_graph__") for kind in kinds) and any(map(on_dask, level)):
            return True
        level = list(chain.from_iterable(x for x in level if isinstance(x, (list, tuple))))
    return False
