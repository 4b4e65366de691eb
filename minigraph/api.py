"""The public names of `minigraph`. Most of TF1's vocabulary loads only when it is first used."""

from typing import TYPE_CHECKING

import numpy as np

from .core import dtypes as _dtypes
from .core.graph import convert_to_tensor as convert_to_tensor
from .core.graph import placeholder as placeholder
from .core.shapes import TensorShape as TensorShape
from .core.tensor import Operation as Operation
from .core.tensor import Tensor as Tensor
from .core.variable import Variable as Variable
from .ops.arrays import *
from .ops.collecting import *
from .ops.gradients import *
from .ops.graphs import *
from .ops.math import *
from .ops.reductions import *
from .ops.sources import *
from .ops.state import *
from .session.session import InteractiveSession as InteractiveSession
from .session.session import Session as Session
from .session.session import get_default_session as get_default_session
from .support import lazy as _lazy
from .support.errors import DivergenceError as DivergenceError
from .support.errors import MinigraphError as MinigraphError

uint8, int8, int16 = np.dtype("uint8"), np.dtype("int8"), np.dtype("int16")
int32, int64, bool, string = _dtypes.int32, _dtypes.int64, _dtypes.bool_, _dtypes.string
float16, float32, float64 = _dtypes.float16, _dtypes.float32, _dtypes.float64

# The rest loads at first use. Type checkers read these lines, and so does the loader below.
if TYPE_CHECKING:
    from . import summary as summary
    from . import train as train
    from .drawing import draw as draw
    from .drawing import to_sympy as to_sympy
    from .gradcheck import assert_backward as assert_backward
    from .gradcheck import assert_gradients as assert_gradients
    from .gradcheck import check_backward as check_backward
    from .gradcheck import check_gradients as check_gradients
    from .ops import layers as layers
    from .ops import losses as losses
    from .ops.branches import *
    from .ops.clipping import *
    from .ops.contraction import *
    from .ops.custom import custom_gradient as custom_gradient
    from .ops.dependencies import *
    from .ops.derivatives import hessians as hessians
    from .ops.derivatives import jacobian as jacobian
    from .ops.initializers import *
    from .ops.linalg import *
    from .ops.loops import *
    from .ops.random import *
    from .ops.scopes import *
    from .ops.selection import *
    from .ops.special import *
    from .session.config import *
    from .summary.messages import Summary as Summary
    from .support import errors as errors
    from .tf1 import app as app
    from .tf1 import compat as compat
    from .tf1 import contrib as contrib
    from .tf1 import flags as flags
    from .tf1 import gfile as gfile
    from .tf1 import initializers as initializers
    from .tf1 import linalg as linalg
    from .tf1 import logging as logging
    from .tf1 import math as math
    from .tf1 import nn as nn
    from .tf1 import random as random
    from .tf1 import test as test
    from .tf1.callbacks import *
    from .tf1.sparse import *

__getattr__ = _lazy.loader(__name__)
ALIASES = _lazy.Aliases()
