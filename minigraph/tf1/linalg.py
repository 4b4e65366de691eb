"""`tf.linalg`."""

from ..ops.linalg import logdet, slogdet

__all__ = ["logdet", "slogdet"]
