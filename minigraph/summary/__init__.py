"""TensorBoard summaries, as in TF1. tensorboardX supplies the file format.

Fetch a summary like any other tensor, and hand the bytes to a `FileWriter`.
"""

from ..support import left_out
from .ops import histogram, merge, merge_all, scalar
from .writer import FileWriter

__all__ = ["FileWriter", "histogram", "merge", "merge_all", "scalar"]
__getattr__, __dir__ = left_out.explainer("summary"), __all__.copy
