"""Telling Dask's collections from other values, without importing Dask or computing anything."""

import sys
from itertools import chain
from typing import Any

# NumPy's limit on dimensions. It also ends the search in a list that holds itself.
_DEEPEST = 64


def on_dask(value: Any) -> bool:
    # An xarray object has the method whether or not Dask holds its data.
    dask = hasattr(type(value), "__dask_graph__") and sys.modules.get("dask")
    return bool(dask and dask.is_dask_collection(value))


def holds_dask(value: Any) -> bool:
    """Whether `np.asarray(value)` would compute a Dask collection, even one deep in a list."""
    if "dask" not in sys.modules or not isinstance(value, list | tuple):
        return on_dask(value)
    level = value
    for _ in range(_DEEPEST):
        kinds = set(map(type, level))
        if any(hasattr(kind, "__dask_graph__") for kind in kinds) and any(map(on_dask, level)):
            return True
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        level = list(chain.from_iterable(x for x in level if isinstance(x, list | tuple)))
    return False
