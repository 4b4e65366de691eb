"""`cond` and `case`. Only the branch that is taken runs."""

from collections.abc import Mapping
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor, TensorLike
from ..support import dtypes
from ..support.errors import DTypeError, renamed, user_line
from ..support.nests import packed
from .arrays import stack
from .math import cast
from .ordering import Assert, control_dependencies
from .reductions import argmax, reduce_sum
from .state import group
from .tensors import convert_to_tensor, name_scope
from .tracing import as_condition, as_result, check_callable, leaves_like, tracing

__all__ = ["case", "cond"]


def cond(
    pred: TensorLike,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """`true_fn()` if `pred` holds, or else `false_fn()`. What the other one builds does not run."""
    functions = {
        "true_fn": renamed("true_fn", true_fn, "fn1", fn1),
        "false_fn": renamed("false_fn", false_fn, "fn2", fn2),
    }
    check_callable(**functions)
    with name_scope(name, "cond", [pred]):
        chosen = as_condition(pred)
        graph = chosen.graph
        since = len(graph.nodes)
        with tracing(graph):
            nests = [function() for function in functions.values()]
            if not strict:
                nests = [x[0] if isinstance(x, list | tuple) and len(x) == 1 else x for x in nests]
            problem = "The two branches must return the same structure"
            pairs = list(zip(*(leaves_like(nests[0], nest, problem) for nest in nests)))
            results = [_branch_results(*pair) for pair in pairs]
        sides = []
        for at in range(2):
            side = [pair[at] for pair in results]
            sides.append(p.Side({x: x for x in p.captured_by(side, (), since)}, side))
        values = p.items(p.branch(chosen, sides))
        return packed(
            nests[0],
            [group(x) if all(map(_is_operation, pair)) else x for x, pair in zip(values, pairs)],
        )


def _is_operation(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.has_value


def _branch_results(*pair: Any) -> list[Tensor]:
    results = []
    for value, other in zip(pair, pair[::-1]):
        if _is_operation(value):
            with control_dependencies([value]):
                results.append(convert_to_tensor(True))
        else:
            results.append(as_result(value, None if _is_operation(other) else other, "A branch"))
    if results[0].dtype != results[1].dtype:
        a, b = ("an operation" if _is_operation(x) else y.dtype for x, y in zip(pair, results))
        cure = "Wrap the tensor in group()" if any(map(_is_operation, pair)) else "Use cast()"
        raise DTypeError(f"One branch returns {a} and the other {b}. {cure}.\n  at {user_line()}")
    return results


def case(
    pred_fn_pairs: Any,
    default: Any = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """The result of the first function whose predicate holds, or else of `default`.

    With `exclusive` it is an error if several hold, and without a `default` if none does.
    """
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs)
    if not all(isinstance(x, list | tuple) and len(x) == 2 for x in pairs) or not (
        pairs or default
    ):
        raise DTypeError(f"case() takes (predicate, function) pairs.\n  at {user_line()}")
    functions = [function for _, function in pairs] + [default] * (default is not None)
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

        def among(low: int, high: int) -> Any:
            # Halving keeps the nesting shallow, however many cases there are.
            middle = (low + high) // 2
            if middle == low:
                return functions[low]()
            return cond(
                first < middle, lambda: among(low, middle), lambda: among(middle, high), strict
            )

        if len(functions) > 1:
            return among(0, len(functions))
        with control_dependencies(checks):
            only = functions[0]()
            return cond(first >= 0, lambda: only, lambda: only, strict)
