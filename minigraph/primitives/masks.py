"""How the mask of a branch not taken crosses matrix ops. `core/shares.py` says what masks are.

Crossing a product costs passes over its factors. That is worth it for a mask that leaves data out,
such as rows with missing values. The masks of activations and dropout stop at the product: the
values that they switch off are as finite as any.
"""

from ..core.graph import Tensor
from ..core.primitive import Primitive
from ..core.rules import (
    AND,
    AS_MATRIX,
    BROADCAST,
    CONSTANT,
    EXPAND_DIMS,
    MATMUL,
    RESHAPE,
    SUM,
    SUM_TO,
)
from ..core.shares import MASK_RULES
from ..core.variable import VARIABLE
from . import linalg
from .elementwise import IS_FINITE, NOT_EQUAL
from .movement import PLACE, PLACE_ALL, SCATTER, spelt_out
from .random import RANDOM
from .reductions import ARGWHERE


def _leaves_data_out(mask: Tensor) -> bool:
    """Whether any test that went into `mask` is about the data, and not about activations."""
    seen, unvisited, scalar = {mask}, [mask], mask.dims == ()
    while unvisited:
        test = unvisited.pop()
        parts = [x for x in test.inputs if x.dtype.kind == "b"]
        if _has_crossed_a_product(test) or _picks_rows(test):
            return True
        if not parts and (test.dims == ()) == scalar and _is_about_data(test):
            return True
        unvisited += [x for x in parts if x not in seen]
        seen.update(parts)
    return False


def _has_crossed_a_product(mask: Tensor) -> bool:
    owner = mask.gradient_of
    return mask.primitive is SUM and owner is not None and owner.primitive is MATMUL


def _picks_rows(mask: Tensor) -> bool:
    """Whether it is the mask of a gather or a slice along the first axis."""
    if mask.primitive in (PLACE, PLACE_ALL) and mask.dims:
        keys = mask.attrs.get("keys") or [mask.attrs["key"]]
        return all(spelt_out(key, len(mask.dims))[0] not in (None, slice(None)) for key in keys)
    if mask.primitive is not SCATTER or mask.attrs["axis"] != 0:
        return False
    # A gather from a flattened result picks an element of each row, as Q-learning does.
    gather = mask.gradient_of
    flattened = gather is not None and gather.inputs[0].primitive is RESHAPE
    return not flattened or _comes_from(mask.inputs[1], ARGWHERE)


def _is_about_data(test: Tensor) -> bool:
    """A test for NaN is. Any other is unless it looks at random draws or at a product's result."""
    if test.primitive is CONSTANT:
        return not test.attrs["value"].all()
    for_nan = test.primitive is NOT_EQUAL and test.inputs[0] is test.inputs[1]
    if test.gradient_of is None and (for_nan or test.primitive is IS_FINITE):
        return True
    return not _comes_from(test, MATMUL, RANDOM)


def _comes_from(tensor: Tensor, *primitives: Primitive) -> bool:
    """Unlike `ancestors` it stops at the first that it finds, which is usually near."""
    seen, unvisited = {tensor}, [tensor]
    while unvisited:
        node = unvisited.pop()
        if node.primitive in primitives:
            return True
        unvisited += [x for x in node.inputs if x not in seen]
        seen.update(node.inputs)
    return False


def _through_product(mask: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor | None]:
    """A row of `a` is used if any of that row of `y` is, and so with the columns of `b`."""
    if not _leaves_data_out(mask):
        return []
    matrices = len(a.dims or ()) == len(b.dims or ()) == 2
    factors = a.apply(AS_MATRIX, axis=0), b.apply(AS_MATRIX, axis=1)
    mask = mask.apply(BROADCAST, shape=y.sizes)
    if not matrices:
        mask = mask.apply(RESHAPE, shape=(factors[0] @ factors[1]).sizes)

    def used(x: Tensor, factor: Tensor, axis: int) -> Tensor | None:
        if x.primitive is VARIABLE:
            return None  # Weights have no missing values, and nothing lies behind them.
        lines = mask.apply(SUM, axes=(axis,), keepdims=True)
        if matrices:
            return lines
        every = y.graph.convert(True).apply(BROADCAST, shape=factor.sizes)
        summed = lines.apply(AND, every).apply(SUM_TO, shape=factor.sizes)
        return summed.apply(RESHAPE, shape=x.sizes)

    return [used(a, factors[0], -1), used(b, factors[1], -2)]


def _by_number(mask: Tensor, y: Tensor, a: Tensor) -> list[Tensor]:
    """For an op that gives one number for each matrix of a batch."""
    return [mask if mask.dims == () else mask.apply(EXPAND_DIMS, axes=(-2, -1))]


def _by_matrix(mask: Tensor, y: Tensor, *inputs: Tensor) -> list[Tensor]:
    """For an op that gives one matrix for each matrix of a batch."""
    if mask.dims != ():
        mask = mask.apply(BROADCAST, shape=y.sizes).apply(SUM, axes=(-2, -1), keepdims=True)
    return [mask] * len(inputs)


MASK_RULES[MATMUL] = _through_product
MASK_RULES |= dict.fromkeys((linalg.DETERMINANT, linalg.LOG_ABS_DETERMINANT), _by_number)
MASK_RULES |= dict.fromkeys(
    (linalg.INVERSE, linalg.INVERSE_OR_NAN, linalg.COFACTORS, linalg.CHOLESKY), _by_matrix
)
