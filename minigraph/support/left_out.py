"""The well-known parts of TensorFlow 1 that minigraph does not have, and what to use instead."""

from collections.abc import Callable
from typing import Any

from .errors import UnsupportedError

_AREAS = {
    "convolutions and pooling. Small images work flattened, with layers.dense": (
        "conv1d conv2d conv3d conv2d_transpose depthwise_conv2d max_pool avg_pool max_pooling1d "
        "max_pooling2d average_pooling2d lrn image"
    ),
    "RNN cells. Unroll a short recurrence with a Python loop over unstack()": (
        "rnn_cell dynamic_rnn static_rnn bidirectional_dynamic_rnn"
    ),
    "queues and readers. Load the data with NumPy or pandas, and use Session.run_epochs": (
        "FIFOQueue RandomShuffleQueue QueueRunner Coordinator start_queue_runners batch "
        "shuffle_batch string_input_producer slice_input_producer TextLineReader TFRecordReader"
    ),
    "tf.data. Feed NumPy arrays, or let Session.run_epochs batch and shuffle them": "data",
    "TensorArray. Collect a value from each round with scan() or map_fn()": "TensorArray",
    "Keras, Estimators and contrib. Build the model from layers.dense and the ops": (
        "keras estimator contrib feature_column"
    ),
    "devices and their settings: it runs on the CPU": "device ConfigProto GPUOptions",
    "saved graphs. Build the graph again and restore it with train.Saver, or pickle it": (
        "import_meta_graph export_meta_graph saved_model GraphDef import_graph_def"
    ),
}
_INSTEAD = {
    "clip_by_global_norm": "g * minimum(1, limit / norm(...)) for each gradient",
    "clip_by_norm": "g * minimum(1, limit / norm(g))",
    "compat": "the names directly: `import minigraph as tf`",
    "dropout": "nn.dropout",
    "flatten": "reshape(x, [-1, size])",
    "get_checkpoint_state": "train.latest_checkpoint",
    "in_top_k": "equal(argmax(logits, 1), labels)",
    "linalg": "the top-level names, such as matrix_inverse",
    "local_variables_initializer": "global_variables_initializer alone",
    "logging": "Python's logging",
    "math": "the top-level names, such as log",
    "newaxis": "None",
    "random": "the top-level names, such as random_normal",
    "random_shuffle": "gather(x, order), and feed order a NumPy permutation",
    "sigmoid_cross_entropy": "the mean of nn.sigmoid_cross_entropy_with_logits",
    "softmax_cross_entropy": "the mean of nn.softmax_cross_entropy_with_logits",
    "sparse_softmax_cross_entropy": "the mean of nn.sparse_softmax_cross_entropy_with_logits",
    "xw_plus_b": "matmul(x, w) + b",
}


class LeftOutError(UnsupportedError, AttributeError):
    """An AttributeError too, so that `hasattr` answers False."""


def explainer(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which says why a name is missing."""

    def explain(name: str) -> Any:
        path = ".".join(filter(None, ["minigraph", module, name]))
        for area, names in _AREAS.items():
            if name in names.split():
                raise LeftOutError(f"There is no {path}: minigraph leaves out {area}.")
        cure = f"Use {_INSTEAD[name]}" if name in _INSTEAD else "docs/api.md lists every name"
        raise AttributeError(f"There is no {path}. {cure}.")

    return explain
