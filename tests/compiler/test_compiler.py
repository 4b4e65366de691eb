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


def test_values_that_are_only_waited_for(path):
    x, session = mg.placeholder(mg.float64, [None]), mg.Session(**path)
    with mg.control_dependencies([x * 2, mg.reduce_sum(x)]):
        y = x[::-1]
    assert session.run(y, {x: [1, 2]}).tolist() == [2, 1]
    assert session.run(mg.group(x + 1), {x: [1, 2]}) is None


def test_a_check_that_is_sure_to_fail(path):
    x = mg.placeholder(mg.float64, [None, 3])
    padded = mg.pad(x, [[1, 2], [2, 1]], "REFLECT")
    with pytest.raises(mg.errors.InvalidArgumentError, match="cannot mirror"):
        mg.Session(**path).run([padded, *mg.gradients(padded**2, x)], {x: np.ones((1, 3))})


def test_the_same_check_outside_a_branch_and_inside(path):
    n, session = mg.placeholder(mg.int32, []), mg.Session(**path)
    y = 7 % n + mg.cond(n > 1, lambda: 9 // n, lambda: n)
    assert session.run(y, {n: 4}) == 3 + 2
    with pytest.raises(mg.errors.InvalidArgumentError, match="Division by 0"):
        session.run(y, {n: 0})


def test_a_loop_that_takes_no_round_raises_no_error(path):
    n, session = mg.placeholder(mg.int32, []), mg.Session(**path)
    _, y = mg.while_loop(lambda i, a: i < n, lambda i, a: (i + 1, a + mg.pow(2, n)), [0, 0])
    assert [session.run(y, {n: each}) for each in (3, -1)] == [24, 0]
