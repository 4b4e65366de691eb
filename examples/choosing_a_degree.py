"""Polynomials through Chicago's fires and thefts: by per-sample SGD, then exactly, then judged."""

import numpy as np

from minigraph.models import PolynomialRegression, cross_validate_degrees, datasets, plots

x, y = ((column - column.mean()) / column.std(ddof=1) for column in datasets.load_fire_theft())
one_row_a_step = {"solver": "sgd", "batch_size": 1, "shuffle": False, "standardize": False}

trained, exact = {}, {}
for degree in (1, 2, 3):
    sgd = PolynomialRegression(degree, learning_rate=0.001, epochs=100, tol=None, **one_row_a_step)
    trained[degree] = sgd.fit(x, y)
    exact[degree] = PolynomialRegression(degree).fit(x, y)
    for name, model in (("SGD", sgd), ("least squares", exact[degree])):
        print(f"degree {degree}, {name}:", np.append(model.intercept_, model.coef_).round(7))

scores = cross_validate_degrees(x, y, range(1, 7))
print(scores)

plots.fit({f"degree {degree}": model for degree, model in trained.items()}, x, y, "fits.png")
plots.degrees(scores, "degrees.png")
print("Wrote fits.png and degrees.png")
