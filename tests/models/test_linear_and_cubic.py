import doctest

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg
from minigraph.models import cubic, datasets, linear

XS, YS = ((c - c.mean()) / c.std(ddof=1) for c in datasets.load_fire_theft())


@pytest.mark.parametrize("module", [linear, cubic])
def test_the_example_at_the_top(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("kind", [linear.Line, cubic.Polynomial])
@pytest.mark.parametrize("epochs", [0, 3])
def test_autodiff_equals_the_analytic_gradient(kind, epochs):
    model, ys = kind(dtype=mg.float64), YS + 1
    model.train(XS, ys, 0.001, epochs)
    found = model.session.run(mg.gradients(model.loss, model.variables), {model.x: XS, model.y: ys})
    assert np.abs(found).min() > 0.1
    assert_allclose(found, model.analytic_gradient(XS, ys), rtol=1e-12)
