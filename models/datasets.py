"""Two small classic data sets. `data/CREDITS.txt` has their sources and licences."""

import os

import numpy as np
from numpy.typing import NDArray

FIRE_THEFT_CSV = os.path.join(os.path.dirname(__file__), "data", "fire_theft.csv")
BOSTON_CSV = os.path.join(os.path.dirname(__file__), "data", "boston.csv")
Column = NDArray[np.float64]


def load_fire_theft() -> tuple[Column, Column]:
    """Fires per 1,000 homes, and thefts per 1,000 people, in 42 districts of Chicago.

    From the U.S. Commission on Civil Rights (1979), by way of Julian Faraway's `faraway` package.
    """
    table = _columns(FIRE_THEFT_CSV)
    return table["fire"], table["theft"]


def load_boston() -> tuple[dict[str, Column], Column]:
    """13 features by name, and the median home value in $1,000s, for 506 tracts of Boston.

    From Harrison and Rubinfeld (1978), by way of the `mlxtend` package. Column `B` encodes race,
    and is kept only to reproduce published results.
    """
    features = _columns(BOSTON_CSV)
    return features, features.pop("MEDV")


def load_boston_489() -> tuple[dict[str, Column], Column]:
    """The teaching variant of Boston: RM, LSTAT and PTRATIO, and the value in inflated dollars.

    It leaves out the 16 tracts whose value was capped at 50, and one outlier.
    """
    features, value = load_boston()
    kept = (value != 50) & (features["RM"] != 8.78)
    chosen = {name: features[name][kept] for name in ("RM", "LSTAT", "PTRATIO")}
    return chosen, np.round(value[kept] * 21000)


def _columns(path: str) -> dict[str, Column]:
    with open(path, encoding="utf-8") as file:
        names = file.readline().strip().split(",")
        return dict(zip(names, np.loadtxt(file, delimiter=",", unpack=True).copy()))
