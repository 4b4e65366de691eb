"""Telling Dask's collections from other values, without importing Dask or computing anything."""

import sys


def on_dask(value: object) -> bool:
    # An xarray object has the method whether or not Dask holds its data.
    has_method = "dask" in sys.modules and hasattr(value, "__dask_graph__")
    return has_method and bool(sys.modules["dask"].is_dask_collection(value))
