"""Every exception: those of the core, and those that only the layers above it raise."""

from ..core.errors import (
    DTypeError,
    FailedPreconditionError,
    InvalidArgumentError,
    MinigraphError,
    ResourceExhaustedError,
    ShapeError,
    UnsupportedError,
)

__all__ = [
    "CheckpointError", "DTypeError", "DivergenceError", "FailedPreconditionError",
    "InvalidArgumentError", "MinigraphError", "MissingExtraError", "NotFoundError",
    "ResourceExhaustedError", "ShapeError", "UnsupportedError",
]  # fmt: skip


class DivergenceError(MinigraphError, FloatingPointError):
    """An optimizer step would have made a variable NaN or infinite, so it was not applied."""


class CheckpointError(MinigraphError, ValueError):
    """A checkpoint that is missing, damaged or made for other variables."""


# What TF1 programs catch around `restore`.
NotFoundError = CheckpointError


class MissingExtraError(MinigraphError, ImportError):
    """A feature whose optional dependency is not installed."""
