"""Pictures and formulas of graphs. Start with `views`."""

from .picture import Picture as Picture
from .symbolic import to_sympy as to_sympy
from .views import draw as draw
