"""Checking gradients against finite differences. Start with `check`."""

from .backward import assert_backward as assert_backward
from .backward import check_backward as check_backward
from .check import assert_gradients as assert_gradients
from .check import check_gradients as check_gradients
from .report import GradientReport as GradientReport
