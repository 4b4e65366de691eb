import pickle

import numpy as np
import pytest
from conftest import started

import minigraph as tf

INDICES, VALUES = np.array([[1, 2], [0, 0]]), np.array([2.0, 3.0])
DENSE, B = np.array([[3, 0, 0], [0, 0, 2]]), np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.mark.parametrize("shape", [None, [None, 3], [2, 3], "tensor"])
def test_feeding_and_fetching(shape, path):
    a = tf.sparse_placeholder(tf.float32, tf.constant([2, 3]) if shape == "tensor" else shape)
    assert a.shape == ([2, 3] if shape == "tensor" else shape)
    fetches = [tf.sparse_tensor_dense_matmul(a, B), tf.sparse_tensor_to_dense(a), a]
    session = started(**path)
    for fed in [tf.SparseTensorValue(INDICES, VALUES, (2, 3)), (INDICES, VALUES, (2, 3))]:
        product, dense, same = session.run(fetches, {a: fed})
        assert (product.tolist(), dense.tolist()) == ((DENSE @ B).tolist(), DENSE.tolist())
        assert isinstance(same, tf.SparseTensorValue) and same.values.tolist() == [2, 3]
    assert not session.run(fetches[0], {a: (INDICES[:0], [], (2, 3))}).any()


@pytest.mark.parametrize("shape", [None, [2, 3]])
@pytest.mark.parametrize(
    "fed",
    [
        ([[2, 0]], [1], (2, 3)),
        ([[0, -1]], [1], (2, 3)),
        (INDICES, [1], (2, 3)),
        (INDICES, VALUES, (2, 4)),
        (INDICES, VALUES, (2, 3, 1)),
        (INDICES, VALUES, (2,)),
        DENSE,
    ],
)
def test_a_feed_that_does_not_fit(fed, shape, path):
    a = tf.sparse_placeholder(tf.float32, shape)
    with pytest.raises(tf.errors.InvalidArgumentError):
        started(**path).run(tf.sparse_tensor_dense_matmul(a, B), {a: fed})


def test_mistakes():
    a = tf.SparseTensor([[0], [0]], [1.0, 2.0], [2])
    with pytest.raises(tf.errors.InvalidArgumentError, match="repeated"):
        tf.Session().run(tf.sparse_tensor_to_dense(a))
    for mistake in (lambda a: a + a, tf.shape, tf.identity, tf.reduce_sum):
        with pytest.raises(TypeError, match="needs a dense tensor"):
            mistake(a)
    kept = tf.sparse_retain(a, [True, False])
    with pytest.raises(ValueError, match="from before sparse_retain"):
        tf.gradients(tf.reduce_sum(kept.values), kept.values)


@pytest.mark.parametrize("sizes", [(), (3,), (2, 1), (2, 3)])
def test_a_factor_of_unknown_shape(sizes, path):
    a, x = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.float32)
    factor = 1 + np.arange(np.prod(sizes)).reshape(sizes)
    dense, session = tf.sparse_tensor_to_dense(2 * a * x), tf.Session(**path)
    feed = {a: (INDICES, VALUES, (2, 3)), x: factor}
    assert session.run(dense, feed).tolist() == (2 * DENSE * factor).tolist()
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit"):
        session.run(dense, feed | {x: np.ones(4)})


def test_momentum_moves_rows_that_a_later_matrix_does_not_read():
    a, w = tf.sparse_placeholder(tf.float32), tf.Variable([[0.0], [0.0]])
    train = tf.train.MomentumOptimizer(1, 0.5).minimize(tf.sparse_tensor_dense_matmul(a, w))
    session = started()
    for column in (0, 1):
        session.run(train, {a: ([[0, column]], [1], (1, 2))})
    assert session.run(w).tolist() == [[-1.5], [-1]]


def test_a_dropped_value_reads_nothing(path):
    a, keep = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.bool, [None])
    kept = tf.sparse_retain(a, keep) * 2
    product = tf.sparse_tensor_dense_matmul(kept, [[np.inf], [0], [5]])
    session, fed = started(**path), (INDICES, [2, np.nan], (2, 3))
    assert session.run(product, {a: fed, keep: [True, False]}).tolist() == [[0], [20]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="out of range"):
        session.run(product, {a: ([[2, 1]], [1], (2, 3)), keep: [True]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="comes from sparse_retain"):
        session.run(product, {kept: fed})
    assert pickle.loads(pickle.dumps(product)).shape == [None, 1]


def test_one_plan_serves_every_matrix_and_every_dropout():
    a, x = tf.sparse_placeholder(tf.float32), tf.placeholder(tf.float32, [None, 2])
    kept = tf.sparse_retain(a, tf.random_uniform(tf.shape(a.values)) < 0.5)
    product, session = tf.sparse_tensor_dense_matmul(kept, x), tf.Session(kernels="never")
    ring = {n: ([[i, (i + 1) % n] for i in range(n)] * 2, np.ones(2 * n), (n, n)) for n in (5, 7)}
    first, second = (session.plan(product, {a: ring[n], x: np.ones((n, 2))}) for n in ring)
    assert first is second


def test_the_other_ways_to_feed_one():
    a, w = tf.sparse_placeholder(tf.float64), tf.Variable(np.ones((3, 1)))
    loss = tf.reduce_sum((tf.sparse_tensor_dense_matmul(a, w) - 6) ** 2)
    session, fed = started(), (INDICES, VALUES, (2, 3))
    assert session.run(loss, dict(zip(a, fed))) == session.make_callable(loss, a[:])(*fed) == 25
    assert session.run_epochs(
        loss, {tf.placeholder(tf.int32): [0, 1]}, batch_size=1, feed_dict={a: fed}
    ).tolist() == [25, 25]
    assert tf.check_gradients(loss, [w], {a: fed}).ok
    pytest.importorskip("scipy")
    tf.train.ScipyOptimizerInterface(loss).minimize(session, {a: fed})
    np.testing.assert_allclose(session.run(w), [[2], [1], [3]], 1e-4)
