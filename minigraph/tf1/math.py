"""`tf.math`: the elementwise ops and the reductions, under the names that they have at the top."""

from ..ops import math as _math
from ..ops import reductions as _reductions
from ..ops import special as _special
from ..ops.arrays import unsorted_segment_sum
from ..ops.math import *
from ..ops.nn import l2_normalize, log_softmax, softmax, softplus, softsign, top_k
from ..ops.reductions import *
from ..ops.selection import segment_max, segment_sum
from ..ops.special import *

__all__ = [
    "l2_normalize", "log_softmax", "segment_max", "segment_sum", "softmax", "softplus", "softsign",
    "top_k", "unsorted_segment_sum",
]  # fmt: skip
__all__ += _math.__all__
__all__ += _reductions.__all__
__all__ += _special.__all__
