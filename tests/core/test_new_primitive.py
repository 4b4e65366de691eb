"""The recipe for adding a primitive, exactly as the manual and the core give it."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

import minigraph as mg
from minigraph.core import primitive

PAGE = (Path(__file__).parents[2] / "docs" / "how-it-works.md").read_text("utf-8")
RECIPES = {
    "manual": re.search(r"Adding a primitive.*?```python\n(.*?)```", PAGE, re.DOTALL)[1],
    "core": textwrap.dedent(primitive.__doc__.split("\n\n")[1]),
}


@pytest.fixture(params=RECIPES)
def cube(request):
    names = {"x": mg.placeholder(mg.float32), "Primitive": primitive.Primitive}
    exec(RECIPES[request.param], names)
    return names["CUBE"]


@pytest.mark.parametrize(
    "value", [2.0, [0.5, -1, 3], np.ones((2, 3))], ids=["scalar", "vector", "matrix"]
)
def test_it_runs_and_is_differentiated_twice(cube, path, value):
    x = mg.placeholder(mg.float32)
    y = 2 * (x + 1).apply(cube) - x
    (slope,) = mg.gradients(y, x)
    found = mg.Session(**path).run([y, slope, *mg.gradients(slope, x)], {x: value})
    u = np.float32(value) + 1
    np.testing.assert_array_equal(found, [2 * u**3 - u + 1, 6 * u**2 - 1, 12 * u], strict=True)


def test_it_trains(cube, path):
    side = mg.Variable(1.0)
    train = mg.train.GradientDescentOptimizer(0.004).minimize(mg.square(side.apply(cube) - 8))
    session = mg.Session(**path)
    session.run(side.initializer)
    for _ in range(30):
        session.run(train)
    assert session.run(side) == pytest.approx(2)


def test_it_is_drawn_with_its_rule_and_passes_the_check(cube):
    x = mg.placeholder(mg.float32, [], "a")
    y = x.apply(cube, name="y")
    text = " ".join(re.findall(">([^<>]+)<", mg.draw(y, {x: 2}, gradients=True).source))
    assert "y = cube(a) 8" in text
    assert "∂y/∂a = ∂y/∂y × 3 × a × a 12" in text
    assert mg.check_gradients(y, x, {x: 2}, expected=12.0, order=2).ok
