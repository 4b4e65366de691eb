"""The estimator for any formula, written as text or as a function of tensors."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

import minigraph as mg
from minigraph.support.errors import InvalidArgumentError

from ..checks import Array, listed, one_of, whole_number
from ..columns import Source
from ..data import Data, Dataset
from ..design import Design, Matrix
from ..estimator import Estimator
from ..formula import columns_in, parse, refuse_pi
from ..inputs import Targets, choose_features
from ..summary import Estimates, Quality
from . import parameters, traced
from .descent import Minimizer, Solution
from .parameters import Bounds, ParameterValues
from .problem import Problem
from .profiles import Profile
from .robust import LOSSES, RobustFit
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
        refuse_pi([self.f], source.names)
        names = [x for x in self.possible_columns() if x in source and x in (self.features or [x])]
        groups = list(parse(self.f).groups(names).values())
        if not names + groups:
            raise InvalidArgumentError(f"The formula names no column of {listed(source.names)}.")
        for name in columns_in(groups, source.names):
            source.count_as_category(name)
        for name in names:
            source.numbers(source.column(name), f"Column {name!r}, outside [brackets],")
        return choose_features(source, targets, list(dict.fromkeys(names + groups)))

    def possible_columns(self) -> list[str]:
        """The formula's names, less those that a dict among the settings shows to be parameters."""
        dicts = [x for x in (self.p0, self.bounds, self.fixed) if isinstance(x, Mapping)]
        return [name for name in parse(str(self.f)).names if not any(name in x for x in dicts)]

    def _function(self, design: Design) -> tuple[traced.Formula, list[str]]:
        """The formula as a function of x and the parameters, and their names."""
        if not isinstance(self.f, str):
            return self.f, parameters.names_of(self.f, self.p0)
        groups, names = parse(self.f).groups(design.columns), []
        for name in parse(self.f).names:
            if name in groups:
                names += [_for_level(name, level) for level in design.categories[groups[name]]]
            elif name not in design.columns:
                names.append(name)
        return partial(_from_text, self.f, design, names), names

    def _fit(self, data: Dataset, design: Design, known: bool) -> Quality:
        assert isinstance(data, Data)
        one_of("loss", self.loss, ("squared", *LOSSES))
        f, names = self._function(design)
        settings = parameters.checked(names, self.p0, self.bounds, self.fixed)
        problem = Problem(traced.trace(f, data.X.shape[1], len(names)), data, settings)
        if problem.rows < (count := len(problem.start)):
            raise InvalidArgumentError(f"{count} parameters need over {problem.rows} sample(s).")
        minimizer = Minimizer(whole_number("max_evaluations", self.max_evaluations, 1))
        end, twin = search(minimizer, problem)
        if end.norm == math.inf:
            row = int(np.nan_to_num(abs(problem.evaluate(end.point)[0]), nan=math.inf).argmax())
            raise InvalidArgumentError(
                "The formula is NaN or far too large at every start: at the first, where x is "
                f"{problem.x[row]} {data.place(row)}. Give a start where it is defined."
            )
        robust = None if self.loss == "squared" else RobustFit(minimizer, problem, end, self.loss)
        if robust:
            end, twin = robust.solution, twin if twin is None else robust.descend(twin).point

        self.converged_, self.n_iter_ = end.converged, self.max_evaluations - minimizer.left
        mse, rank = (end.norm * problem.unit) ** 2 / problem.rows, len(end.svd.values)
        quality = Quality.of(data.stats, mse, rank, known, centred=True)
        quality.warnings.extend(_warnings(problem, end, twin, self.n_iter_))
        quality = robust.adjusted(quality) if robust else quality
        if isinstance(self.f, str):
            columns = listed(design.features)
            quality.notes.append(f"Columns: {columns}. Parameters: {listed(names, most=60)}.")
        factor, null = np.zeros((len(names), rank)), np.zeros(len(names))
        factor[problem.free] = end.svd.inverse * (quality.noise / problem.unit)
        stderrs, values = np.hypot.reduce(factor, axis=1), problem.whole(end.point)
        if not end.converged:
            stderrs[np.flatnonzero(problem.free)[end.undetermined | end.overflowing]] = np.nan
            null[problem.free] = end.svd.null_direction / problem.unit * problem.rows**0.5
        # The rows are copied, since the user may change them before the intervals are asked for.
        rows = (robust.pseudo if robust else data).take(np.arange(problem.rows))
        profile = Profile(f, rows, problem.parameters._replace(start=values), stderrs, quality)
        self._adopt(Estimates(names, values.copy(), stderrs, factor, null, profile))
        return quality

    def _adopt(self, estimates: Estimates) -> None:
        self.param_names_, self.params_, self.params_stderr_ = estimates[:3]
        self._estimates = estimates

    @property
    def covariance_(self) -> Array:
        factor, unknown = np.asarray(self._estimates.factor), np.isnan(self.params_stderr_)
        return np.where(unknown | unknown[:, None], np.nan, factor @ factor.T)

    def _predict(self, X: Matrix) -> Array:
        return traced.values(self._function(self.design_)[0], X, self.params_)

    def _jacobians(self, X: Matrix) -> Iterable[Array]:
        with np.errstate(all="ignore"):
            curve = traced.trace(self._function(self.design_)[0], X.shape[1], len(self.params_))
            return [curve(traced.as_fed(X), self.params_)[1:].T]

    def draw(self, gradients: bool = True) -> Any:
        """The graph of the formula and its squared error, as `minigraph.draw` gives it."""
        self._check_fitted()
        with mg.Graph().as_default():
            x = traced.placeholder_for(len(self.design_.parts))
            names = (re.sub(r"\W", "_", name) for name in self.param_names_)
            variables = [mg.Variable(value, name=name) for name, value in zip(names, self.params_)]
            prediction = traced.apply(self._function(self.design_)[0], x, variables)
            y = mg.placeholder(mg.float64, [None], name="y")
            loss = mg.reduce_mean(mg.square(prediction - y), name="mse")
        return mg.draw(loss, gradients=gradients)


def _for_level(name: str, level: str) -> str:
    return f"{name.partition('[')[0]}[{level}]"


def _from_text(
    text: str, design: Design, names: list[str], x: mg.Tensor, *values: mg.Tensor
) -> mg.Tensor:
    features = mg.unstack(x, axis=1) if len(design.parts) > 1 else [x]
    tensors = dict(zip(design.labels + names, [*features, *values]))
    for name, column in parse(text).groups(design.columns).items():
        tensors[name] = tensors[_for_level(name, design.categories[column][0])]
        for level in design.categories[column][1:]:
            value = tensors[_for_level(name, level)]
            tensors[name] = mg.where(tensors[f"{column}[{level}]"] > 0, value, tensors[name])
    return parse(text).build(tensors)


def _warnings(problem: Problem, end: Solution, twin: Array | None, count: int) -> Iterator[str]:
    def named(flags: Array) -> str:
        return listed(list(compress(problem.names, flags)))

    if end.overflowing:
        yield (
            "The fit has not converged: a parameter is at the limit of float64. If x is far from "
            "zero, as a year is, subtract one of its values, as in a*exp(k*(Year - 2000))."
        )
    elif not end.finished:
        yield f"The fit stopped short after {count:,} evaluations. Try a better start."
    if end.undetermined.any() and not end.overflowing:
        cure = "Try another start, or a formula with fewer free parameters."
        yield f"The data do not determine {named(end.undetermined)} at this fit. {cure}"
    if end.norm > problem.flat * (1 + 1e-6) + problem.rounding:
        yield "The best fit is worse than a flat line. Check the formula, its bounds and its start."
    if end.on_bound.any():
        yield f"The fit ended with {named(end.on_bound)} on a bound, which standard errors ignore."
    if twin is not None:
        values = ", ".join(f"{name} = {value:.5g}" for name, value in zip(problem.names, twin))
        yield f"The fit is as good with {values:.400}. To choose, give a start or bounds."
