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
from .checks import Array, real_number, whole_number
from .columns import DATE, NUMBER, default_names
from .curves.curve_fit import CurveFit
from .design import Design
from .estimator import Estimator
from .formula import columns_in
from .regression import LinearRegression, PolynomialRegression, Regression
from .summary import Estimates, Quality

FORMAT, VERSION, MAX_BYTES = "minigraph-model", 3, 2**26
# The covariance grows as the square of the terms. Past this many it is not saved.
MAX_TERMS_WITH_COVARIANCE = 1_200
SAVED_LEVEL = 0.95
_MAY_HAVE_NULLS = ("stderrs", "covariance_root", "intervals")
Fields = dict[str, Any]


def to_json(value: object, indent: int | None = None) -> str:
    """Strict JSON, which has null in the place of NaN and infinity."""
    lenient = json.dumps(value, default=lambda array: array.tolist())
    return json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=indent)


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    (names, values, stderrs, factor, null, profile), settings = model._estimates, model.get_params()
    too_large = factor is not None and len(factor) > MAX_TERMS_WITH_COVARIANCE
    fields: Fields = {"format": FORMAT, "version": VERSION, "settings": settings}
    fields |= {"target": model.target_name_, "design": asdict(model.design_)}
    fields |= {"ranges": model.ranges_, "quality": vars(model.quality_)}
    if isinstance(model, Regression):
        fields |= {"basis": asdict(model.basis_), "parameters": model.parameters_}
        fields["estimates"] = np.append(model.intercept_, model.coef_)
        fields["stderrs"] = np.append(model.intercept_stderr_, model.coef_stderr_)
    elif isinstance(settings["f"], str):
        fields |= {"names": names, "parameters": values, "stderrs": stderrs}
        fields["converged"] = model.converged_
        if hasattr(bounds := settings["bounds"], "lb"):
            settings["bounds"] = bounds.lb, bounds.ub
    else:
        raise InvalidArgumentError(
            "A Python function is code, which a model file never holds. To save the model, give "
            'the formula as text, such as CurveFit("a * exp(-k * x)").'
        )
    fields |= {"covariance_root": None if too_large else factor, "null_direction": null}
    fields |= {"weights": model.weighting_, "intervals": profile and profile(SAVED_LEVEL)}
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
                for upgrade in (_from_version_1, _from_version_2)[version - 1 :]:
                    fields = upgrade(fields)
                return _model(fields)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        reason = f"it has no {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise CheckpointError(
            f"{os.fspath(path)} is damaged, or is not a saved minigraph model ({reason:.200}). "
            "Fit the model and save it again."
        ) from None
    raise CheckpointError(f"{os.fspath(path)} is in format {version}. Upgrade minigraph.")


def _from_version_1(fields: Fields) -> Fields:
    """Version 1 had numeric columns at one degree, and kept no covariance, ranges or AIC."""
    basis, quality, names = fields["basis"], fields["quality"], fields["features"]
    if len(features := names or default_names(len(basis["centre"]))) != len(basis["centre"]):
        raise ValueError("each feature needs a name")
    design = Design(dict.fromkeys(features, NUMBER), features, names is not None)
    mse, r2, rows, dof = (_number(quality[name]) for name in ("mse", "r2", "rows", "dof"))
    noise = math.sqrt(mse * rows / dof) if dof else math.nan
    adjusted = 1 - (1 - r2) * (rows - bool(basis["intercept"])) / dof if dof else math.nan
    added = {"adjusted_r2": adjusted, "noise": noise, "residual_stderr": noise, "notes": []}
    return fields | {
        "design": vars(design),
        "basis": basis | {"degrees": [basis["degree"]] * len(features)},
        "quality": quality | added | {"aic": None, "chi2": None},
        **dict.fromkeys(["estimates", "covariance_root", "ranges"]),
    }


def _from_version_2(fields: Fields) -> Fields:
    """Version 2 kept no weights or profiles, and no null direction for undetermined terms."""
    figures = ("rows", "dof", "mse", "noise", "residual_stderr", "aic", "chi2")
    rows, dof, mse, noise, scatter, aic, chi2 = (_number(fields["quality"][x]) for x in figures)
    # The AIC includes the weights' logarithms, so it shows whether they were all equal.
    variance, squares = (mse, rows) if math.isnan(chi2) else (noise**2, chi2)
    misfit = aic - rows * np.log(2 * np.pi * variance) - squares - 2 * (rows - dof)
    equal = abs(misfit) < 1e-8 * rows if math.isfinite(misfit) else np.isclose(noise / scatter, 1)
    unknown = np.isnan(_array(fields, "stderrs", None))[-len(fields["parameters"]) :]
    null = unknown * np.random.default_rng(0).normal(size=len(unknown))
    return fields | {"weights": "1" if equal else None, "intervals": None, "null_direction": null}


def _model(fields: Fields) -> Estimator:
    design, settings = _design(fields["design"]), dict(fields["settings"])
    model = (_curve if "f" in settings else _regression)(fields, settings, design)
    model.design_, model.target_name_ = design, _texts([fields["target"]])[0]
    model.weighting_ = None if fields["weights"] is None else _texts([fields["weights"]])[0]
    model.ranges_ = _array(fields, "ranges", 2, len(design.labels)) if fields["ranges"] else None
    stored, figures = fields["quality"], ("mse", "r2", "adjusted_r2", "noise", "residual_stderr")
    quality: Fields = {name: _number(stored[name]) for name in (*figures, "aic")}
    quality |= {name: whole_number(name, stored[name], 0) for name in ("rows", "dof")}
    quality |= {name: _texts(stored[name]) for name in ("warnings", "notes")}
    real_number("mse", quality["mse"], may_be_zero=True)
    chi2 = None if stored["chi2"] is None else float(stored["chi2"])
    model.quality_ = Quality(**quality, chi2=chi2)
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
    parameters, names = _array(fields, "parameters", basis.size), design.term_names(list(degrees))
    fields["estimates"] = fields["estimates"] or basis.to_user_units(parameters)
    model.set_params(**settings)._adopt(basis, parameters, _estimates(fields, names, "estimates"))
    model.history_ = None
    return model


def _curve(fields: Fields, settings: Fields, design: Design) -> Estimator:
    model = CurveFit(_texts([settings["f"]])[0]).set_params(**settings)
    if (names := model._function(design)[1]) != fields["names"]:
        raise ValueError("its formula does not have these parameters and columns")
    estimates, profiles = _estimates(fields, names, "parameters"), {}
    if fields["intervals"]:
        # JSON has no infinity, so an open end is null as well.
        ends = _array(fields, "intervals", len(names), 2)
        is_open = np.isnan(ends) & np.isfinite(estimates.stderrs[:, None])
        profiles[SAVED_LEVEL] = np.where(is_open, [-np.inf, np.inf], ends)
    model._adopt(estimates._replace(profile=profiles.get))
    model.converged_ = bool(fields["converged"])
    return model


def _estimates(fields: Fields, names: list[str], key: str) -> Estimates:
    count, size = len(names), len(fields["parameters"])
    factor = _array(fields, "covariance_root", size, None) if fields["covariance_root"] else None
    stderrs, null = _array(fields, "stderrs", count), _array(fields, "null_direction", size)
    return Estimates(names, _array(fields, key, count), stderrs, factor, null)


def _array(owner: Fields, name: str, *shape: int | None) -> Array:
    values = np.array(owner[name], dtype=np.float64)
    fits = values.ndim == len(shape) and all(x in (None, y) for x, y in zip(shape, values.shape))
    if not fits or not (name in _MAY_HAVE_NULLS or np.isfinite(values).all()):
        raise ValueError(f"{name} should be {' by '.join(str(x or 'some') for x in shape)} numbers")
    return values


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _texts(values: Any) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise ValueError(f"{values!r:.40} is not a list of names")
    return values
