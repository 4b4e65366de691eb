"""Pictures of data and of fits. Each function returns a Matplotlib figure, and saves it to `path`.

The figures are made without pyplot, so they need no display and leave no global state behind.
"""

from __future__ import annotations

import io
import math
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from minigraph.support.errors import InvalidArgumentError, MissingExtraError
from minigraph.support.extras import require
from minigraph.support.files import atomic_write

from .fitting import inputs
from .fitting.checks import Array, PerRow, TableLike, one_of, whole_number
from .fitting.columns import DATE, EPOCH, TEXT, Source, check_alignment
from .fitting.design import Matrix
from .fitting.estimator import Estimator
from .fitting.inputs import Targets
from .fitting.regression import History, Regression
from .fitting.selection import DegreeScores

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Path = str | os.PathLike[str] | None
Group = dict[str, float]
MAX_PANELS, _MOST_CURVES = 48, 10
_LEVEL = 0.95


def features(X: TableLike, y: PerRow, path: Path = None) -> Figure:
    """Each feature against the target. A row that lacks either is not shown."""
    check_alignment(X, y)
    names, _ = inputs.choose_features(source := Source(X), Targets(y), None)
    if len(names) > MAX_PANELS:
        raise InvalidArgumentError(f"Choose at most {MAX_PANELS} features to plot.")
    figure = _figure(len(names))
    for axes, name in zip(figure.axes, names):
        kept, _ = inputs.complete_rows(source, [name], Targets(y))
        kind, x, levels, _ = kept.column(name)
        _scatter(axes, _shown(x, kind), inputs.per_row(kept, y, "y"), name, inputs.name_of(y))
        if kind == TEXT:
            axes.set_xticks(range(len(levels)), levels, parse_math=False)
            axes.set_xlim(-0.5, len(levels) - 0.5)
    return _saved(figure, path)


def fit(
    model: Estimator | Mapping[str, Estimator],
    X: TableLike,
    y: PerRow,
    path: Path = None,
    *,
    log_x: bool | None = None,
) -> Figure:
    """The curve and its 95% bands over the data or, for several columns, y against its prediction.

    A dict of models, by label, draws their curves together. By default the x axis is logarithmic
    if x is spread over decades, as doses are.
    """
    figure, models = _figure(1), model if isinstance(model, Mapping) else {"": model}
    for at, label in enumerate(models):
        _FitView(models[label], X, y, log_x).fit(figure.axes[0], label, at, len(models) == 1)
    return _saved(figure, path)


def residuals(
    model: Estimator, X: TableLike, y: PerRow, path: Path = None, *, log_x: bool | None = None
) -> Figure:
    """What the model misses, against x or the prediction. A pattern means there is more to fit."""
    _FitView(model, X, y, log_x).residuals((figure := _figure(1)).axes[0])
    return _saved(figure, path)


def loss(model: Regression, path: Path = None) -> Figure:
    """The loss after each epoch of an iterative solver."""
    _loss((figure := _figure(1)).axes[0], _history(model))
    return _saved(figure, path)


def report(
    model: Estimator, X: TableLike, y: PerRow, path: Path = None, *, log_x: bool | None = None
) -> Figure:
    """`fit` and `residuals` side by side, with `loss` if the model has a history."""
    view, history = _FitView(model, X, y, log_x), getattr(model, "history_", None)
    figure = _figure(3 if history else 2)
    view.fit(figure.axes[0])
    view.residuals(figure.axes[1])
    if history:
        _loss(figure.axes[2], history)
    return _saved(figure, path)


def degrees(scores: DegreeScores, path: Path = None) -> Figure:
    """Training and cross-validated error by degree. Where they part, the model is overfitting."""
    (axes,) = (figure := _figure(1)).axes
    axes.plot(scores.degrees, scores.train_mse, "o-", label="training")
    axes.plot(scores.degrees, scores.cv_mse, "o-", label="cross-validated")
    axes.axvline(scores.best, color="gray", linestyle=":", label=f"best: {scores.best}")
    axes.set(xticks=scores.degrees, yscale=_scale(np.append(scores.train_mse, scores.cv_mse)))
    axes.set(xlabel="degree", ylabel="mean squared error")
    axes.legend()
    return _saved(figure, path)


def animate(model: Regression, X: TableLike, y: PerRow, path: Path, frames: int = 40) -> None:
    """Write a GIF of the curve moving over the data, as an iterative solver trained it."""
    history, view = _history(model), _FitView(model, X, y, False)
    if not view.is_curve or view.groups[0] or not str(path).lower().endswith(".gif"):
        raise InvalidArgumentError("animate() takes a model of one feature, and a path in .gif.")
    # Frames are spaced by how far the curve has moved, since most epochs hardly move it.
    grid = np.linspace(view.x.min(), view.x.max(), 400)
    terms = model.basis_.terms(model.design_.expand({view.name: grid})[:])
    moves = np.diff(history.parameters, axis=0) @ terms[::40].T
    travelled = np.append(0, np.linalg.norm(moves, axis=1).cumsum())
    marks = np.linspace(0, travelled[-1], whole_number("frames", frames, 2, 500))
    epochs = np.union1d(np.searchsorted(travelled, marks[:-1]), [len(travelled) - 1])

    (axes,) = (figure := _figure(1)).axes
    view.points(axes, view.y, model.target_name_)
    axes.update_datalim([(grid[0], 0)])
    (line,) = axes.plot(_shown(grid, view.kind), terms @ model.parameters_, "C1", animated=True)
    title = axes.set_title("epoch", animated=True)
    # The points are drawn once, however many they are, and each frame paints over a copy.
    canvas = require("matplotlib.backends.backend_agg", "A plot").FigureCanvasAgg(figure)
    canvas.draw()
    background, pictures = canvas.copy_from_bbox(figure.bbox), []
    from PIL import Image  # Matplotlib depends on it.

    for epoch in epochs:
        canvas.restore_region(background)
        line.set(ydata=terms @ history.parameters[epoch], linewidth=2)
        title.set_text(f"epoch {epoch:,}    loss {history.loss[epoch]:.5g}")
        axes.draw_artist(line)
        axes.draw_artist(title)
        pictures.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
    first, times = pictures.pop(0), [150] * len(pictures) + [1500]
    with atomic_write(str(path)) as file:
        first.save(file, "GIF", save_all=True, append_images=pictures, duration=times, loop=0)


class _FitView:
    """A model with some rows, drawn against its one numeric column or else its predictions."""

    def __init__(self, model: Estimator, X: TableLike, y: PerRow, log_x: bool | None) -> None:
        design, source, data, _ = model._prepared(X, Targets(y))
        self.model, self.y, self.predicted = model, data.y, model._predict(data.X)
        relative = model.weighting_ != "1" and model.quality_.residual_stderr > 0
        weighted = relative or model.quality_.chi2 is not None
        self.errors = self._noise(source, self.predicted) if weighted else None
        columns = {name: design.read(source, name).astype(np.float64) for name in design.columns}
        numeric = [name for name in columns if name not in design.categories]
        codes = np.array([columns[name] for name in design.categories]).reshape(-1, len(data.y))
        levels, self.group_of = np.unique(codes.T, axis=0, return_inverse=True)
        self.groups = [dict(zip(design.categories, row)) for row in levels]
        """For each curve, the code of each category's level."""
        self.is_curve = len(numeric) == 1 and len(self.groups) <= _MOST_CURVES
        self.name = numeric[0] if self.is_curve else f"predicted {model.target_name_}"
        self.kind, self.x = design.columns.get(self.name), columns.get(self.name, self.predicted)
        if not self.is_curve:
            self.groups, self.group_of = [{}], np.zeros(len(self.y), int)
        self.log_x = self.is_curve and (self._suits_a_log_axis() if log_x is None else log_x)

    def _suits_a_log_axis(self) -> bool:
        if self.x.min() < 0 or len(x := np.unique(self.x[self.x > 0])) <= 3:
            return False
        # On a linear axis half of the values would lie in its first twentieth. But on a log axis
        # a straight line would look bent.
        curve = self._curve(np.linspace(x[0], x[-1], 9), self.groups[0])
        straight = abs(np.diff(curve, 2)).max() <= 1e-9 * abs(curve).max()
        return bool(x[-1] > 100 * x[0] and x[-1] > 20 * np.median(x) and not straight)

    def points(self, axes: Axes, y: Array, name: str, label: str = "", bars: bool = False) -> None:
        for at in range(len(self.groups)):
            x = _shown(self.x[rows := self.group_of == at], self.kind)
            _scatter(axes, x, y[rows], self.name, name, label)
            if bars and self.errors is not None and len(self.x) <= 1000:
                axes.errorbar(x, y[rows], self.errors[rows], fmt="none", ecolor=f"C{at}", lw=0.8)
        if self.log_x and self.x.min() > 0:
            axes.set_xscale("log")
        elif self.log_x:
            # A dose of zero gets a place of its own, a decade below the others.
            decade = 10 ** np.floor(np.log10(abs(self.x[self.x != 0]).min(initial=1e300)))
            axes.set_xscale("symlog", linthresh=decade, linscale=0.7)
            axes.autoscale_view()

    def residuals(self, axes: Axes) -> None:
        errors, name = (1, "residual") if self.errors is None else (self.errors, "residual / error")
        self.points(axes, (self.y - self.predicted) / errors, name)
        axes.axhline(0, color="gray", linewidth=1)

    def fit(self, axes: Axes, label: str = "", at: int = 0, bands: bool = True) -> None:
        if at == 0 or not self.is_curve:
            self.points(axes, self.y, self.model.target_name_, "" if self.is_curve else label, True)
        if not self.is_curve:
            axes.axline((self.y[0], self.y[0]), slope=1, color="gray", linewidth=1)
        for place, group in enumerate(self.groups if self.is_curve else ()):
            grid = self._grid(axes, self.x[self.group_of == place], group)
            levels = [f"{x}[{self.model.design_.categories[x][int(group[x])]}]" for x in group]
            colour = f"C{place if group else at + 1}"
            text = ", ".join(filter(None, [label, *levels]))
            style = colour + ("-", "--", ":")[at % 3 if group else 0]
            axes.plot(_shown(grid, self.kind), self._curve(grid, group), style, lw=2, label=text)
            if bands:
                with suppress(InvalidArgumentError, MissingExtraError):
                    self._bands(axes, grid, group, colour)
        if axes.get_legend_handles_labels()[0]:
            for entry in axes.legend(fontsize="small").get_texts():
                entry.set_parse_math(False)

    def _bands(self, axes: Axes, grid: Array, group: Group, colour: str) -> None:
        curve, stderrs = self._curve(grid, group), self.model._stderrs(self._matrix(grid, group))
        noises: dict[str, Array | float] = {"confidence": 0}
        # The wider bands of several groups would hide one another.
        if not group and (noise := self._noise(Source({self.name: grid}), curve)) is not None:
            noises["prediction"] = noise
        (low, high), x = axes.get_ylim(), _shown(grid, self.kind)
        for (kind, each), alpha in zip(noises.items(), (0.2 if group else 0.35, 0.12)):
            half = self.model.quality_.quantile(_LEVEL) * np.hypot(stderrs, each)
            label = "" if group else f"{_LEVEL:.0%} {kind}"
            axes.fill_between(x, curve - half, curve + half, fc=colour, alpha=alpha, label=label)
        # The bands of a poor fit can be far taller than the data, which should fill the picture.
        axes.set_ylim(*np.clip(axes.get_ylim(), low - (high - low) / 2, high + (high - low) / 2))

    def _noise(self, source: Source, predictions: Array) -> Array | None:
        with suppress(InvalidArgumentError):
            return self.model._noise(source, predictions, Targets("")) + np.zeros(len(source))
        return None

    def _matrix(self, x: Array, group: Group) -> Matrix:
        codes = {name: np.full(len(x), code) for name, code in group.items()}
        return self.model.design_.expand(codes | {self.name: x})

    def _curve(self, x: Array, group: Group) -> Array:
        with np.errstate(all="ignore"):
            return self.model._predict(self._matrix(x, group))

    def _grid(self, axes: Axes, x: Array, group: Group) -> Array:
        """Even along the axis, and closer wherever a straight line would miss the curve."""
        scale, ends = axes.xaxis.get_transform(), (x.min(), x.max())
        low, high = scale.transform(ends)
        grid = scale.inverted().transform(np.linspace(low, high, 400)).clip(*ends)
        # A peak between two grid points still has some data on it, so those are tried first.
        trials, visible = np.unique(x), 1e-3 * np.ptp(axes.get_ylim())
        for _ in range(8):
            drawn = np.interp(trials, grid, self._curve(grid, group))
            misses = abs(self._curve(trials, group) - drawn)
            worst = np.argsort(-misses)[:500]
            grid = np.union1d(grid, trials[worst[misses[worst] > visible]])
            trials = (grid[1:] + grid[:-1]) / 2 if len(grid) > 1 else grid
        return grid


def _loss(axes: Axes, history: History) -> None:
    axes.plot(history.loss, marker="." if len(history.loss) < 50 else "")
    axes.set(yscale=_scale(history.loss), xlabel="epoch", ylabel="loss")
    axes.locator_params("x", integer=True, nbins=6)


def _shown(x: Array, kind: object) -> Array:
    return np.asarray(EPOCH + (x * 86_400e6).astype("m8[us]") if kind == DATE else x)


def _scatter(axes: Axes, x: Array, y: Array, x_name: str, y_name: str, label: str = "") -> None:
    size, opacity = (1, 0.3) if (many := len(x) > 5000) else (4, 0.6)
    axes.plot(x, y, "o", ms=size, alpha=opacity, markeredgewidth=0, rasterized=many, label=label)
    if x.dtype.kind == "M":
        dates = require("matplotlib.dates", "A plot")
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    else:
        axes.locator_params("x", nbins=6)
    # Between two dollar signs, Matplotlib would otherwise read a name as a formula.
    for setter, name in ((axes.set_xlabel, x_name), (axes.set_ylabel, y_name)):
        setter(name if len(name) <= 45 else name[:44] + "…", parse_math=False)


def _scale(values: Array) -> str:
    return "log" if 0 < 30 * values.min() < values.max() else "linear"


def _history(model: Regression) -> History:
    model._check_fitted()
    if not isinstance(history := getattr(model, "history_", None), History):
        raise InvalidArgumentError('Only an iterative solver keeps a history. Try solver="gd".')
    return history


def _figure(panels: int) -> Figure:
    across = panels if panels <= 3 else math.ceil(math.sqrt(panels))
    down, width = math.ceil(panels / across), {1: 6.4, 2: 5, 3: 4.4}.get(panels, 3.4)
    size = width * across, 0.75 * width * down
    figure: Figure = require("matplotlib.figure", "A plot").Figure(size, layout="constrained")
    for at in range(panels):
        figure.add_subplot(down, across, at + 1)
    # A notebook shows figures by itself only once pyplot has been used.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def _png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def _saved(figure: Figure, path: Path) -> Figure:
    if path is not None:
        kind = os.path.splitext(path)[1][1:].lower()
        one_of("A plot's file type", kind, ("png", "svg", "pdf", "jpg", "jpeg"))
        with atomic_write(path) as file:
            figure.savefig(file, format=kind)
    return figure
