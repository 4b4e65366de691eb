"""The estimator for any formula, written as text or as a function of tensors."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.support.errors import InvalidArgumentError

from ..checks import Array, listed, one_of, whole_number
from ..columns import Source
from ..data import Data, Dataset
from ..design import Design, Matrix
from ..estimator import Estimator
from ..formula import parse
from ..inputs import Targets, choose_features
from ..summary import Estimates, Quality
from . import parameters, robust, traced
from .descent import Minimizer, Solution, assess
from .parameters import Bounds, ParameterValues
from .problem import Problem
from .search import search


@dataclass(repr=False, eq=False)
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

    f: Callable[..., Any] | str
    p0: ParameterValues | None = None
    _: KW_ONLY
    bounds: Bounds | None = None
    fixed: Mapping[str, float] | None = None
    loss: str = "squared"
    max_evaluations: int = 10_000
    features: Sequence[str] | None = None
    missing: str = "raise"

    def _choose_features(self, source: Source, targets: Targets) -> tuple[list[str], list[str]]:
        if not isinstance(self.f, str):
            return super()._choose_features(source, targets)
        names = self.possible_columns()
        columns = [name for name in names if name in source and name in (self.features or names)]
        if not columns:
            raise InvalidArgumentError(
                f"The formula {self.f!r:.80} names no column. The table has {listed(source.names)}."
            )
        for name in columns:
            source.numbers(source.column(name), f"Column {name!r}")
        return choose_features(source, targets, columns)

    def possible_columns(self) -> list[str]:
        """The formula's names, less those that a dict among the settings shows to be parameters."""
        dicts = [x for x in (self.p0, self.bounds, self.fixed) if isinstance(x, Mapping)]
        return [name for name in parse(str(self.f)).names if not any(name in x for x in dicts)]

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

    def _fit(self, data: Dataset, design: Design, known: bool) -> Quality:
        assert isinstance(data, Data)
        one_of("loss", self.loss, ("squared", *robust.LOSSES))
        f, names = self._function(design.labels)
        given = parameters.checked(names, self.p0, self.bounds, self.fixed)
        shape = data.X.shape if len(design.parts) > 1 else data.y.shape
        problem = Problem(traced.trace(f, len(names), shape), data, given)
        if problem.rows < (count := len(problem.start)):
            raise InvalidArgumentError(f"{count} parameters need over {problem.rows} sample(s).")

        minimizer = Minimizer(whole_number("max_evaluations", self.max_evaluations, 1))
        end = search(minimizer, problem) if count else assess(problem, problem.start, True)
        _refuse_undefined(problem, end.point)
        noise = None
        if self.loss != "squared" and count:
            end, noise = robust.fit(minimizer, problem, end, self.loss)

        mse, rank = (end.norm * problem.unit) ** 2 / problem.rows, end.factor.shape[1]
        warnings = _warnings(problem, end, minimizer.evaluations)
        quality = Quality.of(data.stats, mse, rank, warnings, known=known)
        if noise is not None:
            noise = quality.noise if known else noise * problem.unit
            scatter = quality.residual_stderr if known else noise * data.stats.mean_weight**0.5
            quality = replace(quality, noise=noise, residual_stderr=scatter, aic=math.nan)
        factor = np.zeros((len(names), rank))
        factor[problem.free] = end.factor * (quality.noise / problem.unit)
        stderrs = np.hypot.reduce(factor, axis=1)
        stderrs[np.flatnonzero(problem.free)[end.undetermined]] = np.nan
        self._adopt(Estimates(names, problem.whole(end.point), stderrs, factor))
        self.converged_, self.n_iter_ = end.converged, minimizer.evaluations
        return quality

    def _adopt(self, estimates: Estimates) -> None:
        self.param_names_, self.params_, self.params_stderr_, factor = self._estimates = estimates
        assert factor is not None
        unknown = np.isnan(estimates.stderrs)
        self.covariance_ = np.where(unknown | unknown[:, None], np.nan, factor @ factor.T)

    def _predict(self, X: Matrix) -> Array:
        f, _ = self._function(self.design_.labels)
        return traced.values(f, traced.as_fed(X), self.params_)

    def _jacobians(self, X: Matrix) -> Iterable[Array]:
        f, x = self._function(self.design_.labels)[0], traced.as_fed(X)
        curve = traced.curve_on(traced.trace(f, len(self.params_), x.shape), x)
        with np.errstate(all="ignore"):
            return [curve(self.params_)[1:].T]

    def draw(self, gradients: bool = True) -> Any:
        self._check_fitted()
        with mg.Graph().as_default():
            x = traced.placeholder_for((count,) if (count := len(self.design_.parts)) > 1 else ())
            names = (re.sub(r"\W", "_", name) for name in self.param_names_)
            variables = [mg.Variable(value, name=name) for name, value in zip(names, self.params_)]
            prediction = traced.apply(self._function(self.design_.labels)[0], x, variables)
            y = mg.placeholder(mg.float64, [None], name="y")
            loss = mg.reduce_mean(mg.square(prediction - y), name="mse")
        return mg.draw(loss, gradients=gradients)


def _refuse_undefined(problem: Problem, point: Array) -> None:
    if problem.norm(point) < math.inf:
        return
    row = int(np.argmax(np.nan_to_num(abs(problem.evaluate(point)[0]), nan=math.inf)))
    raise InvalidArgumentError(
        "The formula is NaN, infinite or far too large at every start. At the first, that is "
        f"{problem.data.place(row)}, where x is {problem.x[row]}. Give a start where it is defined."
    )


def _warnings(problem: Problem, end: Solution, evaluations: int) -> list[str]:
    def named(flags: Array) -> str:
        return listed(np.array(problem.parameters.names)[problem.free][flags].tolist())

    problems = {
        f"The fit stopped short after {evaluations:,} evaluations. Try a better start, or more "
        "max_evaluations.": not end.finished,
        "The fit has not converged: the best that was found is worse than a flat line. Check the "
        "formula, its bounds and its start.": end.too_poor,
        f"The data do not determine {named(end.undetermined)} at this fit. Try another start, or a "
        "formula with fewer free parameters.": end.undetermined.any(),
        f"The fit ended with {named(end.on_bound)} on a bound, which the error bars take no "
        "account of.": end.on_bound.any(),
    }
    return [message for message, applies in problems.items() if applies]
