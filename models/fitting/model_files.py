"""Saved models: versioned JSON, which docs/model-files.md describes.

A file holds the parameters in the model's own basis, so a loaded model predicts the very same bits.
Every release has to go on reading every earlier version of the format.
"""

import json
import math
import os
from dataclasses import asdict
from typing import Any

import numpy as np

from minigraph.support.errors import CheckpointError, InvalidArgumentError
from minigraph.support.files import atomic_write

from .basis import MAX_DEGREE, MAX_TERMS, Basis
from .cells import DATE, NUMBER
from .checks import Array, whole_number
from .columns import default_names
from .curves.curve_fit import CurveFit
from .design import Design
from .estimator import Estimator
from .formula import columns_in, parse
from .regression import LinearRegression, PolynomialRegression, Regression
from .summary import Estimates, Quality

FORMAT, VERSION, MAX_BYTES = "minigraph-model", 2, 2**26
# The covariance grows as the square of the terms. Past this many it is not saved.
MAX_TERMS_WITH_COVARIANCE = 1_200
Fields = dict[str, Any]


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON, which has null in the place of NaN and infinity."""
    lenient = json.dumps(value, default=lambda array: array.tolist())
    return json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=indent)


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    factor, settings = model._estimates.factor, model.get_params()
    too_large = factor is not None and len(factor) > MAX_TERMS_WITH_COVARIANCE
    fields: Fields = {"format": FORMAT, "version": VERSION, "settings": settings}
    fields |= {"target": model.target_name_, "design": asdict(model.design_)}
    fields |= {"ranges": model.ranges_, "quality": vars(model.quality_)}
    if isinstance(model, Regression):
        fields |= {"basis": asdict(model.basis_), "parameters": model.parameters_}
        fields["estimates"] = np.append(model.intercept_, model.coef_)
        fields["stderrs"] = np.append(model.intercept_stderr_, model.coef_stderr_)
    elif isinstance(settings["f"], str):
        fields |= zip(("names", "parameters", "stderrs"), model._estimates[:3])
        fields["converged"] = model.converged_
        if hasattr(bounds := settings["bounds"], "lb"):
            settings["bounds"] = bounds.lb, bounds.ub
    else:
        raise InvalidArgumentError(
            "A Python function is code, which a model file never holds. To save the model, give "
            'the formula as text, such as CurveFit("a * exp(-k * x)").'
        )
    fields["covariance_root"] = None if too_large else factor
    lines = ",\n".join(f'  "{key}": {to_json(value)}' for key, value in fields.items())
    with atomic_write(path) as file:
        file.write(f"{{\n{lines}\n}}\n".encode())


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
    features = names or default_names(count)
    design = Design(dict.fromkeys(features, NUMBER), features, names is not None)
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
    quality["chi2"] = None if stored["chi2"] is None else float(stored["chi2"])
    model.quality_ = Quality(**quality)
    return model


def _design(stored: Fields) -> Design:
    columns, features = dict(stored["columns"]), _texts(stored["features"])
    for kind in columns.values():
        if kind not in (NUMBER, DATE) and len(set(_texts(kind))) < max(2, len(kind)):
            raise ValueError("a category needs two or more different levels")
    if not 0 < len(set(features)) == len(features) <= MAX_TERMS:
        raise ValueError("each feature needs a name of its own")
    columns_in(features, list(columns))
    return Design(columns, features, bool(stored["named"]), stored["every_level"])


def _regression(fields: Fields, settings: Fields, design: Design) -> Estimator:
    model = PolynomialRegression() if "degree" in settings else LinearRegression()
    stored, count = fields["basis"], len(design.labels)
    degrees = np.array([whole_number("degree", x, 1, MAX_DEGREE) for x in stored["degrees"]])
    centre, scale = _array(stored, "centre", count), _array(stored, "scale", count)
    if scale.min() <= 0 or len(degrees) != count:
        raise ValueError("each feature needs a degree, and a scale above 0")
    basis = Basis(centre, scale, degrees, bool(stored["intercept"]))
    parameters, names = (
        _array(fields, "parameters", basis.size),
        design.term_names(degrees.tolist()),
    )
    values = _optional(fields, "estimates", len(names))
    values = basis.to_user_units(parameters) if values is None else values
    stderrs = _array(fields, "stderrs", len(names))
    factor = _optional(fields, "covariance_root", basis.size, None)
    model.set_params(**settings)._adopt(
        basis, parameters, Estimates(names, values, stderrs, factor)
    )
    model.history_ = None
    return model


def _curve(fields: Fields, settings: Fields, design: Design) -> Estimator:
    model = CurveFit(_texts([settings["f"]])[0]).set_params(**settings)
    names = _texts(fields["names"])
    if sorted(parse(settings["f"]).names) != sorted(names + design.labels):
        raise ValueError("its formula does not have these parameters and columns")
    parameters, stderrs = (_array(fields, key, len(names)) for key in ("parameters", "stderrs"))
    factor = _array(fields, "covariance_root", len(names), None)
    model._adopt(Estimates(names, parameters, stderrs, factor))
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
