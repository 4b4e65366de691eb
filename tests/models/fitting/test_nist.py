"""NIST's Statistical Reference Datasets, whose answers are certified to 11 or 15 digits."""

import re
from math import pi

import numpy as np
import pytest

from minigraph import atan, cos, exp, sin
from minigraph.models import CurveFit, PolynomialRegression

DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1}
DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


def saturation(x, a, b):
    return a * (1 - exp(-b * x))


def chwirut(x, a, b, c):
    return exp(-a * x) / (b + c * x)


def gauss(x, a, b, c, d, e, f, g, h):
    return a * exp(-b * x) + c * exp(-((x - d) ** 2) / e**2) + f * exp(-((x - g) ** 2) / h**2)


def lanczos(x, a, b, c, d, e, f):
    return a * exp(-b * x) + c * exp(-d * x) + e * exp(-f * x)


def cubic_ratio(x, a, b, c, d, e, f, g):
    return (a + b * x + c * x**2 + d * x**3) / (1 + e * x + f * x**2 + g * x**3)


def enso(x, a, b, c, d, e, f, g, h, i):
    waves = [(12, b, c), (d, e, f), (g, h, i)]
    return a + sum(u * cos(2 * pi * x / t) + v * sin(2 * pi * x / t) for t, u, v in waves)


NONLINEAR = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": enso,
    "Eckerle4": lambda x, a, b, c: a / b * exp(-0.5 * ((x - c) / b) ** 2),
    "Gauss1": gauss,
    "Gauss2": gauss,
    "Gauss3": gauss,
    "Hahn1": cubic_ratio,
    "Kirby2": lambda x, a, b, c, d, e: (a + b * x + c * x**2) / (1 + d * x + e * x**2),
    "Lanczos1": lanczos,
    "Lanczos2": lanczos,
    "Lanczos3": lanczos,
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
    "Misra1a": saturation,
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, c: a - b * x[:, 0] * exp(-c * x[:, 1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - atan(c / (x - d)) / pi,
    "Thurber": cubic_ratio,
}


def read(path):
    """X, y, and the columns of the header's table of parameters."""
    lines = path.read_text().splitlines()
    found = [re.match(r"\s*[Bb]\d+\s+=?([-+.\dEe\s]+)$", line) for line in lines[:60]]
    table = np.array([match[1].split() for match in found if match], float)
    data = np.loadtxt(lines[60:])
    return data[:, 1:], data[:, 0], table.T


def digits(found, certified):
    return -np.log10(max(np.max(abs(found / certified - 1)), 1e-15))


@pytest.mark.parametrize("name", DEGREES)
def test_linear(reference_data, name):
    X, y, (estimates, stderrs) = read(reference_data / "nist" / "linear" / f"{name}.dat")
    summary = (
        PolynomialRegression(DEGREES[name], fit_intercept="NoInt" not in name).fit(X, y).summary()
    )
    assert digits(summary.estimates, estimates) >= 13
    np.testing.assert_allclose(summary.stderrs, stderrs, rtol=1e-9, atol=0 if stderrs[0] else 1e-8)


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NONLINEAR)
def test_nonlinear(reference_data, name, start):
    pytest.importorskip("scipy")
    X, y, (*starts, estimates, stderrs) = read(reference_data / "nist/nonlinear" / f"{name}.dat")
    model = CurveFit(NONLINEAR[name], starts[start]).fit(X, np.log(y) if name == "Nelson" else y)
    assert model.converged_ and digits(model.params_, estimates) >= 6
    # The residuals of Lanczos1 are at the level of rounding.
    assert digits(model.params_stderr_, stderrs) >= (2 if name == "Lanczos1" else 5)
