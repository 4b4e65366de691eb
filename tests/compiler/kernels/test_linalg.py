"""Small matrices are solved and factored inside kernels, with LAPACK's answers and errors."""

import numpy as np
import pytest

import minigraph as mg

pytest.importorskip("llvmlite")

OPS = {
    "solve": lambda a: mg.matrix_solve(a, a[..., :1] + 1),
    "inverse": mg.matrix_inverse,
    "cholesky": mg.cholesky,
    "lower": lambda a: mg.matrix_triangular_solve(a, mg.ones_like(a)),
    "upper": lambda a: mg.matrix_triangular_solve(a, mg.ones_like(a), lower=False),
    "determinant": mg.matrix_determinant,
    "slogdet": lambda a: mg.stack(mg.linalg.slogdet(a)),
    "cofactors": lambda a: mg.gradients(mg.matrix_determinant(a), a)[0],
}
HARD = [
    [[0, 1], [1, 0]],
    [[1e-20, 1], [1, 1]],
    [[1, 2], [2, 4]],
    [[0.1, 0.3], [0.3, 0.9]],
    [[0, 0], [0, 0]],
    [[-1, 0], [0, 1]],
    [[1, np.nan], [0, 1]],
    [[1, 0], [np.nan, 1]],
    [[np.inf, 0], [0, 1]],
    [[1e-30, 0], [0, 1e-30]],
    [[1e30, 0], [0, 1e30]],
]


def outcome(step, value):
    try:
        return step(value)
    except mg.errors.InvalidArgumentError as error:
        return str(error)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", OPS)
def test_hard_matrices(name, dtype):
    a = mg.placeholder(dtype, [None, 2, 2])
    y, fused = OPS[name](a), mg.Session(kernels="always")
    steps = [session.make_callable(y, [a]) for session in (fused, mg.Session(compile=False))]
    for matrix in HARD:
        batch = np.array([[[2, 1], [1, 3]], matrix], dtype)
        got, expected = (outcome(step, batch) for step in steps)
        if isinstance(expected, str):
            assert got == expected
        else:
            slack = 1e-15 if name == "cofactors" else 0  # NumPy code finds those by an SVD.
            np.testing.assert_allclose(got, expected, 1e-6, slack, strict=True)
    assert fused.plan(y, {a: batch}).kind == "kernel"


@pytest.mark.parametrize("name", OPS)
def test_any_size_until_lapack_is_quicker(name):
    a = mg.placeholder(mg.float64, [None, None])
    y, fused = OPS[name](a), mg.Session(kernels="always")
    for n in 1, 2, 7, 33, 200:
        root = np.random.default_rng(n).normal(size=(n, n))
        feed = {a: root @ root.T / n + np.eye(n) / 2}
        expected = mg.Session(compile=False).run(y, feed)
        np.testing.assert_allclose(fused.run(y, feed), expected, atol=1e-11 * abs(expected).max())
        by_blocks = name in ("cholesky", "lower", "upper")
        assert (fused.plan(y, feed).kind == "kernel") == (n < 200 or by_blocks)


def test_a_batch_of_any_size_inside_a_loop():
    a = mg.placeholder(mg.float64, [None, 3, 3])
    y = mg.foldl(lambda h, k: mg.matrix_inverse(mg.cholesky(a) * k + h), np.ones(2), a * 0)
    found = mg.Session(kernels="always").run(y, {a: [np.eye(3) * 4] * 5})
    np.testing.assert_allclose(found, [np.eye(3) / 2.5] * 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_triangles_by_blocks_read_only_their_own_half(dtype):
    a, b = mg.placeholder(dtype, [None, None]), mg.placeholder(dtype, [None, None])
    solved = mg.matrix_triangular_solve(a, b), mg.matrix_triangular_solve(a, b, adjoint=True)
    fetches, session = [mg.cholesky(a), *solved], mg.Session(kernels="always")
    # The first width that is a symbol decides whether rows are padded.
    for n, width in (12, 3), (13, 70 if dtype is np.float32 else 2), (37, 16), (150, 19):
        random = np.random.default_rng(n)
        root, right = random.normal(size=(n, n)), random.normal(size=(n, width))
        matrix = root @ root.T / n + np.eye(n)
        feed = {a: np.where(np.tri(n), matrix, np.nan), b: right}
        solutions = (np.linalg.solve(x, right) for x in (np.tril(matrix), np.triu(matrix)))
        expected = [np.linalg.cholesky(matrix), *solutions]
        for got, wanted in zip(session.run(fetches, feed), expected):
            np.testing.assert_allclose(got, wanted, rtol=0, atol=50 * np.finfo(dtype).eps)
        assert session.plan(fetches, feed).kind == "kernel"
