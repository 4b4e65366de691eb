"""Telling Dask's collections from other values, without importing Dask or computing anything."""

import sys
from collections.abc import Mapping
from typing import Any

from ..core.errors import InvalidArgumentError


def on_dask(value: object) -> bool:
    # An xarray object has the method whether or not Dask holds its data.
    has_method = "dask" in sys.modules and hasattr(value, "__dask_graph__")
    return has_method and bool(sys.modules["dask"].is_dask_collection(value))


def disk_shuffles(value: Any) -> set[str]:
    """The steps that leave rows in the order in which threads happened to write them.

    Without a cluster, sorts and merges use these. Making an array of a DataFrame optimises its
    graph, which gives each choice of columns a shuffle of its own.
    """
    names = {key[0] for key in value.dask if isinstance(key, tuple)}
    return {name for name in names if "diskshuffle" in str(name)}


def check_one_shuffle(named: Mapping[str, Any]) -> None:
    if len({frozenset(disk_shuffles(x)) for x in named.values()}) > 1:
        raise InvalidArgumentError(
            f"{' and '.join(named)} do not come from one shuffle, so Dask would pair their rows at "
            "random. Pass the DataFrame or its Series, or persist() it before you take arrays."
        )
