"""Pictures of data and of fits. Each function returns a Matplotlib figure, and saves it to `path`.

The figures are made without pyplot, so they need no display and leave no global state behind.
"""

import io
import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from minigraph.support.errors import InvalidArgumentError
from minigraph.support.extras import require
from minigraph.support.files import atomic_write

from .fitting import inputs
from .fitting.estimator import Estimator
from .fitting.inputs import Array, Data
from .fitting.regression import History, Regression
from .fitting.selection import DegreeScores

Path = str | os.PathLike[str]
Panel = Callable[[Any], object]
"""Draws on the axes that it is given."""

MAX_PANELS = 48


def features(X: Any, y: Any, path: Path | None = None) -> Any:
    """Each feature against the target."""
    data = inputs.training_data(X, y)
    if len(data.labels) > MAX_PANELS:
        raise InvalidArgumentError(f"Choose at most {MAX_PANELS} features to plot.")
    target = str(getattr(y, "name", None) or "y")
    panels = [
        partial(_scatter, x=x, y=data.y, x_name=name, y_name=target)
        for x, name in zip(data.X.T, data.labels)
    ]
    return _figure(panels, path)


def fit(
    model: Estimator | Mapping[str, Estimator], X: Any, y: Any, path: Path | None = None
) -> Any:
    """The curve over the data, or with several features, the target against its prediction.

    A dict of models, by label, draws them together.
    """
    models = model if isinstance(model, Mapping) else {"": model}
    return _figure([partial(_fit, models=models, X=X, y=y)], path)


def residuals(model: Estimator, X: Any, y: Any, path: Path | None = None) -> Any:
    """What the model misses, against x or the prediction. A pattern means there is more to fit."""
    return _figure([partial(_residuals, model=model, X=X, y=y)], path)


def loss(model: Regression, path: Path | None = None) -> Any:
    """The loss after each epoch of an iterative solver."""
    return _figure([partial(_loss, history=_history(model))], path)


def report(model: Estimator, X: Any, y: Any, path: Path | None = None) -> Any:
    """`fit` and `residuals` side by side, with `loss` if the model has a history."""
    panels = [
        partial(_fit, models={"": model}, X=X, y=y),
        partial(_residuals, model=model, X=X, y=y),
    ]
    if history := getattr(model, "history_", None):
        panels.append(partial(_loss, history=history))
    return _figure(panels, path)


def degrees(scores: DegreeScores, path: Path | None = None) -> Any:
    """Training and cross-validated error by degree. Where they part, the model is overfitting."""

    def panel(axes: Any) -> None:
        axes.plot(scores.degrees, scores.train_mse, "o-", label="training")
        axes.plot(scores.degrees, scores.cv_mse, "o-", label="cross-validated")
        axes.axvline(scores.best, color="gray", linestyle=":", label=f"best: {scores.best}")
        axes.set(xticks=scores.degrees, yscale=_scale([*scores.train_mse, *scores.cv_mse]))
        _label(axes, "degree", "mean squared error")
        axes.legend()

    return _figure([panel], path)


def animate(model: Regression, X: Any, y: Any, path: Path, frames: int = 40) -> None:
    """Write a GIF of the curve moving over the data, as an iterative solver trained it."""
    history, data = _history(model), _data(model, X, y)
    if model.n_features_in_ != 1 or not os.fspath(path).lower().endswith(".gif"):
        raise InvalidArgumentError("animate() takes a model of one feature, and a path in .gif.")
    # Frames are spaced by how far the curve has moved, since most epochs hardly move it.
    grid = _grid(data)
    moves = np.diff(history.parameters, axis=0) @ model.basis_.terms(grid[::40]).T
    travelled = np.append(0, np.linalg.norm(moves, axis=1).cumsum())
    marks = np.linspace(0, travelled[-1], inputs.whole_number("frames", frames, 2, 500))
    epochs = np.union1d(np.searchsorted(travelled, marks[:-1]), [len(travelled) - 1])
    curves = [model.basis_.predict(grid, history.parameters[epoch]) for epoch in epochs]

    figure = _figure([lambda axes: _points(axes, model, data)], None)
    (axes,) = figure.axes
    axes.update_datalim([(grid[0, 0], 0), *np.column_stack([grid, curves[-1]])])
    axes.autoscale_view()
    (line,) = axes.plot(grid, curves[0], color="C1", linewidth=2, animated=True)
    title = axes.set_title("epoch", animated=True)
    # The points are drawn once, however many they are, and each frame paints over a copy.
    canvas = require("matplotlib.backends.backend_agg", "A plot").FigureCanvasAgg(figure)
    canvas.draw()
    background, pictures = canvas.copy_from_bbox(figure.bbox), []
    from PIL import Image  # Matplotlib depends on it.

    for epoch, curve in zip(epochs, curves):
        canvas.restore_region(background)
        line.set_ydata(curve)
        title.set_text(f"epoch {epoch:,}    loss {history.loss[epoch]:.5g}")
        axes.draw_artist(line)
        axes.draw_artist(title)
        pictures.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    times = [150] * (len(pictures) - 1) + [1500]
    with atomic_write(path) as file:
        pictures[0].save(
            file, "GIF", save_all=True, append_images=pictures[1:], duration=times, loop=0
        )


def _fit(axes: Any, models: Mapping[str, Estimator], X: Any, y: Any) -> None:
    for at, (label, model) in enumerate(models.items()):
        data, target = _data(model, X, y), model.target_name_
        if model.n_features_in_ == 1:
            if at == 0:
                _points(axes, model, data)
            grid = _grid(data)
            axes.plot(grid, model.predict(grid), color=f"C{at + 1}", linewidth=2, label=label)
        else:
            _scatter(axes, model.predict(data.X), data.y, _predicted(model), target, label)
            axes.axline((data.y[0], data.y[0]), slope=1, color="gray", linewidth=1)
    if any(models):
        for text in axes.legend().get_texts():
            text.set_parse_math(False)


def _residuals(axes: Any, model: Estimator, X: Any, y: Any) -> None:
    data = _data(model, X, y)
    predicted = model.predict(data.X)
    alone = model.n_features_in_ == 1
    x, name = (data.X[:, 0], data.labels[0]) if alone else (predicted, _predicted(model))
    _scatter(axes, x, data.y - predicted, name, "residual")
    axes.axhline(0, color="gray", linewidth=1)


def _loss(axes: Any, history: History) -> None:
    axes.plot(history.loss, marker="." if len(history.loss) < 50 else "")
    axes.set_yscale(_scale(history.loss))
    axes.locator_params("x", integer=True, nbins=6)
    _label(axes, "epoch", "loss")


def _points(axes: Any, model: Estimator, data: Data) -> None:
    _scatter(axes, data.X[:, 0], data.y, data.labels[0], model.target_name_)


def _scatter(axes: Any, x: Array, y: Array, x_name: str, y_name: str, label: str = "") -> None:
    many = len(x) > 5000
    size, opacity = (1, 0.3) if many else (4, 0.6)
    axes.plot(x, y, "o", ms=size, alpha=opacity, markeredgewidth=0, rasterized=many, label=label)
    axes.locator_params("x", nbins=6)
    _label(axes, x_name, y_name)


def _label(axes: Any, x_name: str, y_name: str) -> None:
    # Between two dollar signs, Matplotlib would otherwise read a name as a formula.
    for setter, name in ((axes.set_xlabel, x_name), (axes.set_ylabel, y_name)):
        setter(name if len(name) <= 45 else name[:44] + "…", parse_math=False)


def _predicted(model: Estimator) -> str:
    return f"predicted {model.target_name_}"


def _scale(values: Any) -> str:
    return "log" if 0 < 30 * np.min(values) < np.max(values) else "linear"


def _grid(data: Data) -> Array:
    return np.linspace(float(data.X.min()), float(data.X.max()), 400)[:, None]


def _data(model: Estimator, X: Any, y: Any) -> Data:
    return inputs.training_data(model._features(X), y)._replace(names=model._names)


def _history(model: Regression) -> History:
    model._check_fitted()
    history: History | None = getattr(model, "history_", None)
    if history is None:
        raise InvalidArgumentError('Only an iterative solver keeps a history. Try solver="gd".')
    return history


def _figure(panels: Sequence[Panel], path: Path | None) -> Any:
    across = len(panels) if len(panels) <= 3 else math.ceil(math.sqrt(len(panels)))
    down = math.ceil(len(panels) / across)
    width = {1: 6.4, 2: 5, 3: 4.4}.get(len(panels), 3.4)
    figure = require("matplotlib.figure", "A plot").Figure(
        figsize=(width * across, 0.75 * width * down), layout="constrained"
    )
    for at, panel in enumerate(panels, 1):
        panel(figure.add_subplot(down, across, at))
    # A notebook shows figures by itself only once pyplot has been used.
    figure._repr_png_ = partial(_rendered, figure, "png")
    if path is not None:
        kind = os.path.splitext(path)[1][1:].lower()
        inputs.one_of("A plot's file type", kind, ("png", "svg", "pdf", "jpg", "jpeg"))
        with atomic_write(path) as file:
            file.write(_rendered(figure, kind))
    return figure


def _rendered(figure: Any, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()
