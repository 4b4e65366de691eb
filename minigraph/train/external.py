"""Minimising with SciPy: L-BFGS-B by default, and any other method of `scipy.optimize.minimize`."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..core import Array, Tensor, Variable
from ..core.context import session_or_default
from ..core.dtypes import float64
from ..core.errors import DTypeError, InvalidArgumentError, ShapeError, refuse
from ..ops.arrays import concat, reshape
from ..ops.collecting import GraphKeys
from ..ops.derivatives import jacobian
from ..ops.gradients import gradients
from ..ops.graphs import name_scope
from ..ops.math import cast
from ..ops.reductions import reduce_sum
from ..session import Session, feeds
from ..session.fetches import as_tensor
from ..support.arguments import listed
from ..support.errors import DivergenceError
from ..support.extras import require

# SciPy only warns when a method cannot keep to what it was given.
_TAKE_CONSTRAINTS = ("slsqp", "trust-constr", "cobyla", "cobyqa")
_TAKE_BOUNDS = (*_TAKE_CONSTRAINTS, "l-bfgs-b", "tnc", "nelder-mead", "powell")
_SET_HERE = {
    "bounds": "var_to_bounds",
    "constraints": "equalities and inequalities",
    "callback": "minimize()'s step_callback",
    "jac": "custom_gradient",
}


class ScipyOptimizerInterface:
    """Minimises `loss` over `var_list`, by default the trainable variables.

    `equalities` are held at 0 and `inequalities` at 0 or above. `var_to_bounds` gives variables a
    (low, high) pair. Other arguments, such as `method` and `options`, go to SciPy.
    """

    def __init__(
        self,
        loss: Tensor,
        var_list: Any = None,
        equalities: Sequence[Tensor] | None = None,
        inequalities: Sequence[Tensor] | None = None,
        var_to_bounds: Mapping[Variable, Any] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        if not isinstance(loss, Tensor):
            raise DTypeError(f"The loss must be a tensor, not {loss!r}.")
        for name in _SET_HERE.keys() & optimizer_kwargs:
            raise InvalidArgumentError(f"In place of `{name}`, use {_SET_HERE[name]}.")
        self._loss, self._variables = loss, _variables(loss, var_list)
        self._bounds = _bounds(self._variables, var_to_bounds) if var_to_bounds else None
        with name_scope("ScipyOptimizer", values=[loss]):
            self._total = reduce_sum(loss)
            found = gradients(loss, self._variables)
            if all(gradient is None for gradient in found):
                raise InvalidArgumentError(
                    f"The loss has no gradient by any of the variables.{loss.built_at}"
                )
            parts = [v.filled(0) if g is None else g for v, g in zip(self._variables, found)]
            self._gradient = concat([cast(reshape(g, [-1]), float64) for g in parts], 0)
            self._constraints = [
                (kind, *self._with_slopes(reshape(constraint, [-1])))
                for kind, constraints in [("eq", equalities), ("ineq", inequalities)]
                for constraint in listed(constraints)
            ]
        self.optimizer_kwargs = {"method": "SLSQP" if self._constraints else "L-BFGS-B"}
        self.optimizer_kwargs |= optimizer_kwargs
        method = self.optimizer_kwargs["method"]
        for given, able in [(self._constraints, _TAKE_CONSTRAINTS), (self._bounds, _TAKE_BOUNDS)]:
            if given and isinstance(method, str) and method.lower() not in able:
                raise InvalidArgumentError(
                    f'{method} would ignore these bounds or constraints. Use method="SLSQP".'
                )

    def _with_slopes(self, values: Tensor) -> tuple[Tensor, Tensor]:
        blocks = [
            reshape(jacobian(values, v), [values.size_along(0), math.prod(v.sizes)])
            for v in self._variables
        ]
        return cast(values, float64), concat([cast(block, float64) for block in blocks], 1)

    def minimize(
        self,
        session: Session | None = None,
        feed_dict: Mapping[Any, Any] | None = None,
        fetches: Any = None,
        step_callback: Callable[[Array], Any] | None = None,
        loss_callback: Callable[..., Any] | None = None,
        **run_kwargs: Any,
    ) -> Any:
        """Run to the end, store the variables, and return SciPy's `OptimizeResult`.

        `loss_callback(*fetches)` is called at each evaluation, and `step_callback(vector)` after
        each step. After an error or Ctrl-C, the variables hold the last finished step.
        """
        refuse("minimize", **run_kwargs)
        optimize = require("scipy.optimize", "ScipyOptimizerInterface")
        sess, split = session_or_default(session), _splitter(self._variables)
        fed = {
            (tensor := as_tensor(key, sess.graph, "key of the feeds")): feeds.converted(tensor, x)
            for key, x in feeds.unnested(feed_dict).items()
        }

        def function(fetches: Any) -> Callable[[Array], Any]:
            """The variables are fed, so an evaluation is one call of a plan, and stores nothing."""
            step = sess.make_callable(fetches, [*self._variables, *fed])
            return lambda x: step(*split(x), *fed.values())

        start = np.concatenate([np.ravel(x) for x in sess.run(self._variables)], dtype=float64)
        evaluate = function([self._total, self._gradient, *listed(fetches)])
        reached, too_high = start, None

        def objective(x: Array) -> tuple[float, Array]:
            nonlocal too_high
            loss, gradient, *fetched = evaluate(x)
            if loss_callback:
                loss_callback(*fetched)
            if not (math.isfinite(loss) and np.isfinite(gradient).all()):
                if too_high is None:
                    raise self._divergence("at the start, so no variable was changed")
                # On a NaN, SciPy's line searches give up or report success. From this they retreat.
                return too_high, np.zeros_like(gradient)
            if too_high is None:
                too_high = float(loss) + abs(float(loss)) + 1
            return float(loss), gradient

        def stepped(x: Array, *_: Any) -> None:
            nonlocal reached
            if self._bounds and len(x) < len(reached):
                # COBYLA leaves out the values that their bounds fix.
                x, free = self._bounds[0].copy(), x
                x[self._bounds[0] < self._bounds[1]] = free
            reached = x.copy() if np.isfinite(x).all() else reached
            if step_callback:
                step_callback(x)

        constraints = [
            {"type": kind, "fun": function(values), "jac": function(slopes)}
            for kind, values, slopes in self._constraints
        ]
        try:
            result = optimize.minimize(
                objective,
                start,
                jac=True,
                bounds=self._bounds and optimize.Bounds(*self._bounds),
                constraints=constraints,
                callback=stepped,
                **self.optimizer_kwargs,
            )
            if result.fun == too_high and not math.isfinite(evaluate(result.x)[0]):
                reached = start
                raise self._divergence("where SciPy stopped, so no variable was changed")
            reached = result.x if np.isfinite(result.x).all() else reached
        finally:
            sess.load(dict(zip(self._variables, split(reached))))
        return result

    def _divergence(self, where: str) -> DivergenceError:
        return DivergenceError(
            f"The loss or its gradient is NaN or infinite {where}. Look for NaN in the data, or "
            f"start from other values.{self._loss.built_at}"
        )


def _splitter(variables: list[Variable]) -> Callable[[Array], list[Array]]:
    """From SciPy's one vector to the variables' values. To be quick, it reuses the same views."""
    ends = [0, *accumulate(math.prod(v.sizes) for v in variables)]
    copies = {v.dtype: np.empty(ends[-1], v.dtype) for v in variables}
    views = [copies[v.dtype][a:b].reshape(v.sizes) for v, a, b in zip(variables, ends, ends[1:])]

    def split(x: Array) -> list[Array]:
        for copy in copies.values():
            copy[:] = x
        return views

    return split


def _variables(loss: Tensor, var_list: Any) -> list[Variable]:
    if var_list is None:
        trainable = loss.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        var_list = [v for v in trainable if v.dtype.kind == "f"]
    variables: list[Any] = [var_list] if isinstance(var_list, Tensor) else list(var_list)
    for v in variables:
        if not isinstance(v, Variable) or v.dtype.kind != "f":
            raise DTypeError(f"var_list is a list of float Variables, but it has {v!r}.")
    return list(dict.fromkeys(variables))


def _bounds(variables: list[Variable], given: Mapping[Variable, Any]) -> tuple[Array, ...]:
    """The lowest and the highest vector."""
    for stray in given.keys() - set(variables):
        raise InvalidArgumentError(f"{stray!r} has bounds, but is not among the variables.")
    pairs = []
    for v in variables:
        try:
            low, high = given.get(v, (None, None))
            sides = [(low, -np.inf), (high, np.inf)]
            ends = [np.where(np.equal(x, np.array(None)), end, x) for x, end in sides]
            pairs.append([np.broadcast_to(np.asarray(x, float64), v.sizes).ravel() for x in ends])
        except (TypeError, ValueError):
            raise ShapeError(
                f"The bounds of {v.name!r} are a (low, high) pair of numbers, None, or arrays that "
                f"broadcast to {v.shape}, not {given[v]!r}."
            ) from None
        if not (pairs[-1][0] <= pairs[-1][1]).all():
            raise InvalidArgumentError(f"A low bound of {v.name!r} is above its high bound.")
    return tuple(map(np.concatenate, zip(*pairs)))
