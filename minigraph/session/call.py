"""One combination of fetches and fed tensors, and the quickest way to run it again.

A training step can take under a microsecond, so the checks around it have to be as cheap. Each
plan gets a generated `entry` function, which tests that the feeds are like last time's, takes the
lock, and calls the plan. Only when a test fails does `Call` go back to look for another plan.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..compiler.emit import define
from ..compiler.failures import FAILURES, divergence, failed_node, located
from ..compiler.plan import Plan
from ..compiler.program import Program
from ..compiler.specialise import Fed, SizeNeeded, specialise
from ..errors import DivergenceError, FailedPreconditionError, InvalidArgumentError
from ..graph import Operation, Tensor
from ..traversal import ancestors
from . import feeds
from .fetches import leaves, map_leaves
from .heat import Heat, Meter
from .store import Store

MAX_PLANS = 128


@dataclass
class Context:
    """What the calls of one Session share."""

    check_numerics: bool
    kernels: str
    store: Store = field(default_factory=Store)
    plans: "OrderedDict[Any, _Ready]" = field(default_factory=OrderedDict)
    closed: bool = False

    def check_open(self) -> None:
        if self.closed:
            raise FailedPreconditionError(
                "This Session is closed, and its variables are gone. Do the work inside its `with` "
                "block, or make a new Session and initialise or restore the variables."
            )


class _Ready(NamedTuple):
    plan: Plan
    meter: Meter
    entry: Callable[..., Any]
    finds: Tensor | None = None
    """If set, the plan only finds the value of this tensor, which decides a shape."""


class Call:
    def __init__(self, context: Context, fetches: Any, fed: Sequence[Tensor]) -> None:
        self.context, self.fetches, self.fed = context, fetches, fed
        self.wanted: list[Tensor] = leaves(fetches)
        self._flat = type(fetches) is list and fetches == self.wanted
        feeds.check_feedable(fed)
        self._heat = Heat(context.kernels)
        self.entry: Callable[..., Any] = self.replan
        """Takes the fed values in order, and returns the fetches' values."""

    def replan(self, *values: Any) -> Any:
        with self.context.store.lock:
            values = self.converted(values)
            ready, lasting = self._ready(values)
            if lasting:
                self.entry = ready.entry
            result = ready.entry(*values)
            self.context.store.initialised.update(x.origin for x, _ in ready.plan.program.updates)
            return result

    def converted(self, values: Sequence[Any]) -> tuple[Any, ...]:
        self.context.check_open()
        if len(values) != len(self.fed):
            names = ", ".join(repr(x.name) for x in self.fed)
            raise InvalidArgumentError(
                f"Expected a value for each of [{names}], got {len(values)}."
            )
        return tuple(map(feeds.converted, self.fed, values))

    def plan(self, values: Sequence[Any], coming_runs: int = 0) -> tuple[Plan, bool]:
        """The plan for these values, and whether it serves for any others of their shapes.

        If it is about to run often enough to pay for kernels, it moves to them now.
        """
        with self.context.store.lock:
            values = self.converted(values)
            ready, lasting = self._ready(values)
            if coming_runs and self.warm(ready.meter, ready.plan, coming_runs):
                ready, lasting = self._ready(values)
        return ready.plan, lasting

    def warm(self, meter: Meter, plan: Plan, coming_runs: int = 0) -> bool:
        changed = self._heat.warms(meter, plan, coming_runs)
        if changed:
            self.entry = self.replan
        return changed

    def _ready(self, values: Sequence[Any]) -> tuple[_Ready, bool]:
        plans = self.context.plans
        kinds = tuple([Fed(value.shape, value.dtype) for value in values])
        found: tuple[Any, ...] = ()
        sizes: dict[Tensor, Any] = {}
        while True:
            meter = self._heat.meter(kinds, found)
            key = (self, meter.hot, kinds, found)
            ready, lasting = (
                (plans.pop(key), True) if key in plans else self._compile(kinds, sizes, meter)
            )
            if lasting:
                plans[key] = ready
                if len(plans) > MAX_PLANS:
                    plans.popitem(last=False)
            if ready.finds is None:
                return ready, lasting and not sizes
            size = sizes[ready.finds] = ready.entry(*values)
            found += (size.shape, size.tobytes())

    def _compile(
        self, kinds: Sequence[Fed], sizes: dict[Tensor, Any], meter: Meter
    ) -> tuple[_Ready, bool]:
        store, fed = self.context.store, dict(zip(self.fed, kinds))
        for tensor, kind in fed.items():
            feeds.check_shape(tensor, kind.shape)
        tensors = ancestors(self.wanted, stop_at=fed)
        unfed = (x for x in tensors if x.primitive is p.PLACEHOLDER and x not in fed)
        feeds.check_none_missing(unfed, fed)
        finds = None
        try:
            program = specialise(
                tensors, self.wanted, fed, sizes, store, self.context.check_numerics
            )
        except SizeNeeded as need:
            program, finds = need.program, need.tensor
        store.check_initialised(x.origin for x in program.stored if x.primitive is p.VARIABLE)
        # A plan that initialises a variable, or knows that one is not, is true only this once.
        consulted = [x.inputs[0] for x in tensors if x.primitive is p.INITIALIZED_VALUE]
        lasting = store.initialised.issuperset(
            [*consulted, *(x.origin for x, _ in program.updates)]
        )
        plan = Plan(program, hot=meter.hot and lasting and finds is None)
        if meter.hot:
            meter.kernels.add(hash(tuple(region.source for region in plan.regions)))
        return _Ready(plan, meter, self._entry(plan, meter, kinds, finds), finds), lasting

    def _entry(
        self, plan: Plan, meter: Meter, kinds: Sequence[Fed], finds: Tensor | None
    ) -> Callable[..., Any]:
        names = [f"x{at}" for at in range(len(kinds))]
        arguments = ", ".join(names)
        namespace = {
            "call": self,
            "fabs": math.fabs,
            "FAILURES": FAILURES,
            "lock": self.context.store.lock,
            "meter": meter,
            "ndarray": np.ndarray,
            "plan": plan,
            "run": plan.run,
            "explained": partial(_explained, plan.program),
            "nested": self.nested,
        }
        lines = []
        for name, tensor, kind in zip(names, self.fed, kinds):
            namespace[f"convert_{name}"] = partial(feeds.converted, tensor)
            namespace[f"dtype_{name}"] = np.dtype(kind.dtype.name)
            namespace[f"scalar_{name}"] = kind.dtype.type
            lines += feeds.guard(name, kind)
        lines += [
            "with lock:",
            "    try:",
            f"        results = run({arguments})",
            "    except FAILURES as error:",
            f"        raise explained(error, [{arguments}]) from None",
        ]
        if self._heat.counting and not meter.hot and finds is None:
            lines += [
                f"    meter.saving += {plan.saving}",
                f"    if meter.saving > {plan.price}: call.warm(meter, plan)",
            ]
        lines += [f"return {self._result_source() if finds is None else 'results[0]'}"]
        # The loop runs once. It lets every guard leave by `break`, for the one call of `replan`.
        body = "\n        ".join(["while True:", *lines])
        source = f"def entry({arguments}):\n    {body}\n    return call.replan({arguments})"
        entry: Callable[..., Any] = define(source, "entry", namespace)
        return entry

    def _result_source(self) -> str:
        places = iter(range(len(self.wanted)))
        items = [
            "None" if isinstance(x, Operation) else f"results[{next(places)}]" for x in self.wanted
        ]
        if isinstance(self.fetches, Tensor):
            return items[0]
        return f"[{', '.join(items)}]" if self._flat else f"nested([{', '.join(items)}])"

    def flattened(self, result: Any) -> list[Any]:
        """The inverse of `nested`."""
        if isinstance(self.fetches, Tensor):
            return [result]
        return result if self._flat else leaves(result)

    def nested(self, values: Sequence[Any]) -> Any:
        """One value for each of `wanted`, in the structure of the fetches."""
        remaining = iter(values)
        return map_leaves(lambda _: next(remaining), self.fetches)


def _explained(program: Program, error: Exception, values: Sequence[Any]) -> Exception:
    node = failed_node(error)
    if node is None:
        return error
    if isinstance(error, DivergenceError):
        return divergence(node, program, lambda probe: Plan(probe, hot=False).run(*values))
    return located(error, node.origin)
