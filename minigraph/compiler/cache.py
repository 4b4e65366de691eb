"""The owner of a Session's plans: it finds or makes one, and says when to compile it.

A plan starts as NumPy code, and moves to kernels once the time that they would have saved has
reached their price. Like renting skis until the rent equals their price, that is at worst about
twice as slow as the better choice.
Where nearly every run would need a plan of its own, the interpreter is quicker, and takes over.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from ..core import Array, Operation, Tensor
from ..core.errors import FAILURES, located
from ..support.arguments import listed
from ..support.caches import LRUCache, WeakRegistry
from ..support.extras import installed
from .plan import Plan
from .program import CannotPlan, Replan
from .sizes import NumberNeeded, Polynomial, Symbol
from .specialise import Fed, Hints, SizeNeeded, Specialiser, State

MAX_PLANS, _MOST_ENTRIES = 128, 2048
# After so many batch sizes that needed a plan of their own, no more are tried as symbols.
_MOST_SYMBOLIC_TRIES = 6
_LONGEST_LEASE = 4096
# Planning takes as long as about ten interpreted runs. A query may plan in so many runs, and each
# run that finds its plans earns back part of one.
_MOST_CREDIT, _EARNED, _LONGEST_REST = 48, 0.25, 1024
_LETTERS = "nmk"


class Query:
    """One combination of fetches and fed tensors, with what its runs have taught."""

    specialiser = Specialiser

    def __init__(self, wanted: Sequence[Tensor | Operation], fed: Sequence[Tensor]) -> None:
        self.wanted, self.fed = wanted, fed
        self.entry: Callable[..., Any] | None = None
        """The quick way into the plan for values like the last."""
        self.hints, self.lease, self.failures = Hints(), 0, 0
        """The hints hold for `lease` more runs. Then a plan that assumes more gets another try."""
        self.key, self.tries = object(), 0
        self.credit: float = _MOST_CREDIT
        self.resting, self.next_rest = 0, 16
        """With no credit it rests on the interpreter, twice as long each time, between plans."""
        self.first_sizes: dict[tuple[int, int], int] | None = {}
        """By feed and axis, or None if only batch sizes can be symbols."""
        self.varying: set[tuple[int, int]] = set()
        self._batch_axes = list(map(batch_axis, fed))

    def run_plan(self, plan: Plan, sizes: Sequence[int], values: Sequence[Any]) -> Sequence[Any]:
        return plan.runner(*sizes).bind(*sizes)(*values)

    def symbolic_axes(self, values: Sequence[Array]) -> set[tuple[int, int]]:
        """Each batch axis, and any other that has changed, such as the length of a sequence.

        The rest stay numbers, since kernels are quicker for a width that they know.
        """
        if self.first_sizes is not None:
            for at, (tensor, x) in enumerate(zip(self.fed, values)):
                for axis, (declared, size) in enumerate(zip(tensor.dims or (), x.shape)):
                    later = declared is None and axis > self._batch_axes[at]
                    if later and self.first_sizes.setdefault((at, axis), size) != size:
                        self.varying.add((at, axis))
        return self.varying.union(enumerate(self._batch_axes))


def batch_axis(tensor: Tensor) -> int:
    """The first axis whose size was not declared. If all were, it is one past the last."""
    return (*(tensor.dims or ()), None).index(None)


class _Planned(NamedTuple):
    plan: Plan | None
    """None if only the interpreter will do."""
    finds: Hashable = None
    """If set, the plan only finds this size."""
    doubted: Tensor | None = None
    """If set, there is no plan because of what was assumed about this."""


class Choice(NamedTuple):
    plan: Plan | None = None
    sizes: tuple[int, ...] = ()
    """The number for each of the plan's symbols."""
    by_shapes_alone: bool = False
    """Whether it serves any other values of these shapes."""


class PlanCache:
    """`threads` is how many share a kernel, or 0 for the default."""

    def __init__(self, state: State, guard: bool, kernels: str, threads: int) -> None:
        self.state, self.guard, self.kernels, self.threads = state, guard, kernels, threads
        self.may_compile = kernels == "auto" and installed("llvmlite")
        self.plans: LRUCache[list[_Planned]] = LRUCache(MAX_PLANS)
        self.entries: LRUCache[Callable[..., Any]] = LRUCache(_MOST_ENTRIES)
        """For each query and each shape that it has been fed, the way into its plan."""
        self.queries: WeakRegistry[Query] = WeakRegistry()
        self._made = 0

    def invalidate(self) -> None:
        """Drops every entry, so that the next run of each query comes back to `lookup`."""
        self.entries.clear()
        for query in self.queries:
            query.entry = None

    def replan(self, query: Query, failed: Replan) -> None:
        """Each failure keeps the hints for longer, so that failing again costs little in all."""
        if not query.hints:
            query.failures += 1
        query.hints = Hints((*query.hints, *listed(failed.tensor)))
        query.lease = min(4 ** (query.failures - 1), _LONGEST_LEASE)
        self.invalidate()

    def lookup(self, query: Query, values: Sequence[Any], runs: int = 1) -> Choice:
        """The plan for these values, on kernels if that many runs would repay them."""
        if query.hints and query.lease <= 0:
            query.hints = Hints()
        found: dict[Hashable, Any] = {}
        made = self._made
        while True:
            (plan, finds, doubted), sizes = self._planned(query, values, found)
            if finds is None and doubted is None:
                break
            try:
                if plan is None:
                    raise located(Replan(), cast(Tensor, doubted))
                (size,) = query.run_plan(plan, sizes, values)
                found[finds] = tuple(size.tolist()) if size.shape else size.item()
            except Replan as failed:
                self.replan(query, failed)
                found = {}
        query.credit = min(query.credit + (_EARNED if made == self._made else -1), _MOST_CREDIT)
        if query.credit < 0 and self.kernels != "always":
            query.credit, query.resting = 0, query.next_rest
            query.next_rest = min(2 * query.next_rest, _LONGEST_REST)
        if plan is not None and self.may_compile and not plan.compiled:
            self._consider_compiling(plan, runs * plan.costs.at(*sizes).saving)
        return Choice(plan, sizes, not found)

    def _consider_compiling(self, plan: Plan, coming: float) -> None:
        """Moves `plan` to kernels if its missed savings and the `coming` ones repay that."""
        if plan.missed_savings + coming > plan.costs.price:
            from .kernels import works

            self.invalidate()
            self.may_compile = plan.compiled = works()

    def _planned(
        self, query: Query, values: Sequence[Any], found: dict[Hashable, Any]
    ) -> tuple[_Planned, tuple[int, ...]]:
        numbers: dict[int, str] = {}

        def letter(number: Any) -> Any:
            """Equal sizes share a symbol. 0 and 1 broadcast differently, so they stay numbers."""
            if type(number) is not int or number < 2:
                return number
            at = len(numbers)
            return numbers.setdefault(number, _LETTERS[at] if at < len(_LETTERS) else f"n{at}")

        axes = query.symbolic_axes(values)
        shapes = [
            tuple(letter(n) if (at, axis) in axes else n for axis, n in enumerate(x.shape))
            for at, x in enumerate(values)
        ]
        lettered = [Fed(shape, x.dtype) for shape, x in zip(shapes, values)]
        family = (query.key, query.hints, *lettered, *map(letter, found.values()))
        for planned in self.plans.recall(family) or ():
            if planned.plan is None or planned.plan.serves(*numbers):
                return planned, tuple(numbers)
        exact = [Fed(x.shape, x.dtype) for x in values]
        alone = (query.key, query.hints, *exact, *found.values())
        for planned in self.plans.recall(alone) or ():
            return planned, ()

        if numbers and query.tries < _MOST_SYMBOLIC_TRIES:
            conditions: set[Polynomial] = set()
            symbols = {text: Symbol(text, number, conditions) for number, text in numbers.items()}

            def size(item: Any) -> Any:
                return symbols[item].size if type(item) is str else item

            kinds = [Fed(tuple(map(size, x.shape)), x.dtype) for x in lettered]
            known = {x: size(letter(value)) for x, value in found.items()}
            # If the feeds are at fault, planning for their own sizes says how.
            with suppress(NumberNeeded, *FAILURES):
                planned = self._plan(query, kinds, known, list(symbols.values()))
                others = self.plans.get(family, [])
                self.plans.keep(family, [*others, planned])
                query.tries += bool(others)
                return planned, tuple(numbers)
        if numbers and query.varying:  # Batch sizes alone may still be symbols.
            query.first_sizes, query.varying, query.tries = None, set(), 0
            return self._planned(query, values, found)
        planned = self._plan(query, exact, found, [])
        query.tries += bool(numbers)
        self.plans.keep(alone, [planned])
        return planned, ()

    def _plan(
        self, query: Query, kinds: Sequence[Fed], sizes: dict[Hashable, Any], symbols: list[Symbol]
    ) -> _Planned:
        if len(self.plans) == MAX_PLANS:
            self.invalidate()  # Entries would keep alive the plan that has to make room.
        self._made += 1
        run = query.specialiser(self.state, self.guard, query.hints, sizes, symbols)
        try:
            program = run.program(query.wanted, dict(zip(query.fed, kinds)))
        except SizeNeeded as need:
            return _Planned(Plan(need.program, False, self.threads), need.key)
        except CannotPlan:
            return _Planned(None)
        except FAILURES:
            # Shapes may clash only because a slice that passes the end is shorter than assumed.
            if symbols or not (windows := [x for x in run.windows if x.body is None]):
                raise
            return _Planned(None, doubted=windows[0])
        finally:
            run.builder.close()
        return _Planned(Plan(program, self.kernels == "always", self.threads))
