"""Inputs on which autodiff libraries have given NaN or a wrong number, on every code path."""

import pickle

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose

import minigraph as mg


def d(f):
    return lambda x: mg.gradients(f(x), x)[0]


def root_if_positive(x):
    return mg.where(x > 0, mg.sqrt(x), 0)


def long_branch(x):
    y = mg.log(x)
    for _ in range(5):
        y = mg.exp(mg.log(mg.sqrt(y * y + 1) * x) - mg.log(x))
    return mg.where(x > 0, y, 2 * x)


def cross_entropy(x):
    return mg.nn.sigmoid_cross_entropy_with_logits(labels=mg.ones_like(x), logits=x)


def shared_by_two_branches(x):
    root = mg.sqrt(x)
    return mg.where(x > 2, root, 0) + mg.where(x > 0, root, 0)


CASES = {
    "sqrt not taken": (d(root_if_positive), [-1, 4], [0, 0.25]),
    "second order not taken": (d(d(root_if_positive)), [-1, 0, 4], [0, 0, -1 / 32]),
    "third order not taken": (d(d(d(root_if_positive))), [-1, 0, 4], [0, 0, 3 / 256]),
    "1/x not taken": (d(lambda x: mg.where(x > 0, 1 / x, x)), [0, 2], [1, -0.25]),
    "long chain not taken": (d(long_branch), [-1, 0, 1], [2, 2, 0]),
    "shared by two branches": (d(shared_by_two_branches), [-1, 1, 4], [0, 0.5, 0.5]),
    "nested where": (d(lambda x: mg.where(x < 9, root_if_positive(9 - x), x)), [5, 10], [-0.25, 1]),
    "broadcast not taken": (d(lambda x: mg.where(x > 0, mg.sqrt(x[0]) * x, 0)), [-1, -2], [0, 0]),
    "row not taken": (
        d(lambda x: mg.where([False, True], mg.reduce_sum(mg.sqrt(mg.transpose(x)), 0), 0)),
        [[-1, 0], [4, 1]],
        [[0, 0], [0.25, 0.5]],
    ),
    "running total not taken": (
        d(lambda x: mg.where(x > 0, mg.cumsum(mg.sqrt(x)), x)),
        [4, -1],
        [0.25, 1],
    ),
    "product not taken": (
        d(lambda x: mg.where([False, True], mg.reduce_prod(mg.sqrt(x), 1), 0)),
        [[-1, 1], [4, 1]],
        [[0, 0], [0.25, 1]],
    ),
    "missing label with no weight": (
        d(lambda x: mg.losses.mean_squared_error([1, nan], x, weights=[1, 0])),
        [2, 3],
        [2, 0],
    ),
    "element not picked": (d(lambda x: mg.sqrt(x)[1]), [0, 4], [0, 0.25]),
    "element not gathered": (d(lambda x: mg.gather(mg.sqrt(x), [1, 1])), [0, 4], [0, 0.5]),
    "not picked, twice": (d(d(lambda x: mg.log(x)[1:] + mg.log(x)[2])), [0, 1, 2], [0, -1, -0.75]),
    "part of a split": (d(lambda x: sum(mg.split(1 / x, 3)[1:])), [0, 1, 2], [0, -1, -0.25]),
    "matrix not taken": (
        d(lambda x: mg.matrix_inverse(x)[1] + mg.matrix_determinant(x)[1]),
        [[[nan]], [[2]]],
        [[[0]], [[0.75]]],
    ),
    "determinant of NaN": (mg.matrix_determinant, [[nan, 1], [1, 1]], nan),
    "log-determinant of NaN": (mg.linalg.logdet, [[nan, 1], [1, 1]], nan),
    "eigenvalues of NaN": (mg.self_adjoint_eigvals, [[nan, 1], [1, 1]], [nan, nan]),
    "NaN that is not read": (mg.self_adjoint_eigvals, [[2, nan], [1, 2]], [1, 3]),
    "inverse of NaN": (mg.matrix_inverse, [[[nan]], [[2]]], [[[nan]], [[0.5]]]),
    "third order, not taken": (
        d(d(d(lambda x: mg.log(mg.matrix_determinant(x))[1]))),
        [[[0]], [[2]]],
        [[[0]], [[0.25]]],
    ),
    "diagonal alone": (d(lambda x: mg.trace(mg.sqrt(x))), np.eye(2), np.eye(2) / 2),
    "masked out": (d(lambda x: mg.boolean_mask(mg.log(x), x > 0)), [0, 2], [0, 0.5]),
    "infinite base": (d(lambda x: x[0] ** x[1]), [inf, -1], [0, 0]),
    "angle far out": (d(lambda x: mg.atan2(x[0], x[1])), [1, inf], [0, 0]),
    "half norm": (d(lambda x: mg.norm(x, 0.5)), [0, 1, 4], [0, 3, 1.5]),
    "infinite logits": (
        lambda x: mg.nn.sigmoid_cross_entropy_with_logits(labels=[1, 0, 0.25, 1], logits=x),
        [inf, -inf, inf, -inf],
        [0, 0, inf, inf],
    ),
    "root of -inf": (lambda x: x**0.5, -inf, inf),
    "roots of -inf": (lambda x: x**0.5 + x ** (x * 0 + 0.5)[1], [-inf, 4], [inf, 4]),
    "loss of no rows": (lambda x: mg.losses.mean_squared_error(x, x), [], 0),
    "large factors side by side": (
        d(mg.reduce_prod),
        [1e-200, 1e200, 1e200, 1e-200, 1],
        [1e200, 1e-200, 1e-200, 1e200, 1],
    ),
    "clipped away": (d(lambda x: mg.maximum(mg.log(x), 1)), [0, 4], [0, 0.25]),
    "elu far out": (d(mg.nn.elu), [1000, -inf], [1, 0]),
    "power 0": (d(lambda x: x ** [0, 1, 2]), 0, 1),
    "power 0, twice": (d(d(lambda x: x ** [0, 1, 2])), 0, 2),
    "negative base": (d(lambda x: x**3.0), -2, 12),
    "zero base": (d(lambda x: 0**x), 2, 0),
    "one zero factor": (d(mg.reduce_prod), [2, 0, 5], [0, 10, 0]),
    "two zero factors": (d(mg.reduce_prod), [0, 0, 5], [0, 0, 0]),
    "zero factors, twice": (d(d(mg.reduce_prod)), [0, 0, 5], [5, 5, 0]),
    "product out of range": (d(mg.reduce_prod), [1e-200, 1e-200], [1e-200, 1e-200]),
    "tied maxima": (d(mg.reduce_max), [3, 3, 1], [0.5, 0.5, 0]),
    "tied maximum": (d(lambda x: mg.maximum(x, 0)), 0, 0.5),
    "abs at 0": (d(mg.abs), 0, 0),
    "relu at 0": (d(mg.nn.relu), 0, 0),
    "norm at 0": (d(mg.norm), [0, 0], [0, 0]),
    "norm far out": (mg.norm, [3e200, 4e200], 5e200),
    "norm of tiny values": (d(mg.norm), [3e-200, 4e-200], [0.6, 0.8]),
    "saturated sigmoid": (d(mg.sigmoid), [-1000, 1000], [0, 0]),
    "saturated softplus": (d(mg.nn.softplus), [-1000, 0, 1000], [0, 0.5, 1]),
    "log_softmax": (mg.nn.log_softmax, [1000, 0], [0, -1000]),
    "logsumexp of -inf": (mg.reduce_logsumexp, [-inf, -inf], -inf),
    "slope of no odds": (
        d(lambda x: mg.reduce_logsumexp(x, 1) + mg.log(mg.reduce_sum(mg.exp(x), 1))),
        [[-inf, -inf], [0, -inf]],
        [[0, 0], [2, 0]],
    ),
    "masked class": (lambda x: mg.nn.softmax_cross_entropy_with_logits_v2([1, 0], x), [0, -inf], 0),
    "cross-entropy at 0": (d(d(cross_entropy)), 0, 0.25),
    "cross-entropy far out": (cross_entropy, [-1000, 40], [1000, np.exp(-40)]),
    "tiny quotient": (d(lambda x: 1e-200 / x), 1e-200, -1e200),
    "repeated index": (d(lambda x: mg.gather(x, [0, 0, 2])), [1, 2, 3], [2, 0, 1]),
    "late broadcast": (d(lambda x: x * [1, 2, 3]), [5], [6]),
    "singular determinant": (d(mg.matrix_determinant), [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "times 0": (lambda x: x * 0, [inf, nan, 1], [nan, nan, 0]),
    "minus itself": (lambda x: x - x, [inf, 1], [nan, 0]),
    "over itself": (lambda x: x / x, [0, 1], [nan, 1]),
    "no regrouping": (lambda x: (x * 1e200) * 1e200, 1e-300, 1e100),
    "signed zeros": (lambda x: x / 0.0 - x / (-0.0), 1, inf),
    "inverse power of 0": (lambda x: x**-1, [0, 2], [inf, 0.5]),
    "maximum with NaN": (mg.reduce_max, [1, nan, 3], nan),
    "relu of NaN": (lambda x: mg.nn.relu(x) + mg.minimum(1, x), [nan, -1], [nan, -1]),
    "sign of NaN": (mg.sign, [nan, -2, 0], [nan, -1, 0]),
    "NaN is true": (lambda x: mg.cast(mg.cast(x, mg.bool), x.dtype), [nan, 0], [1, 0]),
}


@pytest.mark.parametrize("case", CASES)
def test_right_value(case, path):
    build, value, expected = CASES[case]
    x = mg.placeholder(mg.float64, [None] * np.ndim(value))
    assert_allclose(mg.Session(**path).run(build(x), {x: value}), expected, rtol=1e-13)


@pytest.mark.parametrize("case", CASES)
def test_right_value_when_folded(case):
    build, value, expected = CASES[case]
    assert_allclose(mg.Session().run(build(mg.constant(value, mg.float64))), expected, rtol=1e-13)


def test_branch_not_taken_in_tiles(path, eager_tiles):
    x, w = mg.placeholder(mg.float64, [None]), mg.Variable(np.float64(1))
    session = mg.Session(**path)
    session.run(w.initializer)
    gradient, feed = mg.gradients(root_if_positive(w * x), w)[0], {x: np.tile([-1.0, 4.0], 30_000)}
    assert "tiles" in session.explain(gradient, feed)
    assert session.run(gradient, feed) == 30_000


@pytest.mark.parametrize("index", [3, -1])
def test_index_out_of_range(index, path):
    i = mg.placeholder(mg.int32, [None])
    picked = mg.gather([1.0, 2.0, 3.0], i)
    with pytest.raises(mg.errors.InvalidArgumentError, match=r"(?s)not in the range.*test_hard"):
        mg.Session(**path).run(picked, {i: [0, index]})


@pytest.mark.parametrize(
    "shape", [(4_000_000,), (4_000_000, 2), (50_000, 2), (5000, 20), (60_000,)]
)
def test_float32_means(shape, path):
    x = mg.placeholder(mg.float32, (None, *shape[1:]))
    mean = mg.Session(**path).run(mg.reduce_mean(x, 0), {x: np.full(shape, 0.1, "f")})
    assert_allclose(mean, 0.1, rtol=1e-6)


def test_a_chain_of_30000_ops():
    x = y = mg.placeholder(mg.float64, [])
    for _ in range(30_000):
        y = y + 1
    x, y, slope = pickle.loads(pickle.dumps([x, y, mg.gradients(y * y, x)[0]]))
    assert mg.Session(graph=x.graph).run([y, slope], {x: 1}) == [30_001, 60_002]


@pytest.mark.parametrize("rows", [3000, 100_000, 4_000_000])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("first_row", [0, 1])
def test_float32_sums_inside_a_product(rows, outputs, first_row, path):
    x, w = mg.placeholder(mg.float32, [None, 2]), mg.ones([2, outputs])
    (gradient,) = mg.gradients(mg.reduce_mean(x[first_row:] @ w) * outputs, w)
    found = mg.Session(**path).run(gradient, {x: np.full((rows, 2), 0.1, "f")})
    assert_allclose(found, 0.1, rtol=2e-5)


def test_narrow_dtypes(path):
    x, session = mg.placeholder(mg.uint8), mg.Session(**path)
    assert session.run(mg.sign(x), {x: [0, 1, 200]}).tolist() == [0, 1, 1]
    assert session.run(mg.reduce_mean(np.full(70_000, 0.5, np.float16))) == 0.5


def test_constants_too_large_to_fold():
    ones = np.ones(50_000)
    assert mg.Session().run(mg.reduce_sum(-mg.constant(ones) * ones)) == -50_000


def test_integers_wrap_round(path):
    i = mg.placeholder(mg.int64)
    for top in (2**63 - 1, [2**63 - 1] * 9):
        grew, after = mg.Session(**path).run([i + 1 > i, i + 1], {i: top})
        assert not np.any(grew)
        assert np.all(after == -(2**63))


@pytest.mark.parametrize("value", [[[0.1, 0.3], [0.7, 2.1]], [[1, 3], [2, 6]], [[0, 0], [0, 0]]])
def test_hessian_of_a_singular_determinant(value, path):
    x = mg.placeholder(mg.float64, [2, 2])
    hessian = mg.Session(**path).run(mg.hessians(mg.matrix_determinant(x), x)[0], {x: value})
    assert_allclose(hessian.reshape(4, 4), np.fliplr(np.diag([1, -1, -1, 1])), atol=1e-14)


@pytest.mark.parametrize("rank", range(5))
def test_every_derivative_of_a_determinant(rank, path):
    """det(a + t b) is a polynomial in t, whose whole coefficients five points give exactly."""
    random = np.random.default_rng(rank)
    a = random.integers(-3, 4, (4, rank)) @ random.integers(-3, 4, (rank, 4))
    b, points = random.integers(-3, 4, (4, 4)), np.arange(-2, 3)
    terms = np.polyfit(points, [np.linalg.det(a + t * b) for t in points], 4).round()[::-1]
    t = mg.placeholder(mg.float64, [])
    orders = [mg.matrix_determinant(a + t * b)]
    for _ in range(4):
        orders += mg.gradients(orders[-1], t)
    assert_allclose(mg.Session(**path).run(orders, {t: 0}), terms * [1, 1, 2, 6, 24], atol=1e-9)


MANY = np.zeros(70_000)
FLOAT16 = {
    "mean squared error": (lambda x: mg.losses.mean_squared_error(x * 0, x), [10] * 1000, 100),
    "one large error": (lambda x: mg.losses.mean_squared_error(x * 0, x), [300, 0], 45_000),
    "many weights": (lambda x: mg.losses.absolute_difference(x + 3, x, x + 1), MANY, 3),
    "huber": (lambda x: mg.losses.huber_loss(x * 0, x), [100] * 1000, 99.5),
    "log loss": (lambda x: mg.losses.log_loss([1], x), [0], -np.log(1e-7)),
    "variance": (lambda x: mg.nn.moments(x, [0])[1], [300] + [0] * 9, 8100),
    "sum of columns": (lambda x: mg.reduce_sum(x, 0), [[6e4, 1], [6e4, 1], [-6e4, 1]], [6e4, 3]),
    "many ties": (d(lambda x: 7000 * mg.reduce_max(x)), MANY, 0.1),
    "dropout": (lambda x: mg.reduce_max(mg.nn.dropout(x + 1, 0.25)), MANY, 4),
    "unit length": (mg.nn.l2_normalize, [300, 400], [0.6, 0.8]),
    "clipping": (lambda x: mg.clip_by_norm(x, 1), [48_000, 64_000], [0.6, 0.8]),
    "all at once": (lambda x: mg.clip_by_global_norm([x] * 4, 1)[0][0], [64_000], [0.5]),
    "no variance": (lambda x: mg.nn.batch_normalization(x, x, x, None, None, 1e-8), [0], [0]),
    "penalty": (lambda x: mg.contrib.layers.l2_regularizer(1e-3)(x), [1000], 500),
    "products": (lambda x: mg.cumprod(x)[2] - mg.reduce_prod(x[:, None], 0), [512, 512, 2**-9], 0),
    "eigenvalue": (d(lambda x: mg.self_adjoint_eigvals(mg.cholesky_solve(x, x))), [[2]], [[-0.25]]),
    "l2 loss": (mg.nn.l2_loss, [300], 45_000),
    "norm": (lambda x: mg.norm(x + 1), MANY, 70_000**0.5),
    "logsumexp": (mg.reduce_logsumexp, MANY, np.log(70_000)),
    "log of softmax": (lambda x: mg.log(mg.nn.softmax(x))[0], MANY, -np.log(70_000)),
    "log_softmax": (lambda x: mg.nn.log_softmax(x)[0], MANY, -np.log(70_000)),
    "determinant": (d(mg.matrix_determinant), [[1, 2], [3, 4]], [[4, -3], [-2, 1]]),
    "inverse": (lambda x: mg.matrix_solve(x, mg.matrix_inverse(mg.cholesky(x))), [[4]], 1 / 8),
}


@pytest.mark.parametrize("case", FLOAT16)
def test_float16_overflows_only_if_the_result_does(case, path):
    build, value, expected = FLOAT16[case]
    x = mg.placeholder(mg.float16, [None] * np.ndim(value))
    found = mg.Session(**path).run(build(x), {x: value})
    assert found.dtype == np.float16
    assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("shapes", [([2, 2], [2]), (None, [2]), ([2, 2], None), (None, None)])
def test_loss_weights_are_a_scalar_or_of_equal_rank(shapes, path):
    x, weights = (mg.placeholder(mg.float32, shape) for shape in shapes)
    with pytest.raises(mg.errors.InvalidArgumentError, match=r"(?s)as many axes.*test_hard"):
        loss = mg.losses.mean_squared_error(x * 0, x, weights)
        mg.Session(**path).run(loss, {x: np.eye(2), weights: [1, 0]})
    by_row = mg.losses.mean_squared_error(x * 0, x, weights[:, None])
    assert mg.Session(**path).run(by_row, {x: [[1, 3], [5, 7]], weights: [1, 0]}) == 5
