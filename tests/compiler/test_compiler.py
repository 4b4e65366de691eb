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


@pytest.mark.parametrize(
    "keys",
    [
        [np.s_[:, 4:], np.s_[:, :2], np.s_[:, 2:4]],
        [np.s_[:, :3], np.s_[:, 2:5]],
        [np.s_[:, ::2], np.s_[:, 1::2]],
        [np.s_[:, 2::-1], np.s_[:, 3:]],
        [np.s_[None, :, :3], np.s_[None, :, 3:]],
        [np.s_[:, 0], np.s_[:, 1:], np.s_[1:]],
    ],
)
def test_the_gradients_of_several_slices_fill_one_array(keys, kernels):
    x, value = mg.placeholder(mg.float64, [None, 6]), np.arange(18.0).reshape(3, 6)
    (slope,) = mg.gradients([(2 * x)[key] ** 2 for key in keys[:1]] + [x[k] ** 2 for k in keys], x)
    expected = np.zeros((3, 6))
    expected[keys[0]] += 8 * value[keys[0]]
    for key in keys:
        expected[key] += 2 * value[key]
    assert mg.Session(kernels=kernels).run(slope, {x: value}).tolist() == expected.tolist()


@pytest.mark.parametrize("weighted", [False, True])
def test_rows_that_are_gathered_and_summed_again(weighted, kernels):
    sources, targets = mg.placeholder(mg.int32, [None]), mg.placeholder(mg.int64, [None])
    table, value = mg.placeholder(mg.float32, [3, 2]), np.float32([[1, 2], [3, 4], [np.nan, 0]])
    rows = mg.gather(mg.square(table), sources)
    rows = rows * mg.cast(sources + 2, mg.float32)[:, None] if weighted else rows
    sums = mg.unsorted_segment_sum(rows, targets, 2)
    step = mg.Session(kernels=kernels).make_callable(
        [sums, *mg.gradients(sums, table)], [table, sources, targets]
    )
    a, b = (2, 3) if weighted else (1, 1)
    found, slope = step(value, [0, 1, 1, 2], [1, 1, 0, -1])
    assert found.tolist() == [[9 * b, 16 * b], [a + 9 * b, 4 * a + 16 * b]]
    assert slope.tolist() == [[2 * a, 4 * a], [12 * b, 16 * b], [0, 0]]
    with pytest.raises(mg.errors.InvalidArgumentError, match="Index 3 is not in"):
        step(value, [0, 3, 1, 2], [1, 1, 0, -1])


@pytest.mark.parametrize("exponent", [-3.5, -1.5, -0.5, 1.5, 2.5])
def test_a_power_of_a_half_goes_by_a_root_and_agrees_with_c(exponent, kernels):
    x, values = mg.placeholder(mg.float64, [None]), [0, 0.3, 7, 1e-80, 1e80, np.inf, np.nan]
    values, session = np.concatenate([values, np.negative(values)]), mg.Session(kernels=kernels)
    with np.errstate(all="ignore"):
        expected = np.power(values, np.full_like(values, exponent))
    np.testing.assert_allclose(session.run(x**exponent, {x: values}), expected, rtol=2e-15)
    assert "sqrt" in session.explain(x**exponent, {x: values})
