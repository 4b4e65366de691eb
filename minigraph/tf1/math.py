"""`tf.math`: the elementwise ops and the reductions, under the names that they have at the top."""

from ..ops import arrays as _arrays
from ..ops import nn as _nn
from ..ops import selection as _selection
from ..ops.math import *
from ..ops.reductions import *
from ..ops.special import *

l2_normalize, top_k, softplus, softsign = _nn.l2_normalize, _nn.top_k, _nn.softplus, _nn.softsign
softmax, log_softmax = _nn.softmax, _nn.log_softmax
segment_max, segment_sum = _selection.segment_max, _selection.segment_sum
unsorted_segment_sum = _arrays.unsorted_segment_sum
