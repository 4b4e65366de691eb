"""A primitive of a user's own is right on every path, and its slips get clear errors."""

import pickle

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


def test_large_attributes_that_differ_in_the_middle_give_two_results(path):
    dot = Primitive("Dot", lambda x, table: x * table.sum())
    tables = np.zeros((2, 2000), np.float32)
    tables[:, 1000] = 1, 2
    x = mg.placeholder(mg.float32, [])
    ys = [x.apply(dot, table=table) for table in tables]
    assert mg.Session(**path).run(ys, {x: 3}) == [3, 6]


def test_attributes_may_have_any_name_and_value(path):
    scaled = Primitive("Scaled", lambda x, block, ends: np.clip(x * block, *ends))
    x = mg.placeholder(mg.float32, [None])
    y = x.apply(scaled, block=2, ends=(0.0, np.inf)) + 1
    assert mg.Session(**path).run(y, {x: [-1, 3]}).tolist() == [1, 7]


@pytest.mark.parametrize(("value", "shape"), [(np.vecdot, (2,)), (np.matmul, (2, 2))])
def test_a_generalised_ufunc_is_not_taken_for_an_elementwise_one(path, value, shape):
    product = Primitive("Product", value, shape=lambda a, b: shape)
    x, rows = mg.placeholder(mg.float32, [2, 2]), np.float32([[1, 2], [3, 4]])
    found = mg.Session(**path).run(x.apply(product, x + 1) * 2, {x: rows})
    np.testing.assert_array_equal(found, value(rows, rows + 1) * 2)


def test_a_ufunc_whose_loop_raises_gives_the_same_error_on_every_run(path):
    x, session = mg.placeholder(mg.int32, [None]), mg.Session(**path)
    y = (x + 1).apply(Primitive("Power", np.power), x) * 2
    for _ in range(2):
        assert session.run(y, {x: [1, 2]}).tolist() == [4, 18]
        with pytest.raises(mg.errors.InvalidArgumentError, match="negative integer powers"):
            session.run(y, {x: [1, -2]})


def test_two_primitives_of_one_name_survive_pickling(path):
    x = mg.constant(0.0)
    ys = [x.apply(Primitive("f", value)) for value in (np.sin, np.cos)]
    ys = pickle.loads(pickle.dumps(ys))
    assert mg.Session(graph=ys[0].graph, **path).run(ys) == [0, 1]


def test_a_missing_rule_is_an_error_and_none_means_no_gradient():
    x = mg.placeholder(mg.float32)
    with pytest.raises(mg.errors.DTypeError, match="a rule for each input"):
        mg.gradients(x + x.apply(Primitive("f", np.sin)), x)
    for gradient in (None, [None]):
        assert mg.gradients(x.apply(Primitive("f", np.sin, gradient)), x) == [None]


def test_an_op_that_mixes_elements_gets_no_wrong_gradient_under_where(path):
    def slope(**kind):
        rule = [lambda g, y, x: mg.cumsum(g, reverse=True)]
        x = mg.constant([1.0, 2, 3])
        y = mg.where([False, False, True], x.apply(Primitive("Sums", np.cumsum, rule, **kind)), 0)
        return mg.Session(**path).run(mg.gradients(y, x)[0])

    assert slope(kind="other").tolist() == [1, 1, 1]
    with pytest.raises(mg.errors.InvalidArgumentError, match='needs kind="other"'):
        slope()
