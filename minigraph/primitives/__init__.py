"""The primitives: the few ops that everything else is composed from. Start with `record`."""

from .elementwise import *
from .expressions import *
from .linalg import *
from .movement import *
from .record import *
from .reductions import *
from .state import *
