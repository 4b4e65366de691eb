"""What a node is called in generated source, and in a picture of it.

A tensor keeps its name, with `_` for each `/`. A gradient is named for what it is: `dloss_dw` in
source, and ∂loss/∂w in a picture. Users' text gets into source only this way.
"""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Hashable, Iterable

from .. import primitives as p
from ..autodiff.marks import as_partial, derivative, whole_derivative
from ..core import Tensor
from ..core.graph import Graph
from .program import Node

_RESERVED = {*keyword.kwlist, *vars(builtins), "step", "results", "np"}
# A longer name loses its outer scopes.
_USUAL_LENGTH, _MOST_LETTERS = 27, 80


def source_name(tensor: Tensor) -> str:
    if (mark := derivative(tensor)) is None:
        label = tensor.label[-_MOST_LETTERS:]
        while len(label) > _USUAL_LENGTH and label.count("/") > 1:
            label = label.partition("/")[2]
        return label
    ys, by = as_partial(mark.backward.ys, mark.x)
    order, via = sum(times for _, times in by), mark.via
    words = [f"d{order if order > 1 else ''}{source_name(ys[0]) if len(ys) == 1 else 'ys'}"]
    words += [f"d{source_name(x)}{times if times > 1 else ''}" for x, times in by]
    return "_".join(words + ([] if via is None else ["via", source_name(via)]))[:_MOST_LETTERS]


def namesake(earlier: Tensor | None, later: Tensor) -> Tensor:
    """Which of two tensors that have turned out to be the same value should name it."""
    if earlier is None:
        return later
    if earlier.role == "forward" or later.primitive is p.BEGIN_STEP:
        return earlier
    vague = derivative(earlier) is None and derivative(later) is not None
    return later if vague or later.role == "forward" or whole_derivative(later) else earlier


class Names:
    """Gives each thing an identifier of its own. A tensor has the first claim to its name."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._given: dict[Hashable, str] = {}
        self._reserved = {*_RESERVED, *reserved}
        self._taken = set(self._reserved)
        self._counts: Counter[str] = Counter()
        self._graph: Graph | None = None

    def of(self, node: Node, suffix: str = "") -> str:
        key, tensor = (node, suffix), node.origin if node.stands_for is None else node.stands_for
        if key in self._given:
            return self._given[key]
        self._graph = tensor.graph
        if node.primitive is p.CONSTANT and (node.shape == () or node.stands_for is None):
            return self.unique(key, "c" + suffix)
        # One tensor may have become several steps, and only the last has its value.
        part = "_part" if node.stands_for is None and node.primitive is not p.PLACEHOLDER else ""
        return self.unique(key, source_name(tensor) + part + suffix, tensor.label)

    def unique(self, key: Hashable, text: str, own_label: str | None = None) -> str:
        if key not in self._given:
            name = base = re.sub(r"\W", "_", text, flags=re.ASCII).lstrip("_0123456789") or "t"
            if name in self._reserved:
                name += "_"
            while name in self._taken or (name != own_label and self._names_a_tensor(name)):
                self._counts[base] += 1
                name = f"{base}_{self._counts[base]}"
            self._taken.add(name)
            self._given[key] = name
        return self._given[key]

    def _names_a_tensor(self, name: str) -> bool:
        return self._graph is not None and name in self._graph.by_label
