"""One row for each op: how to build it, what NumPy says it is, and inputs to try it on.

A row builds with whichever module it is given, so the table also runs on TensorFlow.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_random = np.random.default_rng(0)


def real(*shape):
    """Values that keep clear of 0, of each other and of halves, where ops have kinks."""
    size = int(np.prod(shape))
    grid = _random.permutation(np.linspace(0.11, 1.93, size + 1))[:size]
    return ((grid + _random.uniform(0, 0.01, size)) * _random.choice([-1, 1], size)).reshape(shape)


def positive(*shape):
    return abs(real(*shape))


def chance(*shape):
    return positive(*shape) / 2


def ints(*values):
    return np.array(values, np.int32)


def definite(*batch):
    a = real(*batch, 3, 3)
    return a @ a.swapaxes(-1, -2) + 3 * np.eye(3)


@dataclass
class Row:
    name: str
    build: Callable
    reference: Callable
    inputs: tuple
    needs: str = "nothing"
    """What must be declared of the inputs: "nothing", their "rank" or their "shape"."""


ROWS = []


def row(name, build, reference, *inputs, needs="nothing"):
    ROWS.append(Row(name, build, reference, tuple(map(np.asarray, inputs)), needs))


def named(name, reference, *inputs):
    def build(tf, *xs):
        for part in name.split("."):
            tf = getattr(tf, part)
        return tf(*xs)

    row(name, build, reference, *inputs)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def huber(error, delta):
    return np.where(abs(error) <= delta, error**2 / 2, delta * (abs(error) - delta / 2))


def patches(x, sizes, strides, margins, fill=0):
    x = np.pad(x, [(0, 0), *margins, (0, 0)], constant_values=fill)
    tops, lefts = (range(0, n - k + 1, step) for n, k, step in zip(x.shape[1:], sizes, strides))
    found = [[x[:, i : i + sizes[0], j : j + sizes[1]] for j in lefts] for i in tops]
    return np.moveaxis(found, 2, 0)


def convolved(x, filters, strides, margins):
    return np.tensordot(patches(x, filters.shape[:2], strides, margins), filters, 3)


def by_a_custom_rule(tf, x):
    @tf.custom_gradient
    def log1pexp(x):
        e = tf.exp(x)
        return tf.log(1 + e), lambda dy: dy * (1 - 1 / (1 + e))

    return log1pexp(x)


FLAGS = np.array([[True, False, True], [False, False, True]])

# fmt: off
for name, reference in {
    "negative": np.negative, "square": np.square, "exp": np.exp, "expm1": np.expm1, "sin": np.sin,
    "cos": np.cos, "atan": np.arctan, "tanh": np.tanh, "sigmoid": sigmoid, "abs": np.abs,
    "sign": np.sign, "round": np.round, "floor": np.floor, "ceil": np.ceil,
    "reciprocal": np.reciprocal, "identity": lambda x: x, "transpose": np.transpose,
    "zeros_like": np.zeros_like, "ones_like": np.ones_like, "norm": np.linalg.norm,
    "reduce_sum": np.sum, "reduce_mean": np.mean, "reduce_prod": np.prod, "reduce_max": np.max,
    "reduce_min": np.min, "reduce_logsumexp": lambda x: np.log(np.exp(x).sum()),
    "argmax": lambda x: x.argmax(0), "argmin": lambda x: x.argmin(0),
    "cumsum": lambda x: x.cumsum(0), "shape": lambda x: ints(*x.shape),
    "size": lambda x: np.int32(x.size), "rank": lambda x: np.int32(x.ndim),
    "nn.relu": lambda x: np.maximum(x, 0), "nn.softplus": lambda x: np.logaddexp(0, x),
    "nn.leaky_relu": lambda x: np.where(x > 0, x, 0.2 * x), "nn.softmax": softmax,
    "nn.elu": lambda x: np.where(x > 0, x, np.expm1(x)), "nn.softsign": lambda x: x / (1 + abs(x)),
    "nn.log_softmax": lambda x: np.log(softmax(x)), "nn.l2_loss": lambda x: (x * x).sum() / 2,
}.items():
    named(name, reference, real(2, 3))

for name, reference in {
    "sqrt": np.sqrt, "rsqrt": lambda x: x**-0.5, "log": np.log, "log1p": np.log1p, "tan": np.tan,
}.items():
    named(name, reference, chance(2, 3))

for name, reference in {
    "add": np.add, "subtract": np.subtract, "multiply": np.multiply, "divide": np.divide,
    "truediv": np.divide, "div": np.divide, "floordiv": np.floor_divide, "mod": np.mod,
    "maximum": np.maximum, "minimum": np.minimum, "squared_difference": lambda a, b: (a - b) ** 2,
    "greater": np.greater, "greater_equal": np.greater_equal, "less": np.less,
    "less_equal": np.less_equal,
}.items():
    named(name, reference, real(2, 1, 3), real(4, 1) * 0.77)

for name, reference in {
    "log2": np.log2, "log10": np.log10, "asin": np.arcsin, "acos": np.arccos, "atanh": np.arctanh,
}.items():
    named(name, reference, chance(2, 3))

for name, reference in {
    "sinh": np.sinh, "cosh": np.cosh, "asinh": np.arcsinh, "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc), "log_sigmoid": lambda x: np.log(sigmoid(x)),
    "cumprod": lambda x: x.cumprod(0),
}.items():
    named(name, reference, real(2, 3))

named("acosh", np.arccosh, positive(3) + 1)
named("atan2", np.arctan2, real(2, 3), real(3))
named("lgamma", np.vectorize(math.lgamma), [-1.5, 0.3, 1.2, 2.5, 7.0])
# Gauss's values at a half and at the whole numbers.
named("digamma", lambda x: np.array([2 - np.log(4), -np.log(4), 0, 1, 11 / 6]) - np.euler_gamma, [-0.5, 0.5, 1.0, 2.0, 4.0])
named("realdiv", np.divide, real(3), real(3))
named("floor_div", np.floor_divide, ints(7, -7), ints(2))
named("floormod", np.mod, ints(7, -7), ints(2))
named("truncatediv", lambda a, b: ints(3, -3, -3, 3), ints(7, -7, 7, -7), ints(2, 2, -2, -2))
named("truncatemod", np.fmod, ints(7, -7, 7, -7), ints(2, 2, -2, -2))
row("truncation of floats", lambda tf, a, b: tf.truncatemod(a, b) + tf.truncatediv(a, b),
    lambda a, b: np.fmod(a, b) + np.trunc(a / b), [7.5, -7.5, 1.0], [2.0, 2.0, -3.0])
named("is_inf", np.isinf, [1.0, np.nan, -np.inf])
named("to_double", np.float64, ints(1, -2))
named("to_int32", np.int32, [1.5, -2.5])
named("to_int64", np.int64, [1.5, -2.5])
row("small integers", lambda tf, x: tf.cast(tf.cast(x, tf.int8), tf.int16) * 300, lambda x: np.int16(x * 300), ints(1, -2))
row("cumprod backwards", lambda tf, x: tf.cumprod(x, 1, exclusive=True, reverse=True),
    lambda x: x[:, ::-1].cumprod(1)[:, ::-1] / x, real(2, 4))
row("cumprod of integers", lambda tf, x: tf.cumprod(x), lambda x: ints(2, -6, 0), ints(2, -3, 0))
row("jvp", lambda tf, x, v: tf.jvp(tf.sin(x) * tf.reduce_sum(x), x, v),
    lambda x, v: np.cos(x) * v * x.sum() + np.sin(x) * v.sum(), real(3), real(3))
row("slogdet", lambda tf, a: tf.multiply(*tf.linalg.slogdet(a)),
    lambda a: np.sign(np.linalg.det(a)) * np.log(abs(np.linalg.det(a))), definite(2) * [[[1]], [[-1]]])
named("linalg.logdet", lambda a: np.log(np.linalg.det(a)), definite(2))

named("pow", np.power, positive(2, 3), real(3))
named("equal", np.equal, ints(1, 2, 3), ints(2))
named("not_equal", np.not_equal, ints(1, 2, 3), ints(2))
named("logical_and", np.logical_and, FLAGS, FLAGS[0])
named("logical_or", np.logical_or, FLAGS, FLAGS[0])
named("logical_not", np.logical_not, FLAGS)
named("is_nan", np.isnan, [1.0, np.nan, np.inf])
named("is_finite", np.isfinite, [1.0, np.nan, -np.inf])
named("nn.relu6", lambda x: np.clip(x, 0, 6), real(2, 3) * 5)
named("nn.bias_add", np.add, real(2, 3), real(3))
named("nn.embedding_lookup", lambda x, i: x[i], real(4, 2), ints(3, 0, 3))
named("where", np.where, FLAGS, real(2, 3), real(2, 3))
named("squeeze", np.squeeze, real(1, 3, 1))
named("to_float", np.float32, ints(1, -2))
named("matrix_inverse", np.linalg.inv, definite(2))
named("matrix_determinant", np.linalg.det, real(2, 3, 3))
named("matrix_solve", np.linalg.solve, definite(), real(3, 2))
named("matmul", np.matmul, real(5, 3), real(3, 4))
named("losses.mean_squared_error", lambda a, b: ((a - b) ** 2).mean(), real(2, 3), real(2, 3))
named("losses.absolute_difference", lambda a, b: abs(a - b).mean(), real(2, 3), real(2, 3) / 3)
named("losses.huber_loss", lambda a, b: huber(a - b, 1).mean(), real(2, 3), real(2, 3) / 3)
named("losses.log_loss", lambda y, p: (-y * np.log(p + 1e-7) - (1 - y) * np.log(1 - p + 1e-7)).mean(),
      chance(2, 3), chance(2, 3))

row("operators", lambda tf, a, b: (2 - a) * -b / (abs(a) + 1) + 1 / b + 2**a + a % 0.7 + a // 0.7,
    lambda a, b: (2 - a) * -b / (abs(a) + 1) + 1 / b + 2**a + a % 0.7 + a // 0.7, real(3), real(3))
row("whole powers", lambda tf, x: x**0 + x**1 + x**2 + x**3 + x**7 + x**-1 + x**-3 + x**11,
    lambda x: 1 + x + x**2 + x**3 + x**7 + x**-1.0 + x**-3.0 + x**11, real(4) / 4 + 1)
row("integer arithmetic", lambda tf, a, b: a // b + a % b - abs(a) * b**2 + tf.div(a, b) + tf.sign(-a),
    lambda a, b: a // b + a % b - abs(a) * b**2 + a // b + np.sign(-a), ints(7, -7, 0), ints(2, 2, -3))
row("integer division", lambda tf, a, b: a / b, np.divide, ints(7, -7), ints(2, 4))
row("cast to int", lambda tf, x: tf.cast(x, tf.int32), np.int32, real(5) * 3)
row("cast to bool", lambda tf, x: tf.cast(tf.cast(x, tf.bool), tf.float64), lambda x: (x != 0) * 1.0,
    ints(0, 2, -1))
row("add_n", lambda tf, a, b: tf.add_n([a, b, a]), lambda a, b: 2 * a + b, real(3), real(3))
row("clip_by_value", lambda tf, x: tf.clip_by_value(x, -0.5, 1.0), lambda x: x.clip(-0.5, 1), real(7))
row("where by rows", lambda tf, c, a, b: tf.where(c, a, b), lambda c, a, b: np.where(c[:, None], a, b),
    FLAGS[0], real(3, 3), real(3, 3))
row("where alone", lambda tf, c: tf.where(c), np.argwhere, FLAGS)
row("stop_gradient", lambda tf, x: x + 0 * tf.stop_gradient(x), lambda x: x, real(3))
row("custom_gradient", by_a_custom_rule, lambda x: np.logaddexp(0, x), real(3))
row("placeholder_with_default", lambda tf, x: tf.placeholder_with_default(x, [3]), lambda x: x, real(3))

for name, reference in [("sum", np.sum), ("mean", np.mean), ("prod", np.prod), ("max", np.max), ("min", np.min)]:
    row(f"reduce_{name} of an axis", lambda tf, x, f=name: getattr(tf, "reduce_" + f)(x, -2),
        lambda x, f=reference: f(x, -2), real(2, 3, 2))
    row(f"reduce_{name} keeping axes",
        lambda tf, x, f=name: getattr(tf, "reduce_" + f)(x, reduction_indices=[0, 2], keep_dims=True),
        lambda x, f=reference: f(x, (0, 2), keepdims=True), real(2, 3, 2))
row("gradient of a product", lambda tf, x: tf.gradients(tf.reduce_prod(x), x)[0], lambda x: x.prod() / x, real(5))
row("reduce_any", lambda tf, x: tf.reduce_any(x, 0), lambda x: x.any(0), FLAGS)
row("reduce_all", lambda tf, x: tf.reduce_all(x, 0), lambda x: x.all(0), FLAGS)
row("integer reductions", lambda tf, x: tf.reduce_sum(x) + tf.reduce_max(x) * tf.reduce_min(x) + tf.reduce_prod(x),
    lambda x: np.int32(x.sum() + x.max() * x.min() + x.prod()), ints(4, -2, 3))
row("argmax of rows", lambda tf, x: tf.argmax(x, 1, output_type=tf.int32), lambda x: np.int32(x.argmax(1)), real(2, 3))
row("cumsum backwards", lambda tf, x: tf.cumsum(x, 1, exclusive=True, reverse=True),
    lambda x: x[:, ::-1].cumsum(1)[:, ::-1] - x, real(2, 4))
for order in (1, 2, 3, np.inf):
    row(f"norm {order}", lambda tf, x, o=order: tf.norm(x, o, axis=1), lambda x, o=order: np.linalg.norm(x, o, 1), real(2, 3))
for order in ("fro", 1, np.inf):
    row(f"matrix norm {order}", lambda tf, x, o=order: tf.norm(x, o, axis=(0, 1)),
        lambda x, o=order: np.linalg.norm(x, o), real(2, 3))

for left, right in [((3,), (3,)), ((5, 3), (3,)), ((3,), (3, 2)), ((2, 1), (1, 3)), ((2, 2, 3), (3, 4)), ((9, 18), (18, 1))]:
    row(f"matmul {left} {right}", lambda tf, a, b: a @ b, np.matmul, real(*left), real(*right))
row("matmul transposed", lambda tf, a, b: tf.matmul(a, b, True, True), lambda a, b: a.T @ b.T, real(3, 2), real(4, 3))
row("cholesky", lambda tf, a: tf.cholesky((a + tf.transpose(a)) / 2), np.linalg.cholesky, definite())
row("diag", lambda tf, x: tf.diag(x), np.diag, real(3))
row("eye", lambda tf, x: x * tf.eye(tf.shape(x)[0], 3, dtype=x.dtype), lambda x: x * np.eye(2, 3), real(2, 3))

for equation, *sizes in [
    ("ij,jk->ik", (2, 3), (3, 2)), ("bij,bkj->kbi", (2, 2, 3), (2, 1, 3)), ("ni,ij,nj->n", (3, 2), (2, 2), (3, 2)),
    ("i,j", (2,), (3,)), ("ijk,kj", (2, 3, 2), (2, 3)), ("iji->j", (2, 3, 2)), ("...ij,...j->...i", (2, 1, 2, 2), (3, 2)),
]:
    row(f"einsum {equation}", lambda tf, *xs, e=equation: tf.einsum(e, *xs), lambda *xs, e=equation: np.einsum(e, *xs),
        *(real(*size) for size in sizes), needs="rank" if "." in equation else "nothing")
for axes in (0, 1, ([0, -1], [1, 0])):
    row(f"tensordot {axes}", lambda tf, a, b, n=axes: tf.tensordot(a, b, n), lambda a, b, n=axes: np.tensordot(a, b, n),
        real(2, 3), real(3, 2), needs="rank")
named("trace", lambda a: np.trace(a, 0, -2, -1), real(2, 2, 3))
named("cross", np.cross, real(2, 3), real(2, 3))
named("matrix_diag", lambda x: x[..., None] * np.eye(3), real(2, 3))
named("matrix_diag_part", lambda a: a.diagonal(0, -2, -1), real(2, 3, 2))
named("matrix_transpose", lambda a: a.mT, real(2, 3, 2))
row("diag_part", lambda tf, a: tf.diag_part(a), np.diag, real(3, 3))
row("matrix_band_part", lambda tf, a: tf.matrix_band_part(a, -1, 1), lambda a: np.tril(a, 1), real(2, 3, 4))
named("matrix_triangular_solve", lambda a, b: np.linalg.solve(np.tril(a), b), definite(2), real(3, 2))
row("upper triangle, transposed", lambda tf, a, b: tf.matrix_triangular_solve(a, b, False, True),
    lambda a, b: np.linalg.solve(np.triu(a).T, b), definite(), real(3, 1))
named("cholesky_solve", lambda a, b: np.linalg.solve(np.tril(a) @ np.tril(a).T, b), definite(), real(3, 1))
named("self_adjoint_eigvals", np.linalg.eigvalsh, real(2, 3, 3))
row("singular values", lambda tf, a: tf.svd(a, compute_uv=False), np.linalg.svdvals, real(2, 3, 2))
for sizes in (4, 2), (3, 3), (2, 3):
    row(f"svd {sizes}", lambda tf, a: tf.matmul(*tf.svd(a)[1:], transpose_b=True),
        lambda a: np.matmul(*np.linalg.svd(a, full_matrices=False)[::2]), real(*sizes))
named("nn.selu", lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)), real(5))
row("count_nonzero", lambda tf, x: tf.count_nonzero(x, 1), lambda x: np.count_nonzero(x, 1), [[0, 0.5, -2], [0, 0, 1]])
row("sequence_mask", lambda tf, n: tf.sequence_mask(n, 3), lambda n: np.array([[1, 0, 0], [0, 0, 0], [1, 1, 1]], bool), ints(1, 0, 5))
row("in_top_k", lambda tf, x, t: tf.nn.in_top_k(tf.cast(x, tf.float32), t, 2), lambda x, t: np.array([True, False, True, False]),
    [[1.0, 2, 3], [1, 2, 3], [1, 1, 1], [1, 2, 3]], ints(1, 0, 2, 3))
# The sign of an eigenvector is arbitrary, so a product of two of its elements is compared.
row("self_adjoint_eig", lambda tf, a: (v := tf.self_adjoint_eig(a)[1]) * v[:1], lambda a: (v := np.linalg.eigh(a)[1]) * v[:1], real(3, 3))

row("gather_nd", lambda tf, x, i: tf.gather_nd(x, tf.stack([i, 1 - i], 1)), lambda x, i: x[i, 1 - i], real(2, 3, 2), ints(1, 0, 1), needs="rank")
row("index by arrays", lambda tf, x, i, j: x[..., i, j], lambda x, i, j: x[..., i, j], real(2, 3, 2), [[2], [-3]], [1, -1, 0])
row("boolean_mask", lambda tf, x, m: tf.boolean_mask(x, m, axis=1), lambda x, m: x[:, m], real(2, 2, 3), FLAGS, needs="rank")
row("index by a mask", lambda tf, x, m: x[m], lambda x, m: x[m], real(3, 2), FLAGS[0], needs="rank")
row("reverse", lambda tf, x: tf.reverse(x, [0, -1]), lambda x: x[::-1, :, ::-1], real(2, 2, 3))
row("pad", lambda tf, x: tf.pad(x, [[1, 0], [2, 1]], constant_values=7), lambda x: np.pad(x, [[1, 0], [2, 1]], constant_values=7), real(2, 3))
for mode in ("reflect", "symmetric"):
    row(f"pad {mode}", lambda tf, x, m=mode: tf.pad(x, [[1, 0], [2, 1]], m.upper()), lambda x, m=mode: np.pad(x, [[1, 0], [2, 1]], m), real(2, 3))
row("unique", lambda tf, x: tf.concat(list(tf.unique(x)), 0), lambda x: ints(7, 2, 9, 0, 1, 0, 2, 1), ints(7, 2, 7, 9, 2))
named("segment_sum", lambda x, i: np.stack([x[0] + x[1], 0 * x[0], x[2]]), real(3, 2), ints(0, 0, 2))
named("segment_max", lambda x, i: np.stack([x[:2].max(0), 0 * x[0], x[2]]), real(3, 2), ints(0, 0, 2))
row("top_k", lambda tf, x: tf.nn.top_k(x, 2).values, lambda x: np.sort(x)[:, :-3:-1], real(2, 4))
row("top_k of ties", lambda tf, x: tf.nn.top_k(x, 3).indices, lambda x: ints(1, 3, 0), ints(4, 5, 4, 5))
row("clip_by_norm", lambda tf, x: tf.clip_by_norm(x, 2.0, [1]), lambda x: np.stack([x[0] * 0.4, x[1]]), [[3.0, -4.0], [1.0, 0.5]])
row("clip_by_global_norm", lambda tf, a, b: tf.clip_by_global_norm([a, None, b], np.float64(0.5))[0][2],
    lambda a, b: b * 0.5 / np.sqrt((a * a).sum() + (b * b).sum()), real(2, 2), real(3))
row("batch_normalization", lambda tf, x, b, s: tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), b, s, 0.125),
    lambda x, b, s: (x - x.mean(0)) / np.sqrt(x.var(0) + 0.125) * s + b, real(3, 2), real(2), real(2))
row("l2_normalize", lambda tf, x: tf.nn.l2_normalize(x, 1), lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), real(2, 3))
named("nn.xw_plus_b", lambda x, w, b: x @ w + b, real(2, 3), real(3, 2), real(2))
named("nn.weighted_cross_entropy_with_logits", lambda z, x, q: -q * z * np.log(sigmoid(x)) - (1 - z) * np.log(sigmoid(-x)),
      chance(2, 3), real(2, 3), positive(3))
row("labels with a spare axis", lambda tf, z, x: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(z), x),
    lambda z, x: -(softmax(z[0]) * np.log(softmax(x))).sum(1), real(1, 2, 3), real(2, 3))

row("layers.flatten", lambda tf, x: tf.layers.flatten(x), lambda x: x.reshape(2, 6), real(2, 3, 2))
row("check_numerics", lambda tf, x: tf.check_numerics(x, "x"), lambda x: x, real(3))
row("losses.sigmoid_cross_entropy", lambda tf, z, x: tf.losses.sigmoid_cross_entropy(z, x, label_smoothing=0.5),
    lambda z, x: (np.logaddexp(0, x) - x * (z / 2 + 0.25)).mean(), chance(2, 3), real(2, 3))
row("losses.softmax_cross_entropy", lambda tf, z, x: tf.losses.softmax_cross_entropy(tf.one_hot(z, 4), x, [3.0, 1.0], 0.5),
    lambda z, x: -((np.eye(4)[z] / 2 + 0.125) * np.log(softmax(x))).sum(1) @ [1.5, 0.5], ints(2, 0), real(2, 4))
row("losses.sparse_softmax_cross_entropy", lambda tf, z, x: tf.losses.sparse_softmax_cross_entropy(z, x, [3.0, 0.0]),
    lambda z, x: -3 * np.log(softmax(x))[0, 2], ints(2, 0), real(2, 3))

row("reshape", lambda tf, x: tf.reshape(x, [tf.shape(x)[1], -1]), lambda x: x.reshape(3, -1), real(2, 3, 2))
row("reshape by a feed", lambda tf, x, s: tf.reshape(x, s), np.reshape, real(2, 3), ints(3, 2))
row("transpose in order", lambda tf, x: tf.transpose(x, [1, 2, 0]), lambda x: x.transpose(1, 2, 0), real(2, 3, 4))
row("flatten a transpose", lambda tf, x: tf.reshape(tf.transpose(x), [-1]), lambda x: x.T.ravel(), real(2, 3))
row("expand_dims", lambda tf, x: tf.expand_dims(x, -2), lambda x: x[:, None], real(2, 3))
row("squeeze an axis", lambda tf, x: tf.squeeze(x, [2]), lambda x: x[:, :, 0], real(1, 3, 1))
row("concat", lambda tf, a, b: tf.concat([a, b, a], -1), lambda a, b: np.hstack([a, b, a]), real(2, 3), real(2, 1))
row("stack", lambda tf, a, b: tf.stack([a, b], 1), lambda a, b: np.stack([a, b], 1), real(2, 3), real(2, 3))
row("unstack", lambda tf, x: tf.unstack(x, 3, axis=1)[2], lambda x: x[:, 2], real(2, 3))
row("many slices", lambda tf, x: tf.stack(tf.unstack(x, 18)[::-1]) * x[0], lambda x: x[::-1] * x[0], real(18))
row("gather from a long table", lambda tf, x, i: tf.gather(x, i), lambda x, i: x[i], real(6, 2), ints(4, 1, 4))
row("split evenly", lambda tf, x: tf.split(x, 2, 1)[1], lambda x: x[:, 2:], real(2, 4))
row("split by sizes", lambda tf, x: tf.split(x, [1, -1, 1])[1], lambda x: x[1:3], real(4, 2))
row("slice", lambda tf, x: tf.slice(x, [1, 0], [-1, 2]), lambda x: x[1:, :2], real(3, 3))
row("tile", lambda tf, x: tf.tile(x, [2, 3]), lambda x: np.tile(x, [2, 3]), real(2, 2))
row("gather", lambda tf, x, i: tf.gather(x, i, axis=1), lambda x, i: x[:, i], real(2, 3, 2), [[2, 0], [2, 2]])
row("index", lambda tf, x: x[1:, None, ..., ::-2], lambda x: x[1:, None, ..., ::-2], real(3, 2, 3))
row("index an element", lambda tf, x: x[-1, 0] * x[1], lambda x: x[-1, 0] * x[1], real(3, 2))
row("index by tensors", lambda tf, x, i: x[i:, i - 2], lambda x, i: x[i:, i - 2], real(3, 4), np.int32(1))
row("one_hot", lambda tf, i: tf.one_hot(i, 3), lambda i: np.eye(4, 3, dtype="f")[i], ints(2, -1, 0))
row("one_hot first", lambda tf, i: tf.one_hot(i, 3, 5, -1, axis=0), lambda i: np.int32(np.eye(3)[i].T * 6 - 1),
    ints(2, 0), needs="rank")
row("unsorted_segment_sum", lambda tf, x, i: tf.unsorted_segment_sum(x, i, 3),
    lambda x, i: np.stack([x[i == k].sum(0) for k in range(3)]), real(4, 2), ints(2, 0, 2, -1))
row("fill", lambda tf, x, n: tf.fill([n, 2], x) + tf.ones([2], x.dtype) - tf.zeros([n, 1], x.dtype),
    lambda x, n: np.full((n, 2), x + 1), real(), np.int32(3))
row("range", lambda tf, n: tf.range(n) + tf.range(10, 1, -3), lambda n: ints(10, 8, 6), np.int32(3))
row("range of floats", lambda tf: tf.concat([tf.range(0, 0.9, 0.3), tf.range(0, 1.1, 0.1)[-1:]], 0),
    lambda: np.float32([0, 0.3, 0.6, 1]))
row("linspace", lambda tf, a, b: tf.linspace(a, b, 5), lambda a, b: np.linspace(a, b, 5), real(), real())

row("softmax of columns", lambda tf, x: tf.nn.softmax(x, 0), lambda x: softmax(x, 0), real(2, 3))
row("formulas by hand", lambda tf, x: tf.log(1 / (1 + tf.exp(-x))) * tf.sqrt(tf.reduce_sum(x * x)),
    lambda x: np.log(sigmoid(x)) * np.linalg.norm(x), real(2, 3))
row("moments", lambda tf, x: tf.stack(tf.nn.moments(x, [0])), lambda x: np.stack([x.mean(0), x.var(0)]), real(4, 2))
row("dropout of nothing", lambda tf, x: tf.nn.dropout(x, 1.0), lambda x: x, real(2, 3))
row("sigmoid cross-entropy", lambda tf, z, x: tf.nn.sigmoid_cross_entropy_with_logits(labels=z, logits=x),
    lambda z, x: -z * np.log(sigmoid(x)) - (1 - z) * np.log(1 - sigmoid(x)), chance(2, 3), real(2, 3))
row("softmax cross-entropy", lambda tf, z, x: tf.nn.softmax_cross_entropy_with_logits(labels=tf.one_hot(z, 3, dtype=x.dtype), logits=x),
    lambda z, x: -np.log(softmax(x))[[0, 1], z], ints(2, 0), real(2, 3))
row("softmax cross-entropy v2", lambda tf, z, x: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(z), x),
    lambda z, x: -(softmax(z) * np.log(softmax(x))).sum(1), real(2, 3), real(2, 3))
row("sparse cross-entropy", lambda tf, z, x: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=z, logits=x),
    lambda z, x: -np.log(softmax(x))[[0, 1], z], ints(2, 0), real(2, 3))
for reduction, divisor in [("SUM", 1), ("MEAN", 9), ("SUM_OVER_BATCH_SIZE", 9), ("SUM_BY_NONZERO_WEIGHTS", 6)]:
    row(f"weighted loss {reduction}",
        lambda tf, a, b, r=reduction: tf.losses.huber_loss(a, b, [[2.5], [0.0], [0.5]], 0.5, reduction=getattr(tf.losses.Reduction, r)),
        lambda a, b, d=divisor: (huber(a - b, 0.5) * [[2.5], [0], [0.5]]).sum() / d, real(3, 3), real(3, 3) / 3)

row("conv1d", lambda tf, x, w: tf.nn.conv1d(x, w, 2, "SAME"),
    lambda x, w: convolved(x[:, None], w[None], (1, 2), [(0, 0), (0, 1)])[:, 0], real(2, 4, 2), real(3, 2, 2), needs="shape")
row("conv2d", lambda tf, x, w: tf.nn.conv2d(x, w, [1, 2, 1, 1], "SAME"),
    lambda x, w: convolved(x, w, (2, 1), [(1, 1), (0, 1)]), real(2, 3, 3, 2), real(3, 2, 2, 2), needs="shape")
row("conv2d, dilated", lambda tf, x, w: tf.nn.conv2d(x, w, 1, "VALID", dilations=[1, 2, 1, 1]),
    lambda x, w: convolved(x, np.insert(w, 1, 0, 0), (1, 1), [(0, 0)] * 2), real(1, 4, 3, 1), real(2, 2, 1, 2), needs="shape")
row("conv2d_transpose", lambda tf, x, w: tf.nn.conv2d_transpose(x, w, [2, 4, 3, 1], [1, 2, 2, 1]),
    lambda x, w: np.tensordot(x, convolved(np.eye(12).reshape(12, 4, 3, 1), w, (2, 2), [(0, 1), (1, 1)]), [[1, 2, 3]] * 2).reshape(2, 4, 3, 1),
    real(2, 2, 2, 2), real(3, 3, 1, 2), needs="shape")
row("max_pool", lambda tf, x: tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID"),
    lambda x: x.reshape(2, 2, 2, 1, 2, 2).max((2, 4)), real(2, 4, 2, 2))
for name, pool in [("max_pool", np.nanmax), ("avg_pool", np.nanmean)]:
    row(f"{name}, overlapping", lambda tf, x, name=name: getattr(tf.nn, name)(x, [1, 3, 2, 1], [1, 2, 1, 1], "SAME"),
        lambda x, pool=pool: pool(patches(x, (3, 2), (2, 1), [(1, 1), (0, 1)], np.nan), (3, 4)), real(2, 3, 3, 2))
# fmt: on
