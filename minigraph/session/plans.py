"""Finds or makes the plan for some fed values, and decides when a plan is worth compiling.

A plan starts as NumPy code, and moves to kernels once the time that they would have saved has
reached their price. Like renting skis until the rent equals their price, that is at worst about
twice as slow as the better choice. A large plan pays in instalments, so that no run stalls.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..compiler.plan import Plan
from ..compiler.program import CannotPlan
from ..compiler.sizes import Name, NumberNeeded
from ..compiler.specialise import Fed, Lessons, SizeNeeded, Specialiser
from ..core.graph import Tensor
from ..support.errors import FAILURES, FailedPreconditionError
from ..support.extras import installed
from ..support.recent import Recent
from . import feeds
from .store import Store

MAX_PLANS, _MOST_ENTRIES = 128, 2048
# After so many batch sizes that needed a plan of their own, no more are tried by name.
_MOST_TRIES_BY_NAME = 6
_LETTERS = "nmk"


@dataclass
class Context:
    """What the calls of one Session share."""

    check_numerics: bool
    kernels: str
    compile: bool
    store: Store = field(default_factory=Store)
    plans: Recent[list["_Planned"]] = field(default_factory=lambda: Recent(MAX_PLANS))
    entries: Recent[Any] = field(default_factory=lambda: Recent(_MOST_ENTRIES))
    """For each call and each shape that it has been fed, the way into its plan."""
    closed: bool = False
    threads: int = 0
    """How many share a large batch, or 0 for the default."""

    def __post_init__(self) -> None:
        self.may_switch = self.kernels == "auto" and installed("llvmlite")

    def check_open(self) -> None:
        if self.closed:
            raise FailedPreconditionError(
                "This Session is closed, and its variables are gone. Do the work inside its `with` "
                "block, or make a new Session and initialise or restore the variables."
            )

    def consider_compiling(self, plan: Plan, sizes: Sequence[int], coming: float = 0) -> None:
        """Compiles as much of `plan` as what it has forgone and the `coming` saving repay."""
        price, due = plan.costs.price, plan.costs.instalment
        if plan.compiled or not self.may_switch or plan.forgone + coming <= due:
            return
        from ..compiler.kernels import works

        self.entries.clear()
        self.may_switch = works()
        if self.may_switch:
            repaid = plan.forgone + coming > price
            plan.compile_some(tuple(sizes), math.inf if repaid else due)


class _Planned(NamedTuple):
    plan: Plan | None
    """None if only the interpreter will do."""
    finds: Tensor | None = None
    """If set, the plan only finds the value of this tensor, which decides a shape."""


class Choice(NamedTuple):
    plan: Plan | None
    sizes: tuple[int, ...]
    """The number for each of the plan's names."""
    by_shapes_alone: bool
    """Whether it serves any other values of these shapes."""


class Planner:
    """The plans of one combination of fetches and fed tensors."""

    specialiser = Specialiser

    def __init__(self, context: Context, wanted: Sequence[Tensor], fed: Sequence[Tensor]) -> None:
        self.context, self.wanted, self.fed = context, wanted, fed
        self.lessons, self._key, self._tries = Lessons(), object(), 0
        self._batch_axes = list(map(feeds.batch_axis, fed))
        self._first_sizes: dict[tuple[int, int], int] | None = {}
        """By feed and axis, or None if only batch sizes can go by name."""
        self._varying: set[tuple[int, int]] = set()

    def forget(self) -> None:
        self._key = object()
        self.context.entries.clear()

    def choose(self, values: Sequence[Any]) -> Choice:
        found: dict[Tensor, Any] = {}
        while True:
            planned, sizes = self._planned(values, found)
            if planned.plan is None or planned.finds is None:
                return Choice(planned.plan, sizes, not found)
            (size,) = self.run(planned.plan, sizes, values)
            found[planned.finds] = tuple(size.tolist()) if size.shape else size.item()

    def run(self, plan: Plan, sizes: Sequence[int], values: Sequence[Any]) -> Sequence[Any]:
        return plan.runner(*sizes).bind(*sizes)(*values)

    def _planned(self, values: Sequence[Any], found: dict[Tensor, Any]) -> tuple[_Planned, Any]:
        numbers: dict[int, str] = {}

        def name(number: Any) -> Any:
            if type(number) is not int or number < 2:
                return number
            at = len(numbers)
            return numbers.setdefault(number, _LETTERS[at] if at < len(_LETTERS) else f"n{at}")

        by_name = self._axes_by_name(values)
        named = [
            Fed(
                tuple(name(n) if (at, axis) in by_name else n for axis, n in enumerate(x.shape)),
                x.dtype,
            )
            for at, x in enumerate(values)
        ]
        family = (self._key, *named, *map(name, found.values()))
        for planned in self.context.plans.recall(family) or ():
            if planned.plan is None or planned.plan.serves(*numbers):
                return planned, tuple(numbers)
        exact = [Fed(x.shape, x.dtype) for x in values]
        alone = (self._key, *exact, *found.values())
        for planned in self.context.plans.recall(alone) or ():
            return planned, ()

        for tensor, value in zip(self.fed, values):
            feeds.check_shape(tensor, value.shape)
        if numbers and self._tries < _MOST_TRIES_BY_NAME:
            conditions: set[Any] = set()
            names = {text: Name(text, number, conditions) for number, text in numbers.items()}

            def size(item: Any) -> Any:
                return names[item].size if type(item) is str else item

            kinds = [Fed(tuple(map(size, x.shape)), x.dtype) for x in named]
            known = {x: size(name(value)) for x, value in found.items()}
            try:
                planned = self._plan(kinds, known, list(names.values()))
            except (NumberNeeded, TypeError, *FAILURES):
                pass  # If the feeds are at fault, planning for their own sizes says how.
            else:
                others = self.context.plans.get(family, [])
                self.context.plans.keep(family, [*others, planned])
                self._tries += bool(others)
                return planned, tuple(numbers)
        if numbers and self._varying:  # Batch sizes alone may still go by name.
            self._first_sizes, self._varying, self._tries = None, set(), 0
            return self._planned(values, found)
        planned = self._plan(exact, found, [])
        self._tries += bool(numbers)
        self.context.plans.keep(alone, [planned])
        return planned, ()

    def _axes_by_name(self, values: Sequence[Any]) -> set[tuple[int, int]]:
        """Each batch axis, and any other that has changed, such as the length of a sequence.

        The rest stay numbers, since kernels are quicker for a width that they know.
        """
        if self._first_sizes is not None:
            for at, (tensor, x) in enumerate(zip(self.fed, values)):
                for axis, (declared, size) in enumerate(zip(tensor.dims or (), x.shape)):
                    later = declared is None and axis > self._batch_axes[at]
                    if later and self._first_sizes.setdefault((at, axis), size) != size:
                        self._varying.add((at, axis))
        return self._varying.union(enumerate(self._batch_axes))

    def _plan(self, kinds: Sequence[Fed], sizes: dict[Tensor, Any], names: list[Name]) -> _Planned:
        context = self.context
        if len(context.plans) == MAX_PLANS:
            context.entries.clear()  # They would keep alive the plan that has to make room.
        specialiser = self.specialiser(
            context.store, context.check_numerics, sizes, names, self.lessons
        )
        try:
            program = specialiser.program(self.wanted, dict(zip(self.fed, kinds)))
        except SizeNeeded as need:
            return _Planned(Plan(need.program, False, context.threads), need.tensor)
        except CannotPlan:
            return _Planned(None)
        finally:
            specialiser.builder.close()
        return _Planned(Plan(program, context.kernels == "always", context.threads))
