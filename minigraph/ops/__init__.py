"""TF1's vocabulary, most of it composed from a few primitives."""

from . import methods as methods  # Tensors need their names and operators before anything else.
