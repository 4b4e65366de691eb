"""Checking gradients against finite differences. Start with `check`."""

from .check import assert_gradients, check_gradients
from .report import GradientReport

__all__ = ["GradientReport", "assert_gradients", "check_gradients"]
