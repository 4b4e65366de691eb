import doctest

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg
from minigraph.core.interpreter import Run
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


@pytest.mark.parametrize("kind", [linear.Line, cubic.Polynomial])
def test_lists_predictions_and_the_history(kind):
    model, xs, ys = kind(), [-1, 0, 0.5, 1], [1, 2, 2, 4]
    nodes = len(model.loss.graph.nodes)
    model.train(xs, ys, 0.1, 3)
    model.train(xs, ys, 0.01, 2)
    assert len(model.loss.graph.nodes) == nodes

    powers = np.vander(xs, len(model.variables), increasing=True)
    w, losses = np.zeros(len(model.variables)), []
    for rate in [0.1] * 3 + [0.01] * 2:
        for row, y in zip(powers, ys):
            w -= rate * 2 * (row @ w - y) * row
        losses.append(np.mean((powers @ w - ys) ** 2))
    assert_allclose(model.history, losses, rtol=1e-5)
    assert_allclose(model.predict(xs), powers @ w, rtol=1e-5)
    assert_allclose(model.analytic_gradient(xs, ys), (powers @ w - ys) @ powers / 2, rtol=1e-4)
    with pytest.raises(ValueError, match="shorter"):
        model.train(xs, ys[:3], 0.1, 1)


@pytest.mark.parametrize("kind", [linear.Line, cubic.Polynomial])
@pytest.mark.parametrize("compile", [False, True])
def test_a_breakpoint_in_the_interpreter_sees_training(kind, compile, monkeypatch):
    model, seen, call = kind(compile=compile), set(), Run.call
    monkeypatch.setattr(Run, "call", lambda run, x, values: seen.add(x) or call(run, x, values))
    model.train([1], [2], 0.1, 1)
    assert (model.prediction in seen) != compile
