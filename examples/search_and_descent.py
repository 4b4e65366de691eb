"""Three ways to one line, home value against rooms: trial and error, descent, the closed form."""

from minigraph import DivergenceError
from minigraph.models import LinearRegression, datasets, plots

features, value = datasets.load_boston_489()
rooms = {"rooms": features["RM"]}


def raw(solver, rate, epochs, **settings):
    """A fixed number of steps from w = b = 0, in the data's own units."""
    return LinearRegression(
        solver=solver, learning_rate=rate, epochs=epochs, standardize=False, tol=None, **settings
    )


models = {
    "search, first of 4, 1,600 moves": raw("coordinate", 50, 1600, search="first"),
    "search, best of 4, 1,600 moves": raw("coordinate", 50, 1600, search="best"),
    "search, until no move helps": raw("coordinate", 50, 100_000),
    "search on w alone": raw("coordinate", 100, 100_000, fit_intercept=False),
    "descent, 0.01 x 20,000": raw("gd", 0.01, 20_000),
    "least squares": LinearRegression(),
}
for name, model in models.items():
    model.fit(rooms, value)
    w, b, mse = model.coef_[0], model.intercept_, model.summary().mse
    print(f"{name:32} w {w:10.2f}   b {b:10.2f}   loss {mse:.6e}")

try:
    raw("gd", 50, 1000).fit(rooms, value)
except DivergenceError as error:
    print(error)

print(LinearRegression().check_gradients(rooms, value))
descent = models["descent, 0.01 x 20,000"]
descent.target_name_ = "home value"
plots.animate(descent, rooms, value, "descent.gif")
print("Wrote descent.gif")
