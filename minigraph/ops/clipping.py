"""Shortening gradients that have grown too long."""

import math
from collections.abc import Iterable
from typing import Any

from .. import primitives as p
from ..core import Tensor, TensorLike
from ..core.errors import InvalidArgumentError
from ..core.graph import convert_to_tensor
from .arrays import identity, stack
from .graphs import apply, name_scope, op_scope
from .math import cast, widened
from .reductions import norm
from .sizes import AxesLike, fixed_axes

__all__ = ["clip_by_global_norm", "clip_by_norm", "global_norm"]


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: AxesLike = None, name: str | None = None
) -> Tensor:
    """t, scaled down if need be so that its Euclidean norm over `axes` is `clip_norm` at most."""
    with op_scope(name, "clip_by_norm", t, clip_norm) as (x, scope):
        length = norm(widened(x)) if axes is None else widened(x)
        for axis in fixed_axes(axes) or ():
            length = norm(length, axis=axis, keepdims=True)
        return _scaled(x, _factor(length, clip_norm), scope)


def global_norm(t_list: Iterable[TensorLike], name: str | None = None) -> Tensor:
    """The Euclidean norm of all the elements of these tensors together. None is passed over."""
    tensors = [t for t in t_list if t is not None]
    if not tensors:
        raise InvalidArgumentError("global_norm() needs a tensor, but has only None or nothing.")
    with name_scope(name, "global_norm", tensors) as scope:
        lengths = [norm(t) for t in tensors]
        widest = max((x.dtype for x in lengths), key=lambda dtype: dtype.itemsize)
        return norm(stack([cast(x, widest) for x in lengths]), name=scope)


def clip_by_global_norm(
    t_list: Iterable[TensorLike],
    clip_norm: TensorLike,
    use_norm: TensorLike | None = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """The tensors, all scaled down alike so that their `global_norm` is `clip_norm` at most, and
    that norm as it was before. That of float16 tensors is float32, which can hold it."""
    tensors = list(t_list)
    with name_scope(name, "clip_by_global_norm", tensors):
        xs = [t if t is None else convert_to_tensor(t) for t in tensors]
        wide = [widened(x) for x in xs if x is not None]
        length = global_norm(wide) if use_norm is None else convert_to_tensor(use_norm)
        # As in TF1, a norm that is not finite makes every element NaN, and not some of them 0.
        factor = length.apply(p.IS_FINITE).apply(p.WHERE, _factor(length, clip_norm), math.nan)
        return [x if x is None else _scaled(x, factor) for x in xs], length


def _factor(length: Tensor, limit: TensorLike) -> Tensor:
    limit = cast(limit, length.dtype)
    return apply(p.WHERE, length <= limit, 1, limit / length)


def _scaled(x: Tensor, factor: Tensor, name: str | None = None) -> Tensor:
    wide = widened(x)
    return identity(cast(wide * cast(factor, wide.dtype), x.dtype), name)
