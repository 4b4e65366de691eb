"""What a program's nodes are called in generated source. Users' text gets in only this way."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .. import primitives as p
from .program import Node

_RESERVED = {*keyword.kwlist, *vars(builtins)}


def short_name(tensor: Any) -> str:
    """A tensor's own name without its scopes, or for a gradient, one such as `dloss_dw`."""
    if "derivative" in vars(tensor):
        return "d{}_d{}".format(*(short_name(x)[:16] for x in tensor.derivative))
    return str(tensor.label.rpartition("/")[2])


class Names:
    """Gives each thing an identifier of its own."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._given: dict[Any, str] = {}
        self._taken = {*_RESERVED, *reserved}
        self._counts: Counter[str] = Counter()

    def of(self, node: Node, suffix: str = "") -> str:
        if node.primitive is p.CONSTANT and node.shape == ():
            label = "c"
        elif node.stands_for is None or _is_part_of_a_gradient(node.stands_for):
            label = "t"
        else:
            label = short_name(node.stands_for)
        return self.unique((node, suffix), label + suffix)

    def unique(self, key: Any, text: str) -> str:
        if key not in self._given:
            name = re.sub(r"\W", "_", text[:40], flags=re.ASCII).lstrip("_0123456789") or "t"
            base = name.rstrip("_0123456789")
            while name in self._taken:
                self._counts[base] += 1
                name = f"{base}_{self._counts[base]}"
            self._taken.add(name)
            self._given[key] = name
        return self._given[key]


def _is_part_of_a_gradient(tensor: Any) -> bool:
    return tensor.gradient_of is not None and "derivative" not in vars(tensor)
