"""`cond` and `case`. Only the branch that is taken runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..control.bodies import Body
from ..control.branches import branch
from ..core import Operation, Tensor, TensorLike, dtypes
from ..core.errors import DTypeError, user_line
from ..core.graph import convert_to_tensor
from ..support.arguments import listed, renamed
from ..support.nests import packed
from .arrays import stack
from .dependencies import Assert, control_dependencies
from .graphs import name_scope
from .math import cast
from .reductions import argmax, reduce_sum
from .state import group
from .tracing import as_condition, as_result, check_callable, leaves_like

__all__ = ["case", "cond"]


def cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Callable[[], Any] | None = None,
    fn2: Callable[[], Any] | None = None,
) -> Any:
    """`true_fn()` if `pred` holds, or else `false_fn()`. What the other one builds does not run."""
    functions = {
        "true_fn": renamed("true_fn", true_fn, "fn1", fn1),
        "false_fn": renamed("false_fn", false_fn, "fn2", fn2),
    }
    check_callable(**functions)
    with name_scope(name, "cond", [pred]):
        condition = as_condition(pred)
        sides, nests = [Body(condition.graph) for _ in functions], []
        for side, function in zip(sides, functions.values()):
            with side.entered():
                nest = function()
            is_singleton = isinstance(nest, list | tuple) and len(nest) == 1
            nests.append(nest[0] if is_singleton and not strict else nest)
        problem = "The two branches must return the same structure"
        pairs = list(zip(*(leaves_like(nests[0], nest, problem) for nest in nests)))
        results = [_branch_results(sides, pair) for pair in pairs]
        outputs = branch(condition, sides, list(zip(*results))) if pairs else ()
        runs_only = [all(isinstance(x, Operation) for x in pair) for pair in pairs]
        return packed(nests[0], [group(x) if only else x for x, only in zip(outputs, runs_only)])


def _branch_results(sides: Sequence[Body], pair: Sequence[Any]) -> list[Tensor]:
    results, role = [], "A branch"
    for side, value, other in zip(sides, pair, pair[::-1]):
        awaited = [value] if isinstance(value, Operation) else []
        with side.entered(), control_dependencies(awaited):
            results.append(convert_to_tensor(True) if awaited else as_result(value, other, role))
    if results[0].dtype != results[1].dtype:
        a, b = (
            "an operation" if isinstance(x, Operation) else y.dtype for x, y in zip(pair, results)
        )
        cure = "Wrap the tensor in group()" if "an operation" in (str(a), str(b)) else "Use cast()"
        raise DTypeError(f"One branch returns {a} and the other {b}. {cure}.\n  at {user_line()}")
    return results


def case(
    pred_fn_pairs: Any,
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """The result of the first function whose predicate holds, or else of `default`.

    With `exclusive` it is an error if several hold, and without a `default` if none does.
    """
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    are_pairs = all(isinstance(x, list | tuple) and len(x) == 2 for x in pairs)
    if not (are_pairs and (pairs or default)):
        raise DTypeError(f"case() takes (predicate, function) pairs.\n  at {user_line()}")
    functions = [function for _, function in pairs] + listed(default)
    for function in functions:
        check_callable(**{"Each case": function})
    with name_scope(name, "case", [pred for pred, _ in pairs]):
        holds = cast(stack([*(as_condition(pred) for pred, _ in pairs), True]), dtypes.int32)
        count, checks = reduce_sum(holds) - 1, []
        if exclusive:
            checks.append(Assert(count <= 1, ["More than one case holds:", holds[:-1]], len(pairs)))
        if default is None:
            checks.append(Assert(count >= 1, ["No case holds, and there is no default."]))
        with control_dependencies(checks):
            first = argmax(holds)

        def one_of(part: range) -> Any:
            # Halving keeps the nesting shallow, however many cases there are.
            low, high = part[: len(part) // 2], part[len(part) // 2 :]
            if not low:
                return functions[high[0]]()
            return cond(first < high[0], lambda: one_of(low), lambda: one_of(high), strict)

        if len(functions) > 1:
            return one_of(range(len(functions)))
        with control_dependencies(checks):  # Even a lone result has to wait for them.
            only = functions[0]()
            return cond(first >= 0, lambda: only, lambda: only, strict)
