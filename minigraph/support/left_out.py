"""The well-known parts of TensorFlow 1 that minigraph does not have, and what to use instead."""

import sys
from collections.abc import Callable
from typing import Any

from ..core.errors import UnsupportedError

_AREAS = {
    "image processing, and convolutions but for conv1d, conv2d and conv2d_transpose": (
        "conv3d convolution depthwise_conv2d lrn image"
    ),
    "seq2seq. Write the step as a function, and run it with scan()": "seq2seq legacy_seq2seq",
    "queues and readers. Load the data with NumPy or pandas, and use Session.run_epochs": (
        "FIFOQueue RandomShuffleQueue QueueRunner Coordinator start_queue_runners batch queue "
        "shuffle_batch string_input_producer slice_input_producer TextLineReader TFRecordReader"
    ),
    "tf.data. Feed NumPy arrays, or let Session.run_epochs batch and shuffle them": "data",
    "TensorArray. Collect a value from each iteration with scan() or map_fn()": "TensorArray",
    "sparse ops, but for those in docs/api.md. Use gather() and unsorted_segment_sum()": (
        "sparse IndexedSlices sparse_to_dense sparse_add sparse_softmax embedding_lookup_sparse"
    ),
    "distributions. Draw with the random ops, and write out the log density": "distributions",
    "complex numbers": "complex complex64 complex128 fft ifft signal spectral",
    "Keras and Estimators. Build the model from layers.dense and the ops": (
        "keras estimator feature_column"
    ),
    "eager execution. Build the graph, and run it in a Session": (
        "enable_eager_execution GradientTape function"
    ),
    "saved graphs. Build the graph again and restore it with train.Saver, or pickle it": (
        "import_meta_graph export_meta_graph saved_model GraphDef import_graph_def"
    ),
    "TensorFlow's example data. Load the data with NumPy or pandas": "examples",
    "contrib, but for the names in docs/api.md": "contrib",
}
# NumPy's and PyTorch's names, where ours is not just the same name with "reduce_" or a module.
_OURS = {
    "T": "transpose", "absolute": "abs", "add.reduce": "reduce_sum", "astype": "cast",
    "backward": "gradients", "clip": "clip_by_value", "concatenate": "concat", "dot": "matmul",
    "isfinite": "is_finite", "isnan": "is_nan", "maximum.reduce": "reduce_max", "rint": "round",
    "minimum.reduce": "reduce_min", "multiply.reduce": "reduce_prod", "numpy": "Session.run",
}  # fmt: skip


def our_name_for(name: str) -> str | None:
    """What minigraph calls a function that is known by `name` elsewhere."""
    name, top = name.removesuffix(".__call__"), sys.modules["minigraph"]
    guesses = [] if name.startswith("_") else [f"reduce_{name}", name.replace("arc", "a")]
    if found := _OURS.get(name) or next((x for x in guesses if x in dir(top)), None):
        return f"mg.{found}"
    homes = (x for x in ("nn", "layers", "train") if guesses and name in getattr(top, x).__all__)
    return next((f"mg.{home}.{name}" for home in homes), None)


class LeftOutError(UnsupportedError, AttributeError):
    """An AttributeError too, so that `hasattr` answers False."""


def explainer(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which says why a name is missing."""

    def explain(name: str) -> Any:
        path = ".".join(filter(None, ["minigraph", module, name]))
        for area, names in _AREAS.items():
            if name in names.split() or module.partition(".")[0] == names:
                raise LeftOutError(f"There is no {path}: minigraph leaves out {area}.")
        instead = our_name_for(name)
        cure = f"Use {instead}" if instead else "docs/api.md lists every name"
        # No full stop, since Python may go on with ". Did you mean".
        raise AttributeError(f"There is no {path}. {cure}")

    return explain
