"""Every primitive: those of `core`, and the families that a regression can do without."""

from ..core.primitive import *
from ..core.rules import *
from ..core.variable import *
from . import masks as masks
from .branches import *
from .elementwise import *
from .factors import *
from .functions import *
from .linalg import *
from .loops import *
from .movement import *
from .ordering import *
from .random import *
from .reductions import *
from .special import *
from .state import *
