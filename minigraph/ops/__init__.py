"""TF1's vocabulary, most of it composed from a few primitives."""

from .graphs import Graph, global_graph

# The core's own default graph has none of TF1's further methods.
global_graph[0] = Graph()
