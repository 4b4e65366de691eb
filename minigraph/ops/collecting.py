"""Collections: named lists that a graph keeps for the program, such as its trainable variables."""

from collections.abc import Hashable, Iterable
from typing import Any

from ..core.graph import get_default_graph

__all__ = [
    "GraphKeys", "add_to_collection", "add_to_collections", "get_collection", "get_collection_ref",
]  # fmt: skip


class GraphKeys:
    """The names of TF1's standard collections. Any other name makes a collection too."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    LOCAL_VARIABLES = "local_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    GLOBAL_STEP = "global_step"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    SUMMARIES = "summaries"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    WEIGHTS, BIASES, ACTIVATIONS = "weights", "biases", "activations"


def add_to_collection(name: Hashable, value: Any) -> None:
    """Append any value to a collection of the default graph."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Iterable[Hashable], value: Any) -> None:
    """Append a value to each of these collections."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Hashable, scope: str | None = None) -> list[Any]:
    """A copy of a collection, or of those in it whose names start with the pattern `scope`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Hashable) -> list[Any]:
    """The graph's own list, which may be changed."""
    return get_default_graph().get_collection_ref(key)
