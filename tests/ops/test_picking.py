"""The edges of picking, ranking, contracting and factoring, which the op table does not reach."""

import numpy as np
import pytest

import minigraph as mg
from minigraph.errors import InvalidArgumentError, ShapeError


def fed(value, rank_known=True):
    value = np.asarray(value)
    x = mg.placeholder(value.dtype, [None] * value.ndim if rank_known else None)
    return x, {x: value}


def test_random_equations_agree_with_numpy():
    random, sizes = np.random.default_rng(0), dict(zip("abcde", [2, 3, 1, 2, 4]))
    for _ in range(60):
        terms = ["".join(random.choice(list(sizes), n)) for n in random.integers(0, 4, 3)]
        used = random.permutation(sorted(set("".join(terms))))
        equation = ",".join(terms) + "->" + "".join(used[: random.integers(0, len(used) + 1)])
        values = [random.normal(size=[sizes[letter] for letter in term]) for term in terms]
        feed = {mg.placeholder(mg.float64): value for value in values}
        got = mg.Session(compile=False).run(mg.einsum(equation, *feed), feed)
        np.testing.assert_allclose(got, np.einsum(equation, *values), atol=1e-12, strict=True)


def test_einsum_chooses_an_order_that_fits_in_memory():
    v = mg.ones([10**6], mg.float64)
    assert mg.Session().run(mg.einsum("i,j,i,j", v, v, v, v)) == 1e12


@pytest.mark.parametrize("equation", ["ij", "ij,jk->ii", "ij,jk->z", "i,jk", "i1,jk", "...j,jk->k"])
def test_a_wrong_equation(equation):
    with pytest.raises(InvalidArgumentError, match="built at"):
        mg.einsum(equation, mg.ones([2, 2]), mg.ones([2, 2]))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: mg.einsum("ij,ij", x, mg.transpose(x)),
        lambda x: mg.einsum("ii", x),
        lambda x: mg.tensordot(x, x, [[0, 1], [1, 0]]),
        lambda x: mg.gather_nd(x, [[0, 3]]),
        lambda x: mg.gather_nd(x, [[1, -1]]),
        lambda x: mg.gather_nd(x, [[0.0, 1.0]]),
        lambda x: x[[0, 0], [1, 3]],
        lambda x: mg.boolean_mask(x, [True]),
        lambda x: mg.boolean_mask(x, np.ones((3, 2), bool)),
        lambda x: mg.pad(x, [[2, 0], [0, 0]], "REFLECT"),
        lambda x: mg.pad(x, [[-1, 0], [0, 0]]),
        lambda x: mg.pad(x, [[1, 1]]),
        lambda x: mg.nn.top_k(x, 4).values,
        lambda x: mg.segment_max(x, [-1, 0]),
        lambda x: mg.segment_sum(x, [0]),
        lambda x: mg.cross(x[:, :2], x[:, :2]),
        lambda x: mg.diag_part(x),
        lambda x: mg.reverse(x, [1, -1]),
        lambda x: mg.random_crop(x, [3, 3]),
        lambda x: mg.multinomial(x * [1, np.nan, 1], 1),
        lambda x: mg.matrix_triangular_solve(x[:, :2] * 0, x),
        lambda x: mg.nn.softmax_cross_entropy_with_logits_v2(mg.stack([x, x]), x),
    ],
)
def test_inputs_that_turn_out_not_to_fit(mistake, path):
    x, feed = fed(np.ones((2, 3)))
    with pytest.raises(InvalidArgumentError):
        mg.Session(**path).run(mistake(x), feed)


@pytest.mark.parametrize(
    "cut",
    [
        lambda: mg.split(mg.ones([4]), 10**9),
        lambda: mg.split(mg.placeholder(mg.float32), 10**9),
        lambda: mg.unstack(mg.ones([10**9])),
        lambda: mg.unstack(mg.placeholder(mg.float32), 10**9),
        lambda: list(mg.ones([10**9])),
        lambda: mg.split(mg.ones([4]), mg.ones([10**9], mg.int32)),
        lambda: mg.concat(mg.unstack(mg.range(10**9)), 0),
    ],
)
def test_a_billion_pieces_are_refused(cut):
    with pytest.raises(ShapeError, match="the limit is"):
        cut()


def test_no_rows(path):
    x, feed = fed(np.ones((0, 3)))
    ids = mg.zeros([0], mg.int32)
    results = [x[x[:, 0] > 0], mg.segment_max(x, ids), mg.segment_sum(x, ids), mg.random_shuffle(x)]
    results += [mg.nn.top_k(x, 3).values, mg.einsum("ij,jk", x, np.eye(3))]
    assert [y.shape for y in mg.Session(**path).run(results, feed)] == [(0, 3)] * 6


def test_unique_floats_and_text(path):
    floats, text = mg.Session(**path).run(
        [mg.unique([2.5, np.nan, 2.5, np.nan]), mg.unique(["b", "a", "b"])]
    )
    np.testing.assert_array_equal(floats.y, [2.5, np.nan, np.nan])
    assert (floats.idx.tolist(), text.y.tolist()) == ([0, 1, 0, 2], [b"b", b"a"])


def test_a_large_triangle_ignores_the_other_one():
    random = np.random.default_rng(0)
    a, x = (
        np.tril(random.normal(size=(2, 150, 150))) + 20 * np.eye(150),
        random.normal(size=(150, 2)),
    )
    solved = mg.matrix_triangular_solve(np.where(a == 0, np.nan, a), a @ x)
    np.testing.assert_allclose(mg.Session().run(solved), [x, x], atol=1e-13)


def test_equal_eigenvalues_whose_vectors_are_not_used(path):
    a, feed = fed(np.diag([1.0, 1.0, 3.0]))
    values, vectors = mg.self_adjoint_eig(a)
    gradients = mg.gradients(values, a) + mg.gradients(vectors[0, 2] * vectors[2, 2], a)
    of_trace, of_tilt = mg.Session(**path).run(gradients, feed)
    np.testing.assert_allclose([of_trace, of_tilt], [np.eye(3), np.eye(3, k=-2) / 2])


def test_clipping_zeros_and_huge_gradients(path):
    x, feed = fed(np.float32([0, 0]))
    clipped, session = mg.clip_by_norm(x, 5.0), mg.Session(**path)
    assert session.run(mg.gradients(clipped, x)[0], feed).tolist() == [1, 1]
    for y in (clipped, mg.clip_by_global_norm([x], 5.0)[0][0]):
        np.testing.assert_allclose(session.run(y, {x: [3e30, 4e30]}), [3, 4], rtol=1e-6)


def test_a_clipped_gradient_of_gather_still_moves_only_its_rows(path):
    table, row = mg.Variable([0.0, 0.0]), mg.placeholder(mg.int32, [1])
    clipped, _ = mg.clip_by_global_norm(mg.gradients(4 * mg.gather(table, row), table), 1.0)
    step = mg.train.MomentumOptimizer(1, 0.5).apply_gradients(zip(clipped, [table]))
    session = mg.Session(**path)
    session.run(mg.global_variables_initializer())
    for at in (0, 1, 1):
        session.run(step, {row: [at]})
    assert session.run(table).tolist() == [-1, -2.5]


def test_shuffles_crops_and_classes_are_equally_likely(path):
    mg.set_random_seed(0)
    x, session = mg.constant([0, 1, 2]), mg.Session(**path)
    draws = [mg.random_shuffle(x), mg.random_crop(mg.range(4), [2])]
    orders, crops = zip(*(map(tuple, session.run(draws)) for _ in range(600)))
    assert set(map(tuple, np.sort(orders))) == {(0, 1, 2)}
    assert np.unique(orders, axis=0, return_counts=True)[1] == pytest.approx([100] * 6, abs=35)
    assert [crops.count((at, at + 1)) for at in range(3)] == pytest.approx([200] * 3, abs=45)
    classes = session.run(mg.multinomial([[0, -np.inf, np.log(3)]], 4000))
    assert np.bincount(classes[0]) == pytest.approx([1000, 0, 3000], rel=0.1)


def test_rows_that_a_mask_drops_get_no_gradient_even_if_nan(path):
    x, feed = fed([4.0, -1.0])
    (g,) = mg.gradients(mg.boolean_mask(mg.sqrt(x), x > 0), x)
    assert mg.Session(**path).run(g, feed).tolist() == [0.25, 0]
