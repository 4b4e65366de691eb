"""Every primitive but loops and branches: those of `core`, and the many others."""

from ..core.primitive import *
from ..core.rules import *
from ..core.variable import *
from .elementwise import *
from .factors import *
from .linalg import *
from .movement import *
from .ordering import *
from .random import *
from .reductions import *
from .special import *
from .state import *
from .windows import *
