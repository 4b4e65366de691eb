"""Opening a saved model. Every release has to go on reading every earlier version of the format.

A file holds the parameters in the model's own basis, so a loaded model predicts the very same bits.
"""

import json
import math
import os
from typing import Any

import numpy as np

from minigraph.support.errors import CheckpointError

from .basis import MAX_DEGREE, MAX_TERMS, Basis
from .checks import Array, whole_number
from .columns import DATE, NUMBER, default_names
from .curves.curve_fit import CurveFit
from .design import Design, columns_in
from .estimator import Estimator
from .formula import parse
from .regression import LinearRegression, PolynomialRegression
from .saving import FORMAT, VERSION
from .summary import Quality

MAX_BYTES = 2**26
Fields = dict[str, Any]


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` wrote. The file is only data: opening it runs no code."""
    with open(path, "rb") as file:
        text = file.read(MAX_BYTES)
    try:
        fields = json.loads(text)
        if fields["format"] != FORMAT:
            raise ValueError(f"its format is not {FORMAT!r}")
        version = whole_number("version", fields["version"], 1)
        if version <= VERSION:
            with np.errstate(all="ignore"):
                return _model(_from_version_1(fields) if version == 1 else fields)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise CheckpointError(
            f"{os.fspath(path)} is damaged, or is not a saved minigraph model ({reason:.200}). "
            "Fit the model and save it again."
        ) from None
    raise CheckpointError(
        f"{os.fspath(path)} is in version {version} of the format, and this minigraph reads up to "
        f"version {VERSION}. Upgrade minigraph."
    )


def _from_version_1(fields: Fields) -> Fields:
    """Version 1 had numeric columns at one degree, and kept no covariance, ranges or AIC."""
    basis, quality, names = fields["basis"], fields["quality"], fields["features"]
    count = len(basis["centre"])
    if names is not None and len(names) != count:
        raise ValueError("each feature needs a name")
    design = Design.plain(names or default_names(count), names is not None)
    mse, r2, rows, dof = (_number(quality[name]) for name in ("mse", "r2", "rows", "dof"))
    noise = math.sqrt(mse * rows / dof) if dof else math.nan
    adjusted = 1 - (1 - r2) * (rows - bool(basis["intercept"])) / dof if dof else math.nan
    added = {"adjusted_r2": adjusted, "noise": noise, "residual_stderr": noise, "notes": []}
    return fields | {
        "design": vars(design),
        "basis": basis | {"degrees": [basis["degree"]] * count},
        "quality": quality | added | {"aic": None, "chi2": None},
        **dict.fromkeys(["estimates", "covariance_root", "ranges"]),
    }


def _model(fields: Fields) -> Estimator:
    design, settings = _design(fields["design"]), dict(fields["settings"])
    model = (_curve if "f" in settings else _regression)(fields, settings, design)
    model.design_, model.target_name_ = design, _texts([fields["target"]])[0]
    model.ranges_ = _optional(fields, "ranges", 2, len(design.labels))
    stored = fields["quality"]
    figures = ("mse", "r2", "adjusted_r2", "noise", "residual_stderr", "aic")
    quality: Fields = {name: _number(stored[name]) for name in figures}
    quality |= {name: whole_number(name, stored[name], 0) for name in ("rows", "dof")}
    quality |= {name: _texts(stored[name]) for name in ("warnings", "notes")}
    if quality["mse"] < 0:
        raise ValueError("its mse is negative")
    model.quality_ = Quality(
        **quality, chi2=None if stored["chi2"] is None else float(stored["chi2"])
    )
    return model


def _design(stored: Fields) -> Design:
    columns, features = dict(stored["columns"]), _texts(stored["features"])
    for kind in columns.values():
        if kind not in (NUMBER, DATE) and len(set(_texts(kind))) < max(2, len(kind)):
            raise ValueError("a category needs two or more different levels")
    if not 0 < len(set(features)) == len(features) <= MAX_TERMS:
        raise ValueError("each feature needs a name of its own")
    columns_in(features, columns)
    return Design(columns, features, bool(stored["named"]), stored["every_level"])


def _regression(fields: Fields, settings: Fields, design: Design) -> Estimator:
    model = PolynomialRegression() if "degree" in settings else LinearRegression()
    stored, count = fields["basis"], len(design.labels)
    degrees = np.array([whole_number("degree", x, 1, MAX_DEGREE) for x in stored["degrees"]])
    centre, scale = _array(stored, "centre", count), _array(stored, "scale", count)
    if scale.min() <= 0 or len(degrees) != count:
        raise ValueError("each feature needs a degree, and a scale above 0")
    basis = Basis(centre, scale, degrees, bool(stored["intercept"]))
    parameters, reported = _array(fields, "parameters", basis.size), 1 + int(degrees.sum())
    model.set_params(**settings)._adopt(
        basis,
        parameters,
        _array(fields, "estimates", reported)
        if fields["estimates"]
        else basis.to_user_units(parameters),
        _array(fields, "stderrs", reported),
        _optional(fields, "covariance_root", basis.size, None),
    )
    model.history_ = None
    return model


def _curve(fields: Fields, settings: Fields, design: Design) -> Estimator:
    model = CurveFit(_texts([settings["f"]])[0]).set_params(**settings)
    names = _texts(fields["names"])
    if sorted(parse(settings["f"]).names) != sorted(names + design.labels):
        raise ValueError("its formula does not have these parameters and columns")
    model._adopt(
        names,
        _array(fields, "parameters", len(names)),
        _array(fields, "stderrs", len(names)),
        _array(fields, "covariance_root", len(names), None),
    )
    model.converged_ = bool(fields["converged"])
    return model


def _array(owner: Fields, name: str, *shape: int | None) -> Array:
    values = np.array(owner[name], dtype=np.float64)
    fits = values.ndim == len(shape) and all(x in (None, y) for x, y in zip(shape, values.shape))
    if not fits or not (name in ("stderrs", "covariance_root") or np.isfinite(values).all()):
        raise ValueError(f"{name} should be {' by '.join(str(x or 'some') for x in shape)} numbers")
    return values


def _optional(owner: Fields, name: str, *shape: int | None) -> Array | None:
    return None if owner[name] is None else _array(owner, name, *shape)


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _texts(values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError(f"{values!r:.40} is not a list of names")
    return values
