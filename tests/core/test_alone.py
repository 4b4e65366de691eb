"""With nothing else of minigraph imported, the core builds, differentiates and trains."""

import ast
from pathlib import Path

import numpy as np
import pytest
from conftest import python

import minigraph.core

TRAINING = """
    import sys

    import numpy as np

    from minigraph.core.gradients import gradients
    from minigraph.core.graph import placeholder
    from minigraph.core.interpreter import Session
    from minigraph.core.rules import MEAN
    from minigraph.core.variable import Variable

    x, y = placeholder("float64"), placeholder("float64")
    ws = [Variable(np.float64(0)) for _ in range({degree} + 1)]
    error = sum(w * x**power for power, w in enumerate(ws)) - y
    loss = (error * error).apply(MEAN, axes=None, keepdims=False)
    slopes = gradients(loss, ws)
    step = [w.assign_sub(0.5 * slope) for w, slope in zip(ws, slopes)]

    session, data = Session(), {{x: {xs}, y: {ys}}}
    session.run([w.initializer for w in ws])
    first = session.run(slopes, data)
    for _ in range(500):
        session.run(step, data)
    loaded = [name for name in sys.modules if name.startswith("minigraph.")]
    print((np.array(first).tolist(), np.array(session.run(ws)).tolist(), loaded))
"""


@pytest.mark.parametrize("degree", [1, 3])
def test_it_trains_the_line_and_the_cubic(degree):
    xs = np.linspace(-1, 1, 7)
    ys = np.exp(xs)
    printed = python(TRAINING.format(degree=degree, xs=xs.tolist(), ys=ys.tolist()))
    first, trained, loaded = ast.literal_eval(printed)
    powers = np.vander(xs, degree + 1, increasing=True)
    np.testing.assert_allclose(first, -2 * ys @ powers / len(xs), rtol=1e-12)
    np.testing.assert_allclose(trained, np.linalg.lstsq(powers, ys)[0], atol=1e-4)
    assert [name for name in loaded if not name.startswith("minigraph.core")] == []


def test_a_fetched_variable_gives_its_value_after_the_run():
    w, session = minigraph.core.Variable(1.0), minigraph.core.interpreter.Session()
    session.run([w.initializer])
    assert session.run([w, w + 0, w.assign(7.0)]) == [7, 1, 7]


def test_it_is_small_enough_to_read():
    files = [*Path(minigraph.core.__file__).parent.glob("*.py"), Path(minigraph.__file__)]
    assert len(files) <= 14
    assert sum(len(file.read_text("utf-8").splitlines()) for file in files) <= 1900
