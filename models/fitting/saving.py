"""The saved-model file: versioned JSON, which docs/command-line.md describes.

It holds the parameters in the model's own basis, so a loaded model predicts the very same bits.
Every later release has to go on reading version 1.
"""

import json
import math
import os
from typing import Any, NamedTuple

import numpy as np

from minigraph.support.errors import CheckpointError
from minigraph.support.files import atomic_write

from .basis import Basis
from .inputs import Array, whole_number
from .summary import Quality

FORMAT, VERSION = "minigraph-model", 1
MAX_BYTES = 2**24


class Saved(NamedTuple):
    settings: dict[str, Any]
    features: list[str] | None
    target: str
    basis: Basis
    parameters: Array
    stderrs: Array
    quality: Quality


def to_json(value: Any) -> str:
    """Strict JSON, which has null in the place of NaN and infinity."""

    def plain(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic):
            item = item.tolist()
        if isinstance(item, dict):
            return {key: plain(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [plain(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), indent=2)


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    basis = {name: getattr(saved.basis, name) for name in Basis.__dataclass_fields__}
    fields = saved._asdict() | {"basis": basis, "quality": vars(saved.quality)}
    with atomic_write(path) as file:
        file.write(to_json({"format": FORMAT, "version": VERSION, **fields}).encode() + b"\n")


def read(path: str | os.PathLike[str], max_degree: int) -> Saved:
    with open(path, "rb") as file:
        text = file.read(MAX_BYTES)
    try:
        fields = json.loads(text)
        if fields["format"] != FORMAT:
            raise ValueError(f"its format is not {FORMAT!r}")
        version = whole_number("version", fields["version"], 1)
        if version == VERSION:
            return _version_1(fields, max_degree)
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise CheckpointError(
            f"{os.fspath(path)} is damaged, or is not a saved minigraph model ({reason:.200}). "
            "Fit the model and save it again."
        ) from None
    raise CheckpointError(
        f"{os.fspath(path)} is in version {version} of the format, and this minigraph reads up to "
        f"version {VERSION}. Upgrade minigraph."
    )


def _version_1(fields: dict[str, Any], max_degree: int) -> Saved:
    def vector(owner: dict[str, Any], name: str, length: int) -> Array:
        values = np.array(owner[name], dtype=np.float64)
        if values.shape != (length,) or not (name == "stderrs" or np.isfinite(values).all()):
            raise ValueError(f"{name} should be {length} numbers")
        return values

    stored, names, quality = fields["basis"], fields["features"], fields["quality"]
    count = whole_number("the number of features", len(stored["centre"]), 1)
    centre, scale = vector(stored, "centre", count), vector(stored, "scale", count)
    degree = whole_number("degree", stored["degree"], 1, max_degree)
    basis = Basis(centre, scale, degree, bool(stored["intercept"]))
    if scale.min() <= 0 or (names is not None and [type(name) for name in names] != [str] * count):
        raise ValueError("each feature needs a name and a scale above 0")
    mse, r2 = np.array([quality["mse"], quality["r2"]], dtype=np.float64).tolist()
    rows, dof = (whole_number(name, quality[name], 0) for name in ("rows", "dof"))
    return Saved(
        dict(fields["settings"]),
        names,
        fields["target"],
        basis,
        vector(fields, "parameters", basis.size),
        vector(fields, "stderrs", 1 + count * degree),
        Quality(rows=rows, dof=dof, mse=mse, r2=r2, warnings=list(map(str, quality["warnings"]))),
    )
