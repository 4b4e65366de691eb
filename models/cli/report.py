"""What `minigraph fit` prints."""

from typing import Any

import numpy as np

from ..fitting.curves.curve_fit import CurveFit
from ..fitting.estimator import Estimator
from ..fitting.inputs import Given
from ..fitting.saving import to_json
from ..fitting.selection import DegreeScores

_FIGURES = "rows dof mse rmse r2 adjusted_r2 residual_stderr aic chi2 warnings"


def held_out(model: Estimator, table: Any, target: str) -> dict[str, Any]:
    y = model._prepared(table, Given(target)).data.y
    mse = np.mean((model.predict(table) - y) ** 2)
    return {"rows": len(y), "mse": mse, "rmse": mse**0.5, "r2": model.score(table, target)}


def as_text(model: Estimator, scores: DegreeScores | None, test: dict[str, Any] | None) -> str:
    parts = [f"{scores}\n"] * bool(scores) + [str(model.summary())]
    if test:
        parts.append("held-out rows {rows:,}   R^2 {r2:.6g}   RMSE {rmse:.6g}".format(**test))
    return "\n".join(parts)


def as_json(
    model: Any,
    scores: DegreeScores | None,
    test: dict[str, Any] | None,
    dropped_rows: list[int],
    notes: list[str],
) -> str:
    summary, is_curve = model.summary(), isinstance(model, CurveFit)
    result = {"target": model.target_name_}
    result |= {"formula": model.f} if is_curve else {"degree": model.degree}
    for of_intercept, of_others, values in [
        ("intercept", "coefficients", summary.estimates),
        ("intercept_stderr", "coefficient_stderrs", summary.stderrs),
        ("intercept_interval", "coefficient_intervals", summary.intervals),
        ("intercept_p_value", "coefficient_p_values", summary.p_values),
    ]:
        if not is_curve:
            result[of_intercept] = values[0]
        result[of_others] = dict(list(zip(summary.names, values))[not is_curve :])
    result |= {name: getattr(summary, name) for name in _FIGURES.split()}
    result |= {
        "converged": model.converged_,
        "dropped_rows": dropped_rows,
        "notes": notes + summary.notes,
    }
    if scores:
        result["cv_mse"] = dict(zip(scores.degrees, scores.cv_mse))
    return to_json(result | ({"test": test} if test else {}))
