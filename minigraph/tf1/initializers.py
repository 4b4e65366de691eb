"""`tf.initializers`: shorter names for the initializers."""

from ..ops import initializers as _long
from ..ops import state as _state

zeros, ones = _long.zeros_initializer, _long.ones_initializer
constant, orthogonal = _long.constant_initializer, _long.orthogonal_initializer
random_normal, random_uniform = _long.random_normal_initializer, _long.random_uniform_initializer
truncated_normal = _long.truncated_normal_initializer
glorot_normal, glorot_uniform = _long.glorot_normal_initializer, _long.glorot_uniform_initializer
variance_scaling = _long.variance_scaling_initializer
variables, global_variables = _state.variables_initializer, _state.global_variables_initializer
local_variables = _state.local_variables_initializer
he_normal, he_uniform = _long.he_normal_initializer, _long.he_uniform_initializer
