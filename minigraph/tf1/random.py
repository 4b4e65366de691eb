"""`tf.random`: shorter names for the random ops."""

from ..ops import random as _long

normal, uniform, shuffle = _long.random_normal, _long.random_uniform, _long.random_shuffle
categorical, multinomial = _long.categorical, _long.multinomial
truncated_normal, set_random_seed = _long.truncated_normal, _long.set_random_seed
