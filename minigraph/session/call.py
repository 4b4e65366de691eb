"""One combination of fetches and fed tensors, and the path that each run of it takes."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from .. import primitives as p
from ..compiler.cache import Choice, PlanCache, Query
from ..compiler.plan import Plan
from ..compiler.program import Replan
from ..core import Operation, Tensor
from ..core.errors import InvalidArgumentError, UnsupportedError
from ..core.graph import ancestors
from ..ops.graphs import node_of
from ..support.dask_values import on_dask
from ..support.errors import DivergenceError
from ..support.nests import leaves, map_leaves
from . import feeds
from .entry import entry_maker
from .interpreted import divergence, interpret
from .store import VariableStore


class Call(Query):
    """Unless it may `compile`, every run is on the interpreter."""

    def __init__(
        self, plans: PlanCache, compile: bool, fetches: Any, fed: Sequence[Tensor]
    ) -> None:
        super().__init__(leaves(fetches), fed)
        self.plans, self.compile, self.fetches = plans, compile, fetches
        self.store = cast(VariableStore, plans.state)
        self._flat = type(fetches) is list and fetches == self.wanted
        feeds.check_feedable(fed)
        cut = set(fed)
        needed = [x for x in ancestors(map(node_of, self.wanted), cut) if x not in cut]
        self._unfed = [x for x in needed if x.primitive is p.PLACEHOLDER]
        # An update starts from the stored value, even of a variable that is fed.
        self._variables = {y for x in needed for y in (x.variable, *x.writes) if y is not None}
        plans.queries.add(self)

    def look_up(self, *values: Any) -> Any:
        """Runs the call on any values. `entry` comes here for those that are not like the last."""
        with self.store.lock:
            values = self.converted(values)
            key = (self.key, *[(type(x), x.shape, x.dtype) for x in values])
            entry = self.entry = self.plans.entries.recall(key)
            if entry is None:
                plan, sizes, by_shapes_alone = self.choose(values)
                if plan is None or any(map(on_dask, values)):
                    return self._run_directly(plan, sizes, values)
                entry = self._entry(plan, sizes, values)
                if by_shapes_alone:
                    self.entry = self.plans.entries.keep(key, entry)
            return entry(*values)

    def converted(self, values: Sequence[object]) -> tuple[Any, ...]:
        self.store.check_open()
        if len(values) != len(self.fed):
            names = ", ".join(repr(x.name) for x in self.fed)
            raise InvalidArgumentError(
                f"Expected a value for each of [{names}], got {len(values)}."
            )
        return tuple(map(feeds.converted, self.fed, values))

    @cached_property
    def _dask_query(self) -> Query:
        from .on_dask import DaskQuery

        return DaskQuery(self.wanted, self.fed, self.store)

    def _query(self, values: Sequence[Any]) -> Query:
        return self._dask_query if any(map(on_dask, values)) else self

    def choose(self, values: Sequence[Any], runs: int = 1, insist: bool = False) -> Choice:
        """The plan for converted values, on kernels if that many runs would repay them.

        Without `insist` there is none for a run that initialises variables, as few are repeated.
        """
        for tensor, value in zip(self.fed, values):
            feeds.check_shape(tensor, value.shape)
        feeds.check_none_missing(self._unfed, self.fed)
        query, ready = self._query(values), self.store.initialised.issuperset(self._variables)
        worth_planning = self.compile and (ready or query is not self)
        if not (worth_planning or insist):
            return Choice()
        if self.resting and query is self and runs == 1 and not insist:
            self.resting -= 1
            return Choice()
        choice = self.plans.lookup(query, values, runs)
        if not ready:
            query.key = object()  # The plan holds only while these variables have no values.
        return choice

    def _entry(self, plan: Plan, sizes: Sequence[int], values: Sequence[Any]) -> Callable[..., Any]:
        counting = self.plans.may_compile and not plan.compiled
        kinds = tuple([(x.dtype, x.ndim > 0) for x in values])
        make = entry_maker(kinds, self._result_source, counting, bool(self.hints))
        saving = plan.costs.at(*sizes).saving if counting else 0
        run = plan.runner(*sizes).bind(*sizes)
        return make(self, plan, saving, run, *[x.shape for x in values])

    def _run_directly(self, plan: Plan | None, sizes: Sequence[int], values: Sequence[Any]) -> Any:
        """On the interpreter or on Dask, where an entry would save nothing."""
        query = self._query(values)
        if plan is None and query is not self:
            raise UnsupportedError(
                "This run cannot take a Dask array, since it needs the interpreter: either the "
                "Session has compile=False, it calls py_func, or a shape inside a loop or a branch "
                "depends on a value. If the data fits in memory, feed value.compute()."
            )
        try:
            if plan is None:
                fed = {x: np.asarray(feeds.to_dtype_of(x, y)) for x, y in zip(self.fed, values)}
                results: Sequence[Any] = interpret(self.wanted, fed, self.store, self.plans.guard)
            else:
                results = query.run_plan(plan, sizes, values)
                plan.missed_savings += plan.costs.at(*sizes).saving
        except (Replan, DivergenceError) as error:
            return self.failed(error, values)
        query.lease -= 1
        return self.nested(results)

    def failed(self, error: Replan | DivergenceError, values: Sequence[Any]) -> Any:
        """A run has raised `error`, and changed nothing."""
        if isinstance(error, DivergenceError):
            raise divergence(error, dict(zip(self.fed, values)), self.store) from None
        self.plans.replan(self._query(values), error)
        return self.look_up(*values)

    @cached_property
    def _result_source(self) -> str:
        items = self.nested(f"results[{at}]" for at in range(len(self.wanted)))
        if isinstance(self.fetches, Tensor | Operation):
            return str(items)
        return f"[{', '.join(map(str, items))}]" if self._flat else "call.nested(results or ())"

    def flattened(self, result: Any) -> list[Any]:
        """The inverse of `nested`."""
        if isinstance(self.fetches, Tensor | Operation):
            return [] if result is None else [result]
        return [x for x in (result if self._flat else leaves(result)) if x is not None]

    def nested(self, values: Iterable[Any]) -> Any:
        """A value for each fetched tensor, in the structure of the fetches. Operations get None."""
        rest = iter(values)
        return map_leaves(lambda x: next(rest) if isinstance(x, Tensor) else None, self.fetches)
