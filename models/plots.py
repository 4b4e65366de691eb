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

from minigraph.support.errors import InvalidArgumentError, MissingExtraError
from minigraph.support.extras import require
from minigraph.support.files import atomic_write

from .fitting import inputs
from .fitting.checks import Array, one_of, whole_number
from .fitting.columns import DATE, EPOCH, TEXT, Source, check_alignment
from .fitting.estimator import Estimator
from .fitting.inputs import Given, Prepared
from .fitting.regression import History, Regression
from .fitting.selection import DegreeScores

Path = str | os.PathLike[str]
Panel = Callable[[Any], object]
"""Draws on the axes that it is given."""

MAX_PANELS = 48
_LEVEL = 0.95


def features(X: Any, y: Any, path: Path | None = None) -> Any:
    """Each feature against the target. A row that lacks either is not shown."""
    source = Source(X)
    check_alignment(X, y)
    names, _ = inputs.choose_features(source, Given(y), None)
    if len(names) > MAX_PANELS:
        raise InvalidArgumentError(f"Choose at most {MAX_PANELS} features to plot.")
    target = y if isinstance(y, str) else str(getattr(y, "name", None) or "y")

    def panel(axes: Any, name: str) -> None:
        kept, _ = inputs.complete_rows(source, [name], Given(y))
        kind, x, levels = source.column(name)
        x = x if kept is None else x[kept]
        _scatter(axes, _shown(x, kind), inputs.per_row(source, y, "y", kept), name, target)
        if kind == TEXT:
            axes.set_xticks(range(len(levels)), levels, parse_math=False)
            axes.set_xlim(-0.5, len(levels) - 0.5)

    return _figure([partial(panel, name=name) for name in names], path)


def fit(
    model: Estimator | Mapping[str, Estimator],
    X: Any,
    y: Any,
    path: Path | None = None,
    *,
    log_x: bool | None = None,
) -> Any:
    """The curve and its 95% bands over the data or, for several columns, y against its prediction.

    A dict of models, by label, draws their curves together. By default the x axis is logarithmic
    if x is spread over decades, as doses are.
    """
    models = model if isinstance(model, Mapping) else {"": model}
    return _figure([partial(_fit, models=models, X=X, y=y, log_x=log_x)], path)


def residuals(
    model: Estimator, X: Any, y: Any, path: Path | None = None, *, log_x: bool | None = None
) -> Any:
    """What the model misses, against x or the prediction. A pattern means there is more to fit."""
    return _figure([partial(_residuals, model=model, X=X, y=y, log_x=log_x)], path)


def loss(model: Regression, path: Path | None = None) -> Any:
    """The loss after each epoch of an iterative solver."""
    return _figure([partial(_loss, history=_history(model))], path)


def report(
    model: Estimator, X: Any, y: Any, path: Path | None = None, *, log_x: bool | None = None
) -> Any:
    """`fit` and `residuals` side by side, with `loss` if the model has a history."""
    panels = [
        partial(_fit, models={"": model}, X=X, y=y, log_x=log_x),
        partial(_residuals, model=model, X=X, y=y, log_x=log_x),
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
    history, rows = _history(model), model._prepared(X, Given(y))
    if not _is_curve(model) or not os.fspath(path).lower().endswith(".gif"):
        raise InvalidArgumentError("animate() takes a model of one feature, and a path in .gif.")
    # Frames are spaced by how far the curve has moved, since most epochs hardly move it.
    grid = np.linspace(rows.values.min(), rows.values.max(), 400)
    matrix, x = _features(model, grid), _shown(grid, *rows.design.columns.values())
    moves = np.diff(history.parameters, axis=0) @ model.basis_.terms(matrix[::40]).T
    travelled = np.append(0, np.linalg.norm(moves, axis=1).cumsum())
    marks = np.linspace(0, travelled[-1], whole_number("frames", frames, 2, 500))
    epochs = np.union1d(np.searchsorted(travelled, marks[:-1]), [len(travelled) - 1])
    curves = [model.basis_.predict(matrix, history.parameters[epoch]) for epoch in epochs]

    figure = _figure(
        [lambda axes: _points(axes, rows, rows.data.y, model.target_name_, False)], None
    )
    (axes,) = figure.axes
    axes.update_datalim([(grid[0], 0), *np.column_stack([grid, curves[-1]])])
    axes.autoscale_view()
    (line,) = axes.plot(x, curves[0], color="C1", linewidth=2, animated=True)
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


def _fit(axes: Any, models: Mapping[str, Estimator], X: Any, y: Any, log_x: bool | None) -> None:
    for at, (label, model) in enumerate(models.items()):
        rows = model._prepared(X, Given(y))
        if not _is_curve(model):
            predicted = model._predict(rows.data.X)
            _scatter(axes, predicted, rows.data.y, _predicted(model), model.target_name_, label)
            axes.axline((rows.data.y[0], rows.data.y[0]), slope=1, color="gray", linewidth=1)
            continue
        if at == 0:
            _points(axes, rows, rows.data.y, model.target_name_, log_x)
        grid = _grid(axes, model, rows.values[:, 0])
        x, curve = _shown(grid, *model.design_.columns.values()), _curve(model, grid)
        axes.plot(x, curve, color=f"C{at + 1}", linewidth=2, label=label)
        if len(models) == 1:
            _bands(axes, model, grid, x, curve)
    if axes.get_legend_handles_labels()[0]:
        for text in axes.legend(fontsize="small").get_texts():
            text.set_parse_math(False)


def _bands(axes: Any, model: Estimator, grid: Array, x: Array, curve: Array) -> None:
    try:
        model._check_uncertainty()
        reach, spread = model.quality_.reach(_LEVEL), model._spread(_features(model, grid))
    except (InvalidArgumentError, MissingExtraError):
        return
    # The bands of a poor fit can be far taller than the data, which should still fill the picture.
    low, high = axes.get_ylim()
    for kind, noise, opacity in [
        ("confidence", 0, 0.35),
        ("prediction", model.quality_.noise, 0.12),
    ]:
        half, label = reach * np.hypot(spread, noise), f"{_LEVEL:.0%} {kind}"
        axes.fill_between(
            x, curve - half, curve + half, color="C1", alpha=opacity, lw=0, label=label
        )
    axes.set_ylim(np.clip(axes.get_ylim(), low - (high - low) / 2, high + (high - low) / 2))


def _residuals(axes: Any, model: Estimator, X: Any, y: Any, log_x: bool | None) -> None:
    rows = model._prepared(X, Given(y))
    predicted = model._predict(rows.data.X)
    if _is_curve(model):
        _points(axes, rows, rows.data.y - predicted, "residual", log_x)
    else:
        _scatter(axes, predicted, rows.data.y - predicted, _predicted(model), "residual")
    axes.axhline(0, color="gray", linewidth=1)


def _loss(axes: Any, history: History) -> None:
    axes.plot(history.loss, marker="." if len(history.loss) < 50 else "")
    axes.set_yscale(_scale(history.loss))
    axes.locator_params("x", integer=True, nbins=6)
    _label(axes, "epoch", "loss")


def _points(axes: Any, rows: Prepared, y: Array, y_name: str, log_x: bool | None) -> None:
    ((name, kind),), x = rows.design.columns.items(), rows.values[:, 0]
    _scatter(axes, _shown(x, kind), y, name, y_name)
    positive = np.unique(x[x > 0])
    if log_x is None and x.min() >= 0 and len(positive) > 3:
        # On a linear axis, half of the values would lie in its first twentieth.
        log_x = positive[-1] > 100 * positive[0] and positive[-1] > 20 * np.median(positive)
    if log_x and x.min() > 0:
        axes.set_xscale("log")
    elif log_x:
        # A dose of zero gets a place of its own, a decade below the others.
        decade = 10 ** np.floor(np.log10(abs(x[x != 0]).min(initial=1e300)))
        axes.set_xscale("symlog", linthresh=decade, linscale=0.7)
        axes.autoscale_view()


def _shown(x: Array, kind: Any) -> Array:
    return np.asarray(EPOCH + (x * 86_400e6).astype("m8[us]") if kind == DATE else x)


def _scatter(axes: Any, x: Array, y: Array, x_name: str, y_name: str, label: str = "") -> None:
    many = len(x) > 5000
    size, opacity = (1, 0.3) if many else (4, 0.6)
    axes.plot(x, y, "o", ms=size, alpha=opacity, markeredgewidth=0, rasterized=many, label=label)
    if x.dtype.kind == "M":
        dates = require("matplotlib.dates", "A plot")
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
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


def _is_curve(model: Estimator) -> bool:
    return model.n_features_in_ == 1 and not model.design_.categories


def _features(model: Estimator, x: Array) -> Any:
    return model.design_.expand(x[:, None])


def _curve(model: Estimator, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return model._predict(_features(model, x))


def _grid(axes: Any, model: Estimator, x: Array) -> Array:
    """Even along the axis, and closer wherever a straight line would miss the curve."""
    scale = axes.xaxis.get_transform()
    low, high = scale.transform(np.array([x.min(), x.max()], np.float64))
    grid = scale.inverted().transform(np.linspace(low, high, 400)).clip(x.min(), x.max())
    # A peak between two grid points still has some data on it, so those are tried first.
    trials = np.unique(x).astype(np.float64)
    for _ in range(8):
        curve = _curve(model, grid)
        misses = abs(_curve(model, trials) - np.interp(trials, grid, curve))
        worst = np.argsort(-misses)[:500]
        grid = np.union1d(grid, trials[worst[misses[worst] > 1e-3 * abs(np.diff(axes.get_ylim()))]])
        trials = (grid[1:] + grid[:-1]) / 2 if len(grid) > 1 else grid
    return np.asarray(grid)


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
        one_of("A plot's file type", kind, ("png", "svg", "pdf", "jpg", "jpeg"))
        with atomic_write(path) as file:
            file.write(_rendered(figure, kind))
    return figure


def _rendered(figure: Any, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind)
    return buffer.getvalue()
