"""The few lines between a repeated run and its plan.

A training step can take under a microsecond, so the checks around it have to be as cheap. They are
generated: they test that the feeds are like last time's, take the lock, and call the plan.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ..compiler.generated import define
from ..compiler.program import Replan
from ..core import DType
from ..support.errors import DivergenceError
from .feeds import converted

# The loop runs once. It lets every guard leave by `break`, for the one call of `look_up`.
_SOURCE = """\
def make(call, plan, saving, run, {shapes}):
    lock, price, invalidate = call.store.lock, plan.costs.price, call.plans.invalidate
    def entry({arguments}):
        while True:
            {guards}
            with lock:
                try:
                    results = run({arguments})
                except FAILURES as error:
                    return call.failed(error, [{arguments}])
                if {counting}:
                    plan.missed_savings += saving
                    if plan.missed_savings > price: invalidate()
                if {leased}:
                    call.lease -= 1
                    if call.lease <= 0: invalidate()
            return {returned}
        return call.look_up({arguments})
    return entry
"""
_GLOBALS = {"fabs": math.fabs, "FAILURES": (Replan, DivergenceError), "ndarray": np.ndarray}


@lru_cache(256)
def entry_maker(
    kinds: tuple[tuple[DType, bool], ...], returned: str, counting: bool, leased: bool
) -> Callable[..., Callable[..., Any]]:
    """For feeds of these dtypes that are arrays or not, a function that makes entries. It takes the
    `Call`, its plan, the saving that each run misses, the function to run, and the feeds' shapes.

    An entry is `counting` toward compiling its plan, and `leased` while the call has hints. Python
    settles the tests of those two as it compiles the source."""
    names, lines = [f"x{at}" for at in range(len(kinds))], list[str]()
    namespace = {**_GLOBALS, "converted": converted}
    for at, (name, (dtype, is_array)) in enumerate(zip(names, kinds)):
        namespace |= {f"dtype_{name}": np.dtype(dtype.name), f"scalar_{name}": dtype.type}
        lines += _guard(name, f"{name} = converted(call.fed[{at}], {name})", dtype, is_array)
    arguments, shapes = ", ".join(names), ", ".join(f"shape_{name}" for name in names)
    parts = {"arguments": arguments, "shapes": shapes, "guards": ("\n" + " " * 12).join(lines)}
    source = _SOURCE.format(**parts, returned=returned, counting=counting, leased=leased)
    return define(source, "make", namespace)


def _guard(name: str, convert: str, dtype: DType, is_array: bool) -> Sequence[str]:
    """Source that converts the argument `name`, and breaks unless it is then as expected."""
    if is_array:
        return [
            f"if type({name}) is not ndarray or {name}.dtype is not dtype_{name}:",
            f"    {convert}",
            f"    if type({name}) is not ndarray or {name}.dtype != dtype_{name}: break",
            f"if {name}.shape != shape_{name}: break",
        ]
    lines = [f"if type({name}) is scalar_{name}: pass"]
    if dtype.kind == "f":
        fits = f"isinstance({name}, float) and fabs({name}) <= {float(np.finfo(dtype).max)}"
        lines += [f"elif {fits}: {name} = scalar_{name}({name})"]
    elif dtype.kind == "i":
        fits = f"type({name}) is int and abs({name}) <= {np.iinfo(dtype).max}"
        lines += [f"elif {fits}: {name} = scalar_{name}({name})"]
    return [*lines, "else:", f"    {convert}", f"    if {name}.shape: break"]
