"""A cache that forgets what was used longest ago."""

from collections import OrderedDict
from typing import Any, TypeVar

_Value = TypeVar("_Value")


class Recent(OrderedDict[Any, _Value]):
    """Plain indexing leaves the order alone, which is quicker where every nanosecond counts."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def recall(self, key: Any) -> _Value | None:
        if key in self:
            self.move_to_end(key)
        return self.get(key)

    def keep(self, key: Any, value: _Value) -> _Value:
        self[key] = value
        self.move_to_end(key)
        if len(self) > self.limit:
            self.popitem(last=False)
        return value
