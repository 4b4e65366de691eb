"""The examples that fit with SciPy, each against an answer from elsewhere."""

import runpy
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("scipy")


def example(name):
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def test_epidemic_matches_scipys_solver():
    from scipy.integrate import odeint

    found = example("epidemic")
    (counts,) = found["data"].values()

    def infected(parameters):
        def change(state, _):
            new = parameters[0] * state[0] * state[1] / 10_000
            return [-new, new - parameters[1] * state[1]]

        return odeint(change, [10_000 - parameters[2], parameters[2]], range(61), rtol=1e-11)[1:, 1]

    best, errors = found["estimates"], found["errors"]
    mean, nudges = infected(best), np.diag(errors / 100)
    slopes = np.array([infected(best + h) - infected(best - h) for h in nudges]) / (2 / 100)
    # In units of the errors: the likelihood is flat, and Fisher's information gives variances of 1.
    np.testing.assert_allclose(slopes @ (counts / mean - 1), 0, atol=0.05)
    np.testing.assert_allclose(np.diag(np.linalg.inv(slopes / mean @ slopes.T)), 1, rtol=0.02)
    assert (abs(best - found["TRUTH"]) < 3 * errors).all()


def test_lbfgs_finishes_what_adam_began():
    found = example("heat_equation")
    assert found["after_lbfgs"] < found["after_adam"] / 20
    assert found["estimate"] == pytest.approx(found["TRUE_DIFFUSIVITY"], rel=0.01)


def test_count_regression_matches_statsmodels():
    discrete = pytest.importorskip("statsmodels.discrete.discrete_model")
    found = example("count_regression")
    fit = discrete.NegativeBinomial(found["counts"], found["features"]).fit(disp=False)
    np.testing.assert_allclose(found["estimates"], fit.params, atol=1e-4)
    np.testing.assert_allclose(found["errors"], fit.bse, rtol=1e-3)
