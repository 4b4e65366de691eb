"""`Summary`: the message itself, for logging numbers that were worked out in Python."""

from typing import Any

from .messages import tensorboardx


class Summary:
    """Makes tensorboardX's message of this name, which is not imported until one is needed."""

    def __new__(cls, **fields: Any) -> Any:
        return tensorboardx("proto.summary_pb2").Summary(**fields)

    @staticmethod
    def Value(**fields: Any) -> Any:
        """One entry, such as `Value(tag="reward", simple_value=2.5)`."""
        return Summary().Value(**fields)

    @staticmethod
    def FromString(fetched: bytes) -> Any:
        """The message in the fetched value of a summary."""
        return Summary().FromString(fetched)
