"""One combination of fetches and fed tensors, and the path that each run of it takes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .. import primitives as p
from ..compiler.control import FIRST_ROOM
from ..compiler.generated import failed_node
from ..compiler.plan import Plan
from ..core.graph import Tensor, ancestors
from ..support.dask_values import on_dask
from ..support.errors import FAILURES, DivergenceError, InvalidArgumentError, ReplanNeeded, located
from . import feeds
from .entry import entry_maker
from .fetches import leaves, map_leaves
from .interpreted import divergence, interpret
from .plans import Choice, Context, Planner


class Call:
    def __init__(self, context: Context, fetches: Any, fed: Sequence[Tensor]) -> None:
        self.context, self.fetches, self.fed = context, fetches, fed
        self.wanted: list[Tensor] = leaves(fetches)
        self._flat = type(fetches) is list and fetches == self.wanted
        feeds.check_feedable(fed)
        cut = set(fed)
        needed = [x for x in ancestors([x.node for x in self.wanted], cut) if x not in cut]
        self._unfed = [x for x in needed if x.primitive is p.PLACEHOLDER]
        # An update starts from the stored value, even of a variable that is fed.
        updated = [x for y in needed if y.primitive.stateful for x in y.inputs]
        self._variables = {x for x in (*needed, *updated) if x.primitive is p.VARIABLE}
        self._planner = Planner(context, self.wanted, fed)
        self._returned = self._result_source()
        self.entry: Callable[..., Any] | None = None
        """The quick way in for values like the last. It goes to `look_up` for any others."""

    def look_up(self, *values: Any) -> Any:
        """Runs the call on any values."""
        with self.context.store.lock:
            values = self.converted(values)
            key = (self._planner, *[(type(x), x.shape, x.dtype) for x in values])
            entry = self.entry = self.context.entries.recall(key)
            if entry is None:
                if any(map(on_dask, values)):
                    return self.for_dask.run(values)
                plan, sizes, lasting = self.choose(values)
                if plan is None:
                    return self._interpret(values)
                entry = self._entry(plan, sizes, values)
                if lasting:
                    self.entry = self.context.entries.keep(key, entry)
            return entry(*values)

    @cached_property
    def for_dask(self) -> Any:
        from .dask_call import DaskCall

        return DaskCall(self.context, self.fetches, self.fed)

    def convert(self, at: int, value: Any) -> Any:
        return feeds.converted(self.fed[at], value)

    def converted(self, values: Sequence[Any]) -> tuple[Any, ...]:
        self.context.check_open()
        if len(values) != len(self.fed):
            names = ", ".join(repr(x.name) for x in self.fed)
            raise InvalidArgumentError(
                f"Expected a value for each of [{names}], got {len(values)}."
            )
        return tuple(map(feeds.converted, self.fed, values))

    def choose(self, values: Sequence[Any], runs: int = 1, regardless: bool = False) -> Choice:
        """The plan for converted values, on kernels if that many runs would repay them.

        There is none for a run that initialises variables, since that is seldom repeated.
        """
        context = self.context
        if self._unfed:
            for tensor, value in zip(self.fed, values):
                feeds.check_shape(tensor, value.shape)
            feeds.check_none_missing(self._unfed, self.fed)
        ready = context.store.initialised.issuperset(self._variables)
        if not (regardless or (context.compile and ready)):
            return Choice(None, (), False)
        try:
            choice = self._planner.choose(values)
        except FAILURES as error:
            self._learn_or_raise(error, values)
            return self.choose(values, runs, regardless)
        if not ready:
            self._planner.forget()
        if choice.plan is not None and context.may_switch:
            coming = runs * choice.plan.costs.at(*choice.sizes).saving
            context.consider_compiling(choice.plan, choice.sizes, coming)
        return choice

    def _entry(self, plan: Plan, sizes: Sequence[int], values: Sequence[Any]) -> Any:
        counting = self.context.may_switch and not plan.compiled
        make = entry_maker(tuple([(x.dtype, x.ndim > 0) for x in values]), self._returned, counting)
        saving = plan.costs.at(*sizes).saving if counting else 0
        return make(
            self, plan, saving, plan.runner(*sizes).bind(*sizes), *[x.shape for x in values]
        )

    def reconsider(self) -> None:
        """Sends the next run the long way, on which it may compile."""
        self.context.entries.clear()
        self.entry = None

    def _interpret(self, values: Sequence[Any]) -> Any:
        fed = {x: np.asarray(feeds.to_dtype_of(x, value)) for x, value in zip(self.fed, values)}
        for tensor, value in fed.items():
            feeds.check_shape(tensor, value.shape)
        try:
            results = interpret(self.wanted, fed, self.context.store, self.context.check_numerics)
        except DivergenceError as error:
            raise divergence(vars(error)["tensor"], fed, self.context.store) from None
        remaining = iter(results)
        return self.nested([next(remaining) if x.has_value else None for x in self.wanted])

    def failed(self, error: Exception, values: Sequence[Any]) -> Any:
        """A plan's run has raised `error`, and changed nothing."""
        self._learn_or_raise(error, values)
        return self.look_up(*values)

    def _learn_or_raise(self, error: Exception, values: Sequence[Any]) -> None:
        node, lessons = failed_node(error), self._planner.lessons
        if node is None:
            raise error
        if isinstance(error, DivergenceError):
            raise divergence(node.origin, dict(zip(self.fed, values)), self.context.store) from None
        if node.origin.primitive is p.ASSERT:
            lessons.assertion_failed = node.primitive is not p.ASSERT
            self._planner.forget()
            self.entry = None
            if lessons.assertion_failed:
                return
        if not isinstance(error, ReplanNeeded):
            raise located(error, node.origin) from None
        if node.origin.primitive is p.LOOP:
            lessons.room[node.origin] = 4 * lessons.room.get(node.origin, FIRST_ROOM)
        else:
            lessons.clipped.add(node.origin)
        self._planner.forget()
        self.entry = None

    def _result_source(self) -> str:
        places = iter(range(len(self.wanted)))
        items = [f"results[{next(places)}]" if x.has_value else "None" for x in self.wanted]
        if isinstance(self.fetches, Tensor):
            return items[0]
        return f"[{', '.join(items)}]" if self._flat else f"call.nested([{', '.join(items)}])"

    def flattened(self, result: Any) -> list[Any]:
        """The inverse of `nested`."""
        if isinstance(self.fetches, Tensor):
            return [result]
        return result if self._flat else leaves(result)

    def nested(self, values: Sequence[Any]) -> Any:
        """One value for each of `wanted`, in the structure of the fetches."""
        remaining = iter(values)
        return map_leaves(lambda _: next(remaining), self.fetches)
