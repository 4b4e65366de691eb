"""Each common mistake gets an error with the cause, the cure and the user's own line."""

import numpy as np
import pytest

import minigraph as mg
from minigraph.support import errors

HERE = "test_mistakes.py"


def raises(kind, *phrases):
    return pytest.raises(kind, check=lambda error: all(text in str(error) for text in phrases))


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


def test_missing_feeds_are_all_named():
    x, y, z = (mg.placeholder(mg.float32, name=name) for name in "xyz")
    with raises(errors.InvalidArgumentError, "'x:0', 'z:0'", "feed_dict", HERE):
        mg.Session().run(x + y + z, {y: 1})


@pytest.mark.parametrize(
    ("declared", "fed", "cure"),
    [([None, 1], (3,), "[:, None]"), ([None, 3], (3,), "[value]"), ([None, 3], (3, 5), "value.T")],
)
def test_wrong_feed_shape(declared, fed, cure):
    x, session = mg.placeholder(mg.float32, declared, "x"), mg.Session()
    session.run(x, {x: np.ones([n or 2 for n in declared])})
    with raises(errors.ShapeError, "'x:0'", str(fed), cure, HERE):
        session.run(x, {x: np.ones(fed)})


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (mg.int32, 2.9),
        (mg.int32, 2**32),
        (mg.int64, 2**70),
        (mg.int32, np.nan),
        (mg.bool, 2),
        (mg.float32, 1e200),
        (mg.float32, np.array([1e200])),
        (mg.float32, None),
        (mg.float32, [1.0, None]),
        (mg.float32, "1.5"),
        (mg.float32, 1j),
        (mg.float32, np.ma.masked_equal([1, 2], 2)),
    ],
)
def test_a_conversion_that_would_change_a_value(dtype, value):
    x, session = mg.placeholder(dtype, name="x"), mg.Session()
    session.run(x, {x: 1})
    with raises(errors.DTypeError, "'x:0'", HERE):
        session.run(x, {x: value})
    with raises(errors.DTypeError, HERE):
        mg.constant(value, dtype)


@pytest.mark.parametrize(("dtype", "bad"), [(mg.float32, 1e200), (mg.int32, 0.5)])
def test_the_same_in_a_feed_too_large_to_convert_at_once(dtype, bad, path, eager_tiles):
    x, values = mg.placeholder(dtype, [None], "x"), np.ones(2**20)
    total, session = mg.reduce_sum(x), mg.Session(**path)
    assert session.run(total, {x: values}) == 2**20
    values[-70_000] = bad
    with raises(errors.InvalidArgumentError, "cannot hold", "'x:0'"):
        session.run(total, {x: values})


def test_mixed_dtypes():
    with raises(errors.DTypeError, "float32", "float64", "cast(", HERE):
        mg.constant(1.0) + mg.constant(1.0, mg.float64)


def test_shapes_that_do_not_fit_when_built_or_when_run():
    with raises(errors.ShapeError, "(2, 3)", "inner sizes", HERE):
        mg.matmul(mg.ones([2, 3]), mg.ones([2, 3]))
    a, b = mg.placeholder(mg.float32), mg.placeholder(mg.float32)
    total = a + b
    with raises(errors.ShapeError, "(2,) and (3,)", "total = a + b"):
        mg.Session().run(total, {a: [1, 2], b: [1, 2, 3]})


def test_uninitialised_variable():
    w = mg.Variable(1.0, name="w")
    with raises(errors.FailedPreconditionError, "'w:0'", "global_variables_initializer", HERE):
        mg.Session().run(w.assign_add(1))


def test_optimizer_made_after_the_init_op():
    w = mg.Variable(1.0)
    session, optimizer = started(), mg.train.AdamOptimizer(0.5)
    train = optimizer.minimize(w * w)
    with raises(
        errors.FailedPreconditionError, "Adam", "variables_initializer(optimizer.variables())"
    ):
        session.run(train)
    session.run(mg.variables_initializer(optimizer.variables()))
    assert session.run([train, w])[1] == pytest.approx(0.5)


def test_tensor_from_another_graph():
    old = mg.constant(1.0, name="old")
    mg.reset_default_graph()
    for mistake in (lambda: mg.constant(1.0) + old, lambda: mg.Session().run(old)):
        with raises(errors.InvalidArgumentError, "'old:0'", "another graph", HERE):
            mistake()


def test_closed_session():
    one = mg.constant(1)
    with mg.Session() as session:
        step = session.make_callable(one)
        assert step() == session.run(one) == 1
    for mistake in (step, lambda: session.run(one), lambda: session.run_epochs(one, {})):
        with raises(errors.FailedPreconditionError, "closed"):
            mistake()


def test_tensor_used_as_a_value():
    x = mg.constant(1.0)
    with raises(TypeError, "where()", HERE):
        bool(x > 0)
    with raises(TypeError, "Session.run"):
        mg.Session().run(x, {x: x})
    with raises(TypeError, "reused for a result"):
        mg.Session().run(np.float32(1))


def test_loss_that_no_variable_reaches():
    w = mg.Variable([1.0, 2.0], name="w")
    with raises(ValueError, "'w:0'", "argmax", HERE):
        mg.train.GradientDescentOptimizer(0.1).minimize(mg.to_float(mg.argmax(w)))


COMPARISONS = [mg.subtract, mg.squared_difference, mg.losses.mean_squared_error, mg.losses.log_loss]
COMPARISONS += [mg.equal, mg.not_equal, mg.less, mg.less_equal, mg.greater, mg.greater_equal]
COMPARISONS += [lambda y, x: y * mg.log(mg.sigmoid(x))]


@pytest.mark.parametrize("compare", COMPARISONS)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("shapes", [([3, 1], [3]), ([None, 1], [None]), (None, None)])
def test_column_against_vector(compare, order, shapes, path):
    column, vector = (mg.placeholder(mg.float32, shape) for shape in shapes)
    with raises(errors.ShapeError, "reshape(", "[:, None]", HERE):
        result = compare(*[column, vector][::order])
        mg.Session(**path).run(result, {column: np.ones((3, 1)), vector: np.ones(3)})


def test_gradients_and_compositions_may_pair_a_column_with_a_vector(path):
    column, vector = mg.placeholder(mg.float32, [None, 1]), mg.placeholder(mg.float32, [None])
    pairs = [column / (1 + mg.exp(vector)), mg.maximum(column, vector), column**vector]
    pairs += [mg.one_hot(mg.cast(vector, mg.int32), 3), mg.diag(vector), mg.eye(3)]
    slopes = mg.gradients(mg.gradients(pairs, [column, vector]), [column, vector])
    results = mg.Session(**path).run(pairs + slopes, {column: np.ones((3, 1)), vector: np.ones(3)})
    assert [result.shape for result in results] == [(3, 3)] * 6 + [(3, 1), (3,)]


def test_column_against_vector_on_purpose():
    x, column = mg.placeholder(mg.float32, [None]), mg.placeholder(mg.float32, [None, 1])
    pairs = [x[:, None] - x, x - mg.expand_dims(x, 1), column - [1, 2, 3], x[:, None] * x]
    results = mg.Session().run(pairs, {x: [1, 2, 3], column: np.ones((3, 1))})
    assert [result.shape for result in results] == [(3, 3)] * 4


@pytest.mark.parametrize("rows", [1, 50, 30_000])
def test_divergence_keeps_the_last_finite_values(rows, path, eager_tiles):
    x, w, steps = mg.placeholder(mg.float32, [None]), mg.Variable(1.0, name="w"), mg.Variable(0)
    train = mg.train.GradientDescentOptimizer(50).minimize(mg.reduce_mean(mg.square(w * x)), steps)
    session, feed = started(**path), {x: np.ones(rows, "f")}
    with raises(mg.DivergenceError, "'w:0'", "Lower the learning rate", HERE):
        for _ in range(100):
            session.run(train, feed)
    assert session.run([steps, w]) == [19, pytest.approx((-99.0) ** 19, rel=1e-4)]


def test_divergence_names_the_first_op_that_mattered(path):
    x, w = mg.placeholder(mg.float32, [None], name="data"), mg.Variable([1.0, 1.0])
    harmless = mg.where(x > 0, mg.sqrt(x * w), 0)
    loss = mg.square(harmless + mg.log(x * w + 1, name="guilty"))
    train, session = mg.train.GradientDescentOptimizer(0.1).minimize(loss), started(**path)
    with raises(mg.DivergenceError, "is 'guilty:0'", "clip_by_value", 'name="guilty"'):
        session.run(train, {x: [-2, 1]})
    with raises(mg.DivergenceError, "is 'data:0'", "your data"):
        session.run(train, {x: [np.nan, 1]})


def test_plain_ieee_behaviour_on_request(path):
    w = mg.Variable([0.0, 1.0])
    train = mg.train.GradientDescentOptimizer(1).minimize(mg.log(w))
    assert started(check_numerics=False, **path).run([train, w])[1].tolist() == [
        -np.inf,
        0,
    ]


def test_a_variable_that_was_infinite_already_is_no_divergence(path):
    w = mg.Variable([-np.inf, 1e30])
    train = mg.train.GradientDescentOptimizer(1e30).minimize(mg.reduce_sum(w))
    assert started(**path).run([train, w])[1].tolist() == [-np.inf, 0]


def test_label_out_of_range_and_singular_matrix(path):
    labels, m = mg.placeholder(mg.int32, [None]), mg.placeholder(mg.float32, [2, 2])
    loss = mg.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=m)
    with raises(errors.InvalidArgumentError, "label", "loss = mg.nn"):
        mg.Session(**path).run(loss, {labels: [0, 2], m: np.eye(2)})
    with raises(errors.InvalidArgumentError, "Singular", HERE):
        mg.Session(**path).run(mg.matrix_inverse(m), {m: np.ones((2, 2))})


@pytest.mark.parametrize(
    "build",
    [
        lambda: mg.reduce_sum(mg.ones([10**6, 10**6])),
        lambda: mg.random_normal([10**12]),
        lambda: mg.range(10**12),
        lambda: mg.eye(10**6),
        lambda: mg.constant(1.0, shape=[10**6, 10**6]),
        lambda: mg.Variable(mg.zeros([10**6, 10**6])).initializer,
    ],
)
def test_a_shape_of_terabytes(build, path):
    with raises(errors.ResourceExhaustedError, "the limit is 64 GiB", HERE):
        mg.Session(**path).run(build())


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: mg.Variable(1.0, constraint=abs),
        lambda: mg.layers.dense(mg.ones([1, 1]), 1, kernel_constraint=abs),
        lambda: mg.gather([[1]], [[0]], batch_dims=1),
        lambda: mg.Session(config=mg.ConfigProto(operation_timeout_in_ms=5)),
        lambda: mg.train.Saver([mg.Variable(1)]).save(None, "unused", write_meta_graph=True),
        lambda: mg.train.Saver([mg.Variable(1)], sharded=True),
    ],
)
def test_an_argument_that_is_not_honoured(mistake):
    with raises(errors.UnsupportedError, "does not support the argument", HERE):
        mistake()


def test_areas_left_out_say_so():
    for module, name in [
        (mg.nn, "conv3d"),
        (mg, "data"),
        (mg, "TensorArray"),
        (mg.train, "batch"),
        (mg, "sparse_add"),
        (mg, "distributions"),
        (mg, "keras"),
        (mg.contrib, "seq2seq"),
        (mg.contrib, "slim"),
        (mg.contrib.layers, "batch_norm"),
    ]:
        assert not hasattr(module, name)
        with raises(NotImplementedError, name, "leaves out"):
            getattr(module, name)


def test_a_missing_name_says_where_to_look():
    with raises(AttributeError, "layers.Sparse", "docs/api.md"):
        mg.layers.Sparse(".")


def test_a_placeholder_that_a_notebook_built_twice():
    old, new = (mg.placeholder(mg.float32, name="x") for _ in range(2))
    with raises(errors.InvalidArgumentError, "'x:0'", "reset_default_graph"):
        mg.Session().run(old * 2, {new: 1})


def test_custom_gradient_mistakes():
    with raises(TypeError, "(y, grad)", HERE):
        mg.custom_gradient(lambda x: x * 2)([1.0, 2.0])
    with raises(errors.ShapeError, "(2,)", "reduce_sum", HERE):
        mg.custom_gradient(lambda x, k: (x * k, lambda dy: (dy * k, dy * x)))([1.0, 2.0], 3.0)
