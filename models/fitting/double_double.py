"""Least squares to the limit of float64, by refining with residuals in doubled precision.

A coefficient in the user's units can be a small difference of large parameters, and then their last
bits are its leading digits. Here a number is a pair (high, low) of floats whose sum has about 32
digits. The exact sum and product of two floats are Knuth's and Dekker's.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from .basis import Basis
from .checks import Array
from .data import Data, tiles

Pair = tuple[Array, Any]  # The low part may be a plain 0.


def add(a: Pair, b: Pair) -> Pair:
    high = a[0] + b[0]
    taken = high - a[0]
    return high, (a[0] - (high - taken)) + (b[0] - taken) + (a[1] + b[1])


def multiply(a: Pair, b: Pair) -> Pair:
    high = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    return high, (a1 * b1 - high) + a1 * b2 + a2 * b1 + a2 * b2 + (a[0] * b[1] + a[1] * b[0])


def _halves(x: Array) -> Pair:
    """Two floats of 26 bits that add up to x, so that their products are exact."""
    spread = (2**27 + 1) * x
    high = spread - (spread - x)
    return high, x - high


def _sum(a: Pair, axis: int) -> Pair:
    # Rounded to one coarse grid, the high parts add up exactly. What is left of them is small.
    grid = 4 * a[0].shape[axis] * abs(a[0]).max(axis=axis, keepdims=True)
    coarse = (grid + a[0]) - grid
    return add((coarse.sum(axis), 0), (((a[0] - coarse) + a[1]).sum(axis), 0))


def _terms(X: Array, basis: Basis) -> Pair:
    """`basis.terms`, transposed and without its rounding."""
    x, scale = X.T.astype(np.float64), basis.scale[:, None]
    high, low = add((x, 0), (-basis.centre[:, None], 0))
    z = high / scale, low / scale
    terms, power = np.zeros((2, basis.size, len(X))), z if basis.intercept else (x / scale, 0 * x)
    terms[0, : basis.intercept] = 1
    for k in range(basis.degree):
        power, has = multiply(power, z) if k else power, basis.degrees > k
        terms[:, basis.intercept + basis.starts[has] + k] = power[0][has], power[1][has]
    return terms[0], terms[1]


def gradient(data: Data, basis: Basis, parameters: Pair) -> Pair:
    """The sum over the rows of weight * residual * term, for each term."""
    total: Pair = (np.zeros(basis.size), 0)
    for tile in tiles(len(data.y), 8 * basis.size):
        terms = _terms(data.X[tile], basis)
        products = multiply(terms, (parameters[0][:, None], parameters[1][:, None]))
        residuals = add(_sum(products, 0), (-data.y[tile], 0))
        if data.weights is not None:
            residuals = multiply(residuals, (data.weights[tile], 0))
        total = add(total, _sum(multiply(terms, residuals), 1))
    return total


def to_user_units(basis: Basis, parameters: Pair) -> Array:
    """`basis.to_user_units` in exact fractions, rounded once at the end."""
    exact = np.vectorize(Fraction, [object])
    basis = replace(basis, centre=exact(basis.centre), scale=exact(basis.scale))
    return basis.to_user_units(exact(parameters[0]) + exact(parameters[1])).astype(np.float64)
