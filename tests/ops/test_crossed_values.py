"""Values and gradients where two features meet. Each is the true one, or NaN, or an error."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg


def fed(value, dtype=mg.float64):
    """A tensor that no plan can fold."""
    return mg.identity(mg.Variable(np.asarray(value, dtype)))


def run(fetches, path, feed=None):
    session = mg.Session(**path)
    session.run(mg.global_variables_initializer())
    return session.run(fetches, feed)


def d(y, x):
    return mg.gradients(y, x)[0]


def assert_true_or_nan(found, expected, tolerance=1e-6):
    assert_allclose(np.where(np.isnan(found), expected, found), expected, atol=tolerance)


def test_equality_is_elementwise_as_a_tensor(path):
    x, p, q = fed([0, 2]), fed([1, 2, 3, 4], "int32"), fed([1, 0, 3, 4], "int32")
    inverse = mg.where(x != 0, 1 / x, 0.0)
    accuracy = mg.reduce_mean(mg.cast(p == q, mg.float32))
    count = mg.while_loop(lambda i: i != 5, lambda i: i + 1, [0])
    fetches = [inverse, d(inverse, x), accuracy, np.array([0, 1]) == x, ~(x == 2), count]
    found = [np.asarray(value).tolist() for value in run(fetches, path)]
    assert found == [[0, 0.5], [0, -0.25], 0.75, [True, False], [True, False], 5]


def test_equality_is_identity_to_python_and_adds_no_node():
    a, b = mg.constant(1.0), mg.constant(1.0)
    a.graph.finalize()
    assert a in [None, "a", b, a] and a not in [b, 1.0] and [b, a].index(a) == 1
    assert a == a and a != b and not (a == b) and {a: 1, b: 2}[b] == 2  # noqa: SIM201


def test_a_comparison_keeps_the_array_as_it_was(path):
    array = np.ones(2)
    same = fed([1, 2]) == array
    array[:] = 2
    assert run(same, path).tolist() == [True, False]


def test_a_comparison_belongs_where_it_was_written(path):
    x = fed(2.0)
    is_two = x == 2
    inside = mg.cond(x > 0, lambda: is_two, lambda: x < 0)
    assert run([inside, is_two], path) == [True, True]
    assert pickle.loads(pickle.dumps(x != 1)).op.type == "NotEqual"


@pytest.mark.parametrize("start", [0, 32, 64, 70])
def test_a_minibatch_slice_may_pass_the_end(start, path):
    xs, ys = np.arange(70.0), np.linspace(-1, 1, 70)
    x, y, i = fed(xs), fed(ys), mg.placeholder(mg.int32, [])
    product = x[i : i + 32] * y[i : i + 32]
    found = run([product, d(product, x), mg.boolean_mask(product, product > 0)], path, {i: start})
    batch, inside = (xs * ys)[start : start + 32], (start <= xs) & (xs < start + 32)
    for got, value in zip(found, [batch, ys * inside, batch[batch > 0]]):
        assert_allclose(got, value)


@pytest.mark.parametrize("shape", [None, [None]])
def test_a_default_of_unknown_shape(shape, path):
    assert run(mg.placeholder_with_default([1.0, 2.0], shape) * 2, path).tolist() == [2, 4]


@pytest.mark.parametrize(
    "pick",
    [
        lambda y, x: mg.boolean_mask(y, mg.is_finite(x)),
        lambda y, x: mg.gather(y, [0, 2]),
        lambda y, x: y[::2],
    ],
)
def test_a_stable_form_keeps_the_mask(pick, path):
    x, b = fed([0, np.nan, 1]), fed(0.0)
    assert_allclose(run(d(mg.log(pick(mg.sigmoid(x + b), x)), b), path), 0.5 + 1 / (1 + np.e))


def test_a_slice_of_a_loops_state_leaves_the_rest_out(path):
    x = fed([4, -1])
    last = mg.foldl(lambda h, _: mg.stack([h[0] * 2, h[0]]), mg.ones([2]), mg.sqrt(x))
    each = mg.map_fn(lambda row: row[0], mg.sqrt(x)[None])
    assert_allclose(run([d(last, x), d(each, x)], path), [[1.5, 0], [0.25, 0]])


DISTANCES = [
    mg.norm,
    lambda x: mg.sqrt(mg.reduce_sum(x * x)),
    lambda x: (x[0] ** 2 + mg.square(x[1])) ** 0.5,
    lambda x: mg.sqrt(x @ x),
    lambda x: mg.foldl(lambda _, row: mg.norm(row), x[None], x[0]),
    abs,
]
SMOOTH = [
    (lambda r: mg.exp(-((r / 2) ** 2)), -0.5),
    (lambda r: 0.5 * r * r, 1),
    (lambda r: (1 + r) * mg.exp(-r), -1),
    (mg.cos, -1),
]


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize(("function", "curvature"), SMOOTH)
def test_a_smooth_function_of_a_distance_of_zero(distance, function, curvature):
    x = fed([0, 0])
    y = function(distance(x))
    for path in [{"compile": False}, {"kernels": "never"}]:
        slope, hessian = run([d(y, x), mg.hessians(y, x)[0]], path)
        assert slope.tolist() == [0, 0]
        assert_true_or_nan(hessian, curvature * np.eye(2))


@pytest.mark.parametrize("distance", [*DISTANCES[:4], lambda x: abs(x)])
def test_the_square_of_a_distance_is_smooth(distance, path):
    x = fed([0, 0])
    assert_allclose(run(mg.hessians(distance(x) ** 2, x)[0], path), 2 * np.eye(2))


@pytest.mark.parametrize("by_hand", [True, False])
def test_a_distance_that_is_always_zero_has_finite_derivatives(by_hand, path):
    points, length = fed([[0, 0], [3, 4]]), fed(2.0)
    gaps = points[:, None] - points[None]
    if by_hand:
        r = mg.sqrt(mg.reduce_sum(gaps**2, -1) / length**2)
    else:
        r = mg.norm(gaps / length, axis=-1)
    y = mg.reduce_sum(mg.exp(-r))  # 2 + 2 exp(-5 / length)
    by_length, by_points = run([d(d(y, length), length), mg.hessians(y, points)[0]], path)
    along, k = np.outer([0.6, 0.8], [0.6, 0.8]), 2 * np.exp(-2.5)
    assert_allclose(by_length, k * (25 / 16 - 10 / 8))
    assert_allclose(by_points[1, :, 1], k * (along / 4 - (np.eye(2) - along) / 10))


def test_a_negative_sum_of_squares_has_no_root(path):
    x = fed([1, 2])
    totals = [mg.reduce_sum(x**2 * [1, -1]), mg.reduce_sum(x**2) / fed(-1.0)]
    assert np.isnan(run([mg.sqrt(total) ** 2 for total in totals], path)).all()


TURN = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
WEIGHTS = np.random.default_rng(1).normal(size=(3, 3))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("values", [[1, 1, 1], [0, 0, 2], [1, 1, 3], [1, 2, 4]])
@pytest.mark.parametrize("turn", [np.eye(3), TURN])
def test_a_matrix_put_together_from_its_factors(values, turn, dtype, path):
    a = fed(turn * values @ turn.T, dtype)
    symmetric = (a + mg.transpose(a)) / 2
    (eigenvalues, vectors), (s, u, v) = mg.self_adjoint_eig(symmetric), mg.svd(a)
    found = run(
        [
            d(vectors * eigenvalues @ mg.transpose(vectors) * WEIGHTS, a),
            d(u * s @ mg.transpose(v) * WEIGHTS, a),
            d(d(eigenvalues**2, a) * WEIGHTS, a),
            d(d(s**2, a) * WEIGHTS, a),
        ],
        path,
    )
    expected = [(WEIGHTS + WEIGHTS.T) / 2, WEIGHTS, WEIGHTS + WEIGHTS.T, 2 * WEIGHTS]
    assert_true_or_nan(np.array(found), expected, 1e-4)
    assert len(set(values)) < 3 or np.isfinite(found).all()


def test_the_nearest_rotation_to_a_rotation(path):
    a = fed(TURN)
    _, u, v = mg.svd(a)
    found = run(d(u @ mg.transpose(v) * WEIGHTS, a), path)
    assert_true_or_nan(found, (WEIGHTS - TURN @ WEIGHTS.T @ TURN) / 2)


def test_equal_values_do_no_harm_if_their_vectors_are_unused(path):
    a = fed(np.diag([1, 1, 3]))
    (values, vectors), (s, u, _) = mg.self_adjoint_eig((a + mg.transpose(a)) / 2), mg.svd(a)
    top = [vectors[0, -1] * vectors[2, -1], u[0, 0] * u[2, 0]]
    bends = [d(d(x, a)[0, 2], a) for x in (values[-1], s[0])]
    found = np.array(run([*(d(x, a) for x in top), *bends], path))
    assert_allclose(found[:, 0, 2], [1 / 4, 3 / 8, 1 / 4, 3 / 8])
    assert_allclose(found[:, 2, 0], [1 / 4, 1 / 8, 1 / 4, 1 / 8])


@pytest.mark.parametrize("scale", [1e25, 1e-20])
def test_svd_far_from_a_scale_of_one(scale, path):
    def slope(a):
        _, u, v = mg.svd(a)
        return d(u @ mg.transpose(v) * WEIGHTS[:, :2], a)

    tall = TURN[:, :2] * [1, 2]
    far, near = run([slope(fed(tall * scale, "float32")), slope(fed(tall))], path)
    assert_allclose(far.astype(float) * scale, near, atol=1e-5)


def test_l2_normalize_at_any_scale(path):
    x = fed([[3e19, 4e19], [3, 4], [3e-7, 4e-7], [0, 0]], "float32")
    y = mg.nn.l2_normalize(x, 1)
    value, slope = run([y, d(y[:, 0], x)], path)
    assert_allclose(value, [[0.6, 0.8], [0.6, 0.8], [0.3, 0.4], [0, 0]], rtol=1e-6)
    expected = [[0.128e-19, -0.096e-19], [0.128, -0.096], [1e6, 0], [1e6, 0]]
    assert_allclose(slope, expected, rtol=1e-5)


@mg.custom_gradient
def clipped(x):
    return 3 * x, lambda dy: mg.clip_by_value(3 * dy, -1, 1)


@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize("copies", [1, 3])
def test_a_rule_that_clips_has_a_jacobian_and_no_jvp(copies, in_a_loop, path):
    x = fed([1, 2])
    y = mg.tile(mg.map_fn(clipped, x) if in_a_loop else clipped(x), [copies])
    assert_allclose(run(mg.jacobian(y, x), path), np.tile(np.eye(2), (copies, 1)))
    with pytest.raises(mg.errors.UnsupportedError, match="linear in dy"):
        mg.jvp(y, x, [1.0, 0.0])


def test_a_linear_rule_has_a_jvp(path):
    @mg.custom_gradient
    def f(a, b):
        return a * a, lambda dy: [mg.where(a > 0, dy * a + a * dy, 0), mg.zeros_like(b)]

    x = fed([1, 2])
    assert_allclose(run(mg.jvp(f(x, x), x, [1.0, 1.0]), path), [2, 4])


def test_a_rule_with_two_outputs_is_called_once_and_takes_a_list(path):
    @mg.custom_gradient
    def both(pair):
        return pair, lambda *dys: mg.clip_by_global_norm(dys, 1.0)[0]

    xs = [fed(1.0), fed(1.0)]
    a, b = both(xs)
    assert_allclose(run(mg.gradients(3 * a + 4 * b, xs), path), [0.6, 0.8])


def test_reshaping_an_empty_tensor(path):
    assert run(mg.reshape(fed(np.zeros([0, 2, 3])), [0, -1]), path).shape == (0, 6)


def test_an_infinite_global_norm_spoils_everything(path):
    (a, b), length = run(mg.clip_by_global_norm([fed([1, np.inf]), fed([2, 3])], 1.0), path)
    assert np.isnan([a, b]).all() and length == np.inf
