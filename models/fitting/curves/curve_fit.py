"""The estimator for any formula, written as text or as a function of tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.support.errors import InvalidArgumentError

from ..checks import Array, listed, one_of, whole_number
from ..columns import Source
from ..data import Data, Rows
from ..design import Design
from ..estimator import Estimator
from ..formula import parse
from ..inputs import Given, choose_features
from ..summary import Quality
from . import parameters, robust, traced
from .problem import Problem
from .search import End, Search, judge


class CurveFit(Estimator):
    """y = f(x, *params_), for a formula in minigraph's ops or in text, from the first guess `p0`.

    >>> def decay(t, height, rate):
    ...     return height * mg.exp(-rate * t)
    >>> CurveFit(decay, p0=[1, 1]).fit([0, 1, 2], [8, 4, 2]).params_.round(6)
    array([8.      , 0.693147])
    >>> CurveFit("height / 2^(t / half)").fit({"t": [0, 1, 2]}, [8, 4, 2]).params_.round(6)
    array([8., 1.])

    A function's `x` is a float64 tensor: (rows,) for one feature, and (rows, features) for several.
    In text, the names that are not columns are the parameters. `p0` lists a guess for each, or is a
    dict of some. `bounds` is a pair (lowest, highest), each one number or one for each parameter,
    or a dict of pairs. `fixed` is a dict of the parameters to hold at given values.
    """

    def __init__(
        self,
        f: Callable[..., Any] | str,
        p0: Any = None,
        *,
        bounds: Any = None,
        fixed: Mapping[str, float] | None = None,
        loss: str = "squared",
        max_evaluations: int = 10_000,
        features: Sequence[str] | None = None,
        missing: str = "raise",
    ) -> None:
        self.f, self.p0, self.bounds, self.fixed, self.loss = f, p0, bounds, fixed, loss
        self.max_evaluations, self.features, self.missing = max_evaluations, features, missing

    def _choose_features(self, source: Source, given: Given) -> tuple[list[str], list[str]]:
        if not isinstance(self.f, str):
            return super()._choose_features(source, given)
        names = [name for name in parse(self.f).names if name not in self.declared_parameters()]
        columns = [name for name in names if name in source and name in (self.features or names)]
        if not columns:
            raise InvalidArgumentError(
                f"The formula {self.f!r:.80} names no column. The table has {listed(source.names)}."
            )
        for name in columns:
            source.refuse_text(source.column(name), f"Column {name!r}")
        return choose_features(source, given, columns)

    def declared_parameters(self) -> set[str]:
        """The names that a dict among the settings shows to be parameters, and so not columns."""
        settings = (self.p0, self.bounds, self.fixed)
        return {name for x in settings if isinstance(x, Mapping) for name in x}

    def _function(self, columns: list[str]) -> tuple[Callable[..., Any], list[str]]:
        """The formula as a function of x and the parameters, and their names."""
        if not isinstance(self.f, str):
            return self.f, parameters.names_of(self.f, self.p0)
        formula = parse(self.f)
        names = [name for name in formula.names if name not in columns]

        def f(x: mg.Tensor, *values: mg.Tensor) -> mg.Tensor:
            features = [x] if len(columns) == 1 else mg.unstack(x, axis=1)
            return formula.build(dict(zip(columns + names, [*features, *values])))

        return f, names

    def _fit(self, rows: Rows, design: Design, known: bool) -> Quality:
        assert isinstance(rows, Data)
        one_of("loss", self.loss, ("squared", *robust.LOSSES))
        f, names = self._function(design.labels)
        given = parameters.checked(names, self.p0, self.bounds, self.fixed)
        shape = (len(rows.y), *_row_shape(design))
        problem = Problem(traced.trace(f, len(names), shape), rows, given)
        if problem.rows < (count := len(problem.start)):
            raise InvalidArgumentError(
                f"{count} parameters need more than {problem.rows} sample(s)."
            )

        search = Search(whole_number("max_evaluations", self.max_evaluations, 1))
        end = search.run(problem) if count else judge(problem, problem.start, True)
        _refuse_undefined(problem, end.point)
        noise = None
        if self.loss != "squared" and count:
            end, noise = robust.fit(search, problem, end, self.loss)

        mse, rank = (end.length * problem.unit) ** 2 / problem.rows, end.inverse.shape[1]
        warnings = _warnings(problem, end, search.evaluations)
        quality = Quality.of(rows.survey, mse, rank, warnings, known=known)
        if noise is not None:
            noise = quality.noise if known else noise * problem.unit
            scatter = quality.residual_stderr if known else noise * rows.survey.mean_weight**0.5
            quality = replace(quality, noise=noise, residual_stderr=scatter, aic=math.nan)
        root = np.zeros((len(names), rank))
        root[problem.free] = end.inverse * (quality.noise / problem.unit)
        stderrs = np.hypot.reduce(root, axis=1)
        stderrs[np.flatnonzero(problem.free)[end.loose]] = np.nan
        self._adopt(names, problem.whole(end.point).copy(), stderrs, root)
        self.converged_, self.n_iter_ = end.converged, search.evaluations
        return quality

    def _adopt(self, names: list[str], params: Array, stderrs: Array, root: Array) -> None:
        self.param_names_, self.params_, self.params_stderr_ = names, params, stderrs
        loose = np.isnan(stderrs)
        self._root, self.covariance_ = root, np.where(loose | loose[:, None], np.nan, root @ root.T)

    def _predict(self, X: Any) -> Array:
        f, _ = self._function(self.design_.labels)
        return traced.values(f, traced.as_fed(X), self.params_)

    def _spread(self, X: Any) -> Array:
        f, _ = self._function(self.design_.labels)
        x = traced.as_fed(X)
        with np.errstate(all="ignore"):
            slopes = traced.curve_on(traced.trace(f, len(self.params_), x.shape), x)(self.params_)[
                1:
            ]
            return np.asarray(np.linalg.norm(self._root.T @ slopes, axis=0))

    def _estimates(self) -> tuple[list[str], Array, Array]:
        return self.param_names_, self.params_, self.params_stderr_

    def _covariance_root(self) -> Array:
        return self._root

    def _saved(self) -> dict[str, Any]:
        if not isinstance(self.f, str):
            raise InvalidArgumentError(
                "A Python function is code, which a model file never holds. To save the model, "
                'give the formula as text, such as CurveFit("a * exp(-k * x)").'
            )
        bounds = (self.bounds.lb, self.bounds.ub) if hasattr(self.bounds, "lb") else self.bounds
        return {
            "settings": self.get_params() | {"bounds": bounds},
            "names": self.param_names_,
            "parameters": self.params_,
            "stderrs": self.params_stderr_,
            "covariance_root": self._root,
            "converged": self.converged_,
        }

    def draw(self, gradients: bool = True) -> Any:
        """The graph of the fitted formula and its squared error, as `minigraph.draw` gives it."""
        self._check_fitted()
        with mg.Graph().as_default():
            x = traced.placeholder_for(_row_shape(self.design_))
            variables = [mg.Variable(p, name=_node_name(n)) for n, p in zip(*self._estimates()[:2])]
            prediction = traced.apply(self._function(self.design_.labels)[0], x, variables)
            y = mg.placeholder(mg.float64, [None], name="y")
            loss = mg.reduce_mean(mg.square(prediction - y), name="mse")
        return mg.draw(loss, gradients=gradients)


def _row_shape(design: Design) -> tuple[int, ...]:
    return () if len(design.labels) == 1 else (len(design.labels),)


def _node_name(name: str) -> str:
    return "".join(letter if letter.isalnum() else "_" for letter in name)


def _refuse_undefined(problem: Problem, point: Array) -> None:
    if problem.length(point) < math.inf:
        return
    row = int(np.argmax(np.nan_to_num(abs(problem.residuals(point)), nan=math.inf)))
    raise InvalidArgumentError(
        "The formula is NaN, infinite or far too large at every start. At the first, that is "
        f"{problem.data.place(row)}, where x is {problem.x[row]}. Give a start where it is defined."
    )


def _warnings(problem: Problem, end: End, evaluations: int) -> list[str]:
    def named(flags: Array) -> str:
        return listed(np.array(problem.parameters.names)[problem.free][flags].tolist())

    found = []
    if not end.finished:
        found.append(
            f"The fit stopped short after {evaluations:,} evaluations. Try a better start, or "
            "more max_evaluations."
        )
    if end.too_poor:
        found.append(
            "The fit has not converged: the best that was found is worse than a flat line. Check "
            "the formula, its bounds and its start."
        )
    if end.loose.any():
        found.append(
            f"The data do not determine {named(end.loose)} at this fit. Try another start, or a "
            "formula with fewer free parameters."
        )
    if end.on_bound.any():
        found.append(
            f"The fit ended with {named(end.on_bound)} on a bound, which the error bars take no "
            "account of."
        )
    return found
