"""`tf.random`: shorter names for the random ops."""

from ..ops import random as _long
from ..ops.random import categorical, multinomial, set_random_seed, truncated_normal

__all__ = [
    "categorical", "multinomial", "normal", "set_random_seed", "shuffle", "truncated_normal",
    "uniform",
]  # fmt: skip


normal, uniform, shuffle = _long.random_normal, _long.random_uniform, _long.random_shuffle
