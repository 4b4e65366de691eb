"""Large batches go by tiles: the same answers, in bounded memory, on any number of threads."""

import cProfile
import pstats
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigraph as mg

ROWS = 300_001
RANDOM = np.random.default_rng(0)
XS, YS, W = (RANDOM.normal(size=shape) for shape in [(ROWS, 9), ROWS, 9])


def tiled_run(kernels, fetches, feed):
    session = mg.Session(kernels=kernels)
    session.run(mg.global_variables_initializer())
    assert "For each tile" in session.explain(fetches, feed)
    return session.run(fetches, feed)


def regression(dtype=mg.float64):
    x, y = mg.placeholder(dtype, [None, 9]), mg.placeholder(dtype, [None])
    w = mg.Variable(W, dtype=dtype)
    errors = x @ w - y
    return x, y, w, errors, mg.reduce_mean(errors**2)


LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "every other column": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "backwards": lambda x: x[::-1].copy()[::-1],
    "packed records": lambda x: np.array(
        [(0, row) for row in x], [("a", "u1"), ("x", "f8", x.shape[1:])]
    )["x"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_regression_in_any_layout(layout, kernels):
    x, y, w, errors, loss = regression()
    fetches = [errors, loss, mg.gradients(loss, w)[0], mg.reduce_max(x, 0)]
    found = tiled_run(kernels, fetches, {x: LAYOUTS[layout](XS), y: LAYOUTS[layout](YS)})
    residuals = XS @ W - YS
    expected = [residuals, np.mean(residuals**2), 2 * XS.T @ residuals / ROWS, XS.max(0)]
    for got, want in zip(found, expected):
        assert_allclose(got, want, rtol=1e-10, atol=1e-12)


def test_several_passes_over_data_held_in_a_constant(kernels):
    x = mg.constant(XS)
    mean, variance = mg.nn.moments(x, [0])
    z = (x - mean) / mg.sqrt(variance)
    fetches = [mg.matmul(z, z, transpose_a=True) / ROWS, mg.transpose(z), mg.cumsum(z[:, 0])[-2]]
    correlation, transposed, all_but_last = tiled_run(kernels, fetches, {})
    standard = (XS - XS.mean(0)) / XS.std(0)
    assert_allclose(correlation, np.corrcoef(XS.T), atol=1e-12)
    assert_allclose(transposed, standard.T, atol=1e-12)
    assert_allclose(all_but_last, -standard[-1, 0], atol=1e-8)


def test_rows_that_mix_are_not_cut(kernels):
    x = mg.placeholder(mg.float64, [None, 9])
    y = mg.tanh(x)
    fetches = [mg.reduce_sum(y * y[::-1]), mg.reduce_sum(y * mg.reshape(mg.transpose(y), [-1, 9]))]
    t = np.tanh(XS)
    expected = [(t * t[::-1]).sum(), (t * t.T.reshape(-1, 9)).sum()]
    assert_allclose(mg.Session(kernels=kernels).run(fetches, {x: XS}), expected, rtol=1e-10)


def test_argmax_and_gather_inside_tiles(kernels):
    x, table = mg.placeholder(mg.float64, [None, 9]), mg.constant(W)
    total = mg.reduce_sum(mg.gather(table, mg.argmax(x * x + x, 1)))
    assert_allclose(tiled_run(kernels, total, {x: XS}), W[(XS * XS + XS).argmax(1)].sum())


@pytest.mark.parametrize("by_blas", [False, True])
def test_a_wide_layer(kernels, by_blas, monkeypatch):
    if by_blas:
        monkeypatch.setattr("minigraph.compiler.costs._MOST_WEIGHTS_WITHOUT_BLAS", 2**14)
    xs, ws = RANDOM.normal(size=(25_000, 140)), RANDOM.normal(size=(140, 130)) / 12
    x, w = mg.placeholder(mg.float64, [None, 140]), mg.Variable(ws)
    gradient = tiled_run(kernels, mg.gradients(mg.tanh(x @ w), w)[0], {x: xs})
    assert_allclose(gradient, xs.T @ (1 - np.tanh(xs @ ws) ** 2), atol=1e-9)


def test_the_same_bits_on_any_number_of_threads(kernels, monkeypatch):
    x, y, w, _, loss = regression(mg.float32)
    fetches = [mg.reduce_sum(mg.exp(x) * x), mg.gradients(loss, w)[0]]
    for fetch in fetches:
        results = set()
        for threads in "1235":
            monkeypatch.setenv("MINIGRAPH_THREADS", threads)
            results.add(tiled_run(kernels, fetch, {x: XS, y: YS}).tobytes())
        assert len(results) == 1


def test_overflow_in_a_tile_or_between_tiles_is_silent(kernels, eager_tiles):
    x = mg.placeholder(mg.float32, [None])
    values = np.full(10**5, 1e34, "f")
    assert tiled_run(kernels, [mg.reduce_sum(x), mg.reduce_sum(x * x)], {x: values}) == [np.inf] * 2


@pytest.mark.parametrize("batch_size", [None, 1000])
def test_a_read_only_memmap_trains_in_little_memory(tmp_path, kernels, batch_size):
    rows = 2_000_000
    np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (rows, 9))[:, 0] = 1
    xs = np.load(tmp_path / "x.npy", mmap_mode="r")
    x, y, w, _, loss = regression(mg.float32)
    train = mg.train.GradientDescentOptimizer(0.5).minimize(loss)
    session, data = mg.Session(kernels=kernels), {x: xs, y: np.full(rows, 3)}
    session.run(w.initializer)
    session.run_epochs(train, data, batch_size=batch_size)
    tracemalloc.start()
    session.run_epochs(train, data, batch_size=batch_size)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert session.run(w)[0] == pytest.approx(3)
    assert peak < 8e6 < xs.nbytes / 10


def test_group_effects_go_by_tiles(kernels):
    ids, effects = mg.placeholder(mg.int64, [None]), mg.Variable(W)
    groups = np.arange(10 * ROWS) % 7
    gradient = tiled_run(
        kernels, mg.gradients(mg.gather(effects, ids) ** 2, effects)[0], {ids: groups}
    )
    assert_allclose(gradient, 2 * W * np.bincount(groups, minlength=9))


def test_slices_and_lookups_take_memory_in_proportion():
    x = mg.placeholder(mg.float32, [1000, 256])
    loss = mg.reduce_sum(mg.stack(mg.unstack(x)) ** 2) + mg.reduce_sum(mg.gather(x, [3, 3]))
    step, xs = mg.Session().make_callable(mg.gradients(loss, x)[0], [x]), np.ones((1000, 256), "f")
    assert step(xs)[2:5, 0].tolist() == [2, 4, 2]
    tracemalloc.start()
    step(xs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * xs.nbytes


def test_a_kernel_takes_the_tiles_without_python():
    pytest.importorskip("llvmlite")
    x, session = mg.placeholder(mg.float64, [None]), mg.Session(kernels="always")
    total, xs = mg.reduce_sum(mg.exp(x)), np.zeros(4_000_000)
    session.run(total, {x: xs})
    with cProfile.Profile() as profile:
        assert session.run(total, {x: xs}) == len(xs)
    assert pstats.Stats(profile).total_calls < 400


def test_one_shape_in_one_layout_after_another(kernels, eager_tiles):
    x = mg.placeholder(mg.float64, [None, 5])
    fetches, session = [mg.exp(x), mg.reduce_sum(mg.sin(x), 0)], mg.Session(kernels=kernels)
    wide = np.random.default_rng(0).normal(size=(10_002, 10))
    plain = wide[:5001, :5].copy()
    unaligned = np.frombuffer(b" " + plain.tobytes(), offset=1).reshape(plain.shape)
    for xs in plain, plain.copy("F"), wide[::2, ::2], unaligned, wide[5001:, 5:], plain[::-1]:
        for found, wanted in zip(session.run(fetches, {x: xs}), [np.exp(xs), np.sin(xs).sum(0)]):
            assert_allclose(found, wanted, rtol=1e-11)


def test_a_users_primitive_that_mixes_rows_is_not_cut(kernels):
    from minigraph.core.primitive import Primitive

    x = mg.placeholder(mg.float64, [None, 9])
    centred = Primitive("Centred", lambda x: x - x.mean())
    fetches = [mg.reduce_sum(mg.tanh(x).apply(centred) ** 2), mg.ones([3], x.dtype).apply(centred)]
    total, flat = mg.Session(kernels=kernels).run(fetches, {x: XS})
    assert_allclose(total, np.tanh(XS).var() * XS.size, rtol=1e-12)
    assert flat.tolist() == [0, 0, 0]


def test_no_pass_is_made_only_to_copy_columns():
    edges, table = mg.placeholder(mg.int64, [None, 2]), mg.placeholder(mg.float32, [9000, 64])
    sums = mg.unsorted_segment_sum(mg.gather(table, edges[:, 0]), edges[:, 1], 9000)
    feed = {edges: np.zeros((60_000, 2), int), table: np.ones((9000, 64), "f")}
    assert "tiles" not in mg.Session(kernels="never").explain(sums, feed)
