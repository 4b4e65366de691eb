"""Writing a saved model: versioned JSON, which docs/model-files.md describes."""

import json
import math
import os
from typing import Any

import numpy as np

from minigraph.support.files import atomic_write

FORMAT, VERSION = "minigraph-model", 2
# The covariance grows as the square of the terms. Past this many it is not saved.
MAX_TERMS_WITH_COVARIANCE = 1_200


def to_json(value: Any, indent: int | None = 2) -> str:
    """Strict JSON, which has null in the place of NaN and infinity."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            item = item.tolist()
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [plain(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), indent=indent)


def write(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    fields = {"format": FORMAT, "version": VERSION, **fields}
    lines = ",\n".join(f'  "{key}": {to_json(value, None)}' for key, value in fields.items())
    with atomic_write(path) as file:
        file.write(f"{{\n{lines}\n}}\n".encode())
