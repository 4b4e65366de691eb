"""Many programs reach into TensorFlow for `ops.reset_default_graph()` and its like."""

from minigraph import *  # noqa: F403
