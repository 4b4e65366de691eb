"""Shortening gradients that have grown too long."""

from collections.abc import Iterable
from typing import Any

from .. import primitives as p
from ..core.graph import Tensor, TensorLike, apply
from ..support.errors import InvalidArgumentError
from .arrays import identity, stack
from .math import cast
from .reductions import norm
from .sizes import fixed_axes
from .tensors import convert_to_tensor, name_scope

__all__ = ["clip_by_global_norm", "clip_by_norm", "global_norm"]


def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: Any = None, name: str | None = None
) -> Tensor:
    """t, scaled down if need be so that its Euclidean norm over `axes` is `clip_norm` at most."""
    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        x = convert_to_tensor(t)
        length = norm(x) if axes is None else x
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
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """The tensors, all scaled down alike so that their `global_norm` is `clip_norm` at most, and
    that norm as it was before."""
    tensors = list(t_list)
    with name_scope(name, "clip_by_global_norm", tensors):
        length = global_norm(tensors) if use_norm is None else convert_to_tensor(use_norm)
        factor = _factor(length, clip_norm)
        return [t if t is None else _scaled(convert_to_tensor(t), factor) for t in tensors], length


def _factor(length: Tensor, limit: TensorLike) -> Tensor:
    limit = cast(limit, length.dtype)
    return apply(p.WHERE, length <= limit, 1, limit / length)


def _scaled(x: Tensor, factor: Tensor, name: str | None = None) -> Tensor:
    """The gradient of a `gather` keeps its form, so that optimizers still step only its rows."""
    if x.primitive is p.SCATTER and factor.dims == ():
        values, indices = x.inputs
        return apply(p.SCATTER, values * cast(factor, x.dtype), indices, name=name, **x.attrs)
    return identity(x * cast(factor, x.dtype), name)
