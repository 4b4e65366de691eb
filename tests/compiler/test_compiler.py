"""What the compiler makes of a graph."""

import numpy as np
import pytest

import minigraph as mg


def steps(fetches, feed):
    return sorted(x.primitive.name for x in mg.Session().plan(fetches, feed).program.nodes)


def test_pruning_merging_and_folding():
    x, never_fed = mg.placeholder(mg.float32, name="x"), mg.placeholder(mg.float32)
    mg.sin(never_fed)
    y = mg.exp(x) * mg.exp(x) + mg.log(mg.constant(2.0) * 4)
    assert steps(y, {x: 1}) == ["Exp", "add", "mul"]


def test_gradients_cost_nothing_for_broadcasts_that_did_not_happen():
    a, b = mg.placeholder(mg.float32), mg.placeholder(mg.float32)
    gradients = mg.gradients(mg.tanh(a * b), [a, b])
    assert steps(gradients, {a: [1, 2], b: [3, 4]}).count("Sum") == 0
    assert steps(gradients, {a: [1, 2], b: [3]}).count("Sum") == 1


def test_a_step_through_gather_touches_nothing_as_large_as_the_table():
    ids, table = mg.placeholder(mg.int32, [None, 2]), mg.Variable(mg.ones([1000, 4]))
    loss = mg.gather(table, ids[:, 0]) * mg.nn.embedding_lookup(table, ids[:, 1])
    for optimizer in (
        mg.train.GradientDescentOptimizer,
        mg.train.AdagradOptimizer,
        mg.train.RMSPropOptimizer,
    ):
        program = mg.Session().plan(optimizer(0.1).minimize(loss), {ids: [[1, 2], [2, 3]]}).program
        assert not any(1000 in x.shape for x in (*program.nodes, *program.outputs))


@pytest.mark.parametrize("text", ["x\nimport os", "lambda", "n", "np", "1", "é'\"", "step", "i"])
def test_a_users_name_stays_text(text, kernels):
    x = mg.placeholder(mg.float64, [None], name=text)
    y = mg.reduce_mean(mg.square(x, name=text) + mg.Variable(1.0, dtype=mg.float64, name=text))
    session = mg.Session(kernels=kernels)
    session.run(mg.global_variables_initializer())
    assert session.run(y, {x: np.array([1.0, 3.0])}) == 6
    assert "\nimport" not in session.explain(y, {x: np.array([1.0, 3.0])})
