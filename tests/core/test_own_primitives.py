"""The slips that are easy to make in a first primitive."""

import numpy as np
import pytest

import minigraph as mg
from minigraph.core.primitive import Primitive


def test_a_rule_that_is_not_in_a_list_is_refused():
    x = mg.placeholder(mg.float32)
    y = x.apply(Primitive("Cube", lambda x: x**3, lambda g, y, x: g * 3 * x * x))
    with pytest.raises(mg.errors.DTypeError, match=r"Write \[rule\]"):
        mg.gradients(y, x)


def test_a_value_must_have_the_shape_that_its_record_says(path):
    def length(x):
        return np.sqrt(x @ x)

    x, session = mg.placeholder(mg.float32, [None]), mg.Session(**path)
    with pytest.raises(mg.errors.ShapeError, match="needs a `shape` rule"):
        session.run(2 * x.apply(Primitive("Length", length)), {x: [3, 4]})
    mended = Primitive("Length", length, shape=lambda x: (), kind="other")
    assert session.run(2 * x.apply(mended), {x: [3, 4]}) == 10
