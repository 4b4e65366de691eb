"""The well-known parts of TensorFlow 1 that minigraph does not have, and what to use instead."""

import sys
from collections.abc import Callable
from typing import Any

from ..core.errors import UnsupportedError

_AREAS = {
    "image processing, and convolutions but for conv1d, conv2d and conv2d_transpose": (
        "conv3d convolution depthwise_conv2d lrn image"
    ),
    "RNN cells. Write the step as a function, and run it with scan()": (
        "rnn rnn_cell dynamic_rnn static_rnn bidirectional_dynamic_rnn seq2seq"
    ),
    "queues and readers. Load the data with NumPy or pandas, and use Session.run_epochs": (
        "FIFOQueue RandomShuffleQueue QueueRunner Coordinator start_queue_runners batch queue "
        "shuffle_batch string_input_producer slice_input_producer TextLineReader TFRecordReader"
    ),
    "tf.data. Feed NumPy arrays, or let Session.run_epochs batch and shuffle them": "data",
    "TensorArray. Collect a value from each iteration with scan() or map_fn()": "TensorArray",
    "sparse tensors. Use gather() and unsorted_segment_sum() on the indices and the values": (
        "sparse SparseTensor SparseTensorValue IndexedSlices sparse_placeholder sparse_to_dense "
        "sparse_tensor_to_dense sparse_tensor_dense_matmul embedding_lookup_sparse"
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
    "contrib, but for a few names in contrib.layers and contrib.opt": "contrib",
}
_INSTEAD = {
    "Dense": "layers.dense",
    "Print": "a fetch, and Python's print",
    "batch_norm": "layers.batch_normalization",
    "flatten": "layers.flatten",
    "gfile": "Python's os and open",
    "py_func": "a placeholder, and feed it the function's result",
}
_FOR_NUMPY = {"absolute": "abs", "isnan": "is_nan", "isfinite": "is_finite", "rint": "round"}
_FOR_NUMPY |= {"add.reduce": "reduce_sum", "multiply.reduce": "reduce_prod"}
_FOR_NUMPY |= {"maximum.reduce": "reduce_max", "minimum.reduce": "reduce_min"}


def advice_for_numpy_name(name: str) -> str:
    name = name.removesuffix(".__call__")
    ours = _FOR_NUMPY.get(name, name.replace("arc", "a"))
    return f"mg.{ours}" if hasattr(sys.modules["minigraph"], ours) else "minigraph's ops"


class LeftOutError(UnsupportedError, AttributeError):
    """An AttributeError too, so that `hasattr` answers False."""


def explainer(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which says why a name is missing."""

    def explain(name: str) -> Any:
        path = ".".join(filter(None, ["minigraph", module, name]))
        for area, names in _AREAS.items():
            if name in names.split() or module.partition(".")[0] == names:
                raise LeftOutError(f"There is no {path}: minigraph leaves out {area}.")
        cure = f"Use {_INSTEAD[name]}" if name in _INSTEAD else "docs/api.md lists every name"
        # No full stop, since Python may go on with ". Did you mean".
        raise AttributeError(f"There is no {path}. {cure}")

    return explain
