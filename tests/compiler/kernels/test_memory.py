"""Kernels work on raw memory. Here every buffer has guard bytes round it, and every feed ends or
starts at a page that may not even be read."""

import ctypes
import gc
import mmap
import os
from unittest import mock

import numpy as np
import pytest
from random_movements import random_movements
from random_steps import assert_alike, outcome, random_step

import minigraph as mg
from minigraph.compiler.kernels.llvm import jit
from minigraph.compiler.sizes import formula

pytest.importorskip("llvmlite")
pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="protects pages"),
    pytest.mark.usefixtures("some_on_threads"),
]

SCALE = int(os.environ.get("MINIGRAPH_RANDOM_GRAPHS", "1"))
PAGE, GUARD = mmap.PAGESIZE, 0xFF  # These bytes read as NaN, or as an index of -1.


class Fences:
    def __init__(self, at_the_end):
        self.at_the_end, self.gaps = at_the_end, []

    def array(self, value):
        value = np.asarray(value)
        room = -(-value.nbytes // PAGE) * PAGE + PAGE
        memory = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE), np.uint8)
        memory[:] = GUARD
        for page in (0, PAGE + room):
            assert not ctypes.CDLL(None).mprotect(
                ctypes.c_void_p(memory.ctypes.data + page), PAGE, 0
            )
        first = PAGE + (room - value.nbytes) * self.at_the_end
        self.gaps += [memory[PAGE:first], memory[first + value.nbytes : PAGE + room]]
        fenced = memory[first : first + value.nbytes].view(value.dtype).reshape(value.shape)
        fenced[...] = value
        return fenced


def arrays_in(scratch, symbols, sizes):
    """The offset and the bytes of each array. No kernel may write between them."""
    pools = scratch.layout(*sizes)[1]
    starts = {x: at for x, at in scratch.offsets.items() if x.count != 1}
    starts |= {x: pools[2 * n] + k * pools[2 * n + 1] for x, (n, k) in scratch.pooled.items()}
    nbytes = formula([x.count * x.dtype.itemsize for x in starts], symbols)(*sizes)
    return sorted(set(zip(starts.values(), nbytes)))


def fenced_step(session, fetches, feed, fences):
    kernel, rows = session.plan(fetches, feed), len(next(iter(feed.values())))
    if kernel.kind != "kernel":
        pytest.skip("an empty tensor splits this step between kernels and NumPy code")
    program, sizes = kernel.program, [rows] * len(kernel.program.symbols)
    shapes = formula([x.shape for x in program.results], program.symbols)(*sizes)
    results = [fences.array(np.zeros(shape, x.dtype)) for shape, x in zip(shapes, program.results)]
    feeds = [fences.array(value) for value in feed.values()]
    layout, given = kernel.module(jit.host()).scratch, []

    def scratch(nbytes):
        given.append(fences.array(np.full(-(-nbytes // 64) * 64, GUARD, np.uint8)))
        return given[-1]

    sweep = kernel.sweeper([(rows, tuple(sizes))], [0] * len(feeds), [0] * len(results))
    with mock.patch("minigraph.compiler.kernels.kernel._scratch", scratch):
        assert sweep(feeds + results, (0, 1, 0, 1, 0)) == 1
    blocks = arrays_in(layout, program.symbols, sizes)
    for (start, size), (end, _) in zip(blocks, [*blocks[1:], (len(given[0]), 0)]):
        assert start + size < end and (given[0][start + size : end] == GUARD).all()
    for array, value in zip(feeds, feed.values()):
        assert (array == value).all()
    return results


def fenced_outcome(seed, fetches, batches, monkeypatch):
    monkeypatch.setenv("MINIGRAPH_VECTOR_BITS", ["128", "256", "512"][seed % 3])
    session, stored, fences = mg.Session(kernels="always"), {}, Fences(at_the_end=seed % 4 < 2)
    plain = session.store.array
    monkeypatch.setattr(
        session.store,
        "array",
        lambda x: stored[x] if x in stored else stored.setdefault(x, fences.array(plain(x))),
    )
    session.run(mg.global_variables_initializer())
    found = [x for feed in batches for x in fenced_step(session, fetches, feed, fences)]
    assert all((gap == GUARD).all() for gap in fences.gaps)
    return found + session.run(mg.global_variables())


@pytest.mark.parametrize("seed", range(5000, 5000 + 40 * SCALE))
def test_no_step_reaches_outside_its_buffers(seed, monkeypatch):
    dtype = [np.float64, np.float32][seed % 2]
    fetches, feeds = random_step(seed, dtype)
    batches = [feeds(rows) for rows in (1 if seed % 5 == 0 else 2, 13, 35)]
    expected = outcome(mg.Session(compile=False), fetches, batches)
    assert_alike(fenced_outcome(seed, fetches, batches, monkeypatch), expected, dtype)


@pytest.mark.parametrize("seed", range(7000, 7000 + 33 * SCALE))
def test_no_loop_or_branch_reaches_outside_its_buffers(seed, monkeypatch):
    fetches, feeds = random_movements(seed)
    batches = [feeds(5, 2), feeds(3, 0), feeds(19, 3)]
    expected = outcome(mg.Session(compile=False), fetches, batches)
    found = fenced_outcome(seed, fetches, batches, monkeypatch)
    for got, wanted in zip(found, expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize("seed", range(6000, 6000 + 6 * SCALE))
def test_strided_and_read_only_feeds(seed):
    fetches, feeds = random_step(seed, np.float64)
    clean = [feeds(rows) for rows in (9, 1, 20)]
    layouts = [
        np.asfortranarray,
        lambda x: np.broadcast_to(x, x.shape),
        lambda x: np.repeat(x[::-1], 2, 0)[::-2],
    ]
    awkward = [
        {x: layout(value) if value.ndim else value for x, value in feed.items()}
        for feed, layout in zip(clean, layouts)
    ]
    expected = outcome(mg.Session(compile=False), fetches, clean)
    assert_alike(outcome(mg.Session(kernels="always"), fetches, awkward), expected, np.float64)


@pytest.mark.parametrize("index", [-1, 4, 2**31 - 1, -(2**31)])
def test_an_index_out_of_range_is_an_error_that_changes_nothing(index):
    ids, table = mg.placeholder(mg.int32, [None]), mg.Variable(np.ones((4, 9)))
    train = mg.train.MomentumOptimizer(0.1, 0.9).minimize(mg.gather(table, ids) ** 2)
    session = mg.Session(kernels="always")
    session.run(mg.global_variables_initializer())
    assert session.plan(train, {ids: [0, index]}).kind == "kernel"
    with pytest.raises(mg.errors.InvalidArgumentError, match=f"Index {index} is not in the range"):
        session.run(train, {ids: [0, index]})
    assert (session.run(table) == 1).all()


def test_a_primitive_with_a_wrong_shape_rule_cannot_make_a_kernel_read_too_far():
    x = mg.placeholder(mg.float64, [None])
    short = x.apply(mg.core.primitive.Primitive("FirstTwo", lambda x: x[:2]))
    with pytest.raises(mg.errors.InvalidArgumentError):
        mg.Session(kernels="always").run(mg.tanh(short) * x + x, {x: np.ones(1000)})


def test_code_is_freed_with_its_plans():
    from minigraph.compiler.kernels.llvm.jit import Compiled

    x = mg.placeholder(mg.float64, [])
    for k in range(80):
        with mg.Session(kernels="always") as session:
            assert session.run(x + k * 1.5, {x: 1}) == 1 + k * 1.5
    gc.collect()
    assert sum(type(each) is Compiled for each in gc.get_objects()) < 50


@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_no_matrix_or_window_reaches_outside_its_buffers(seed, monkeypatch):
    random = np.random.default_rng(seed)
    n, size, stride, channels = random.integers(1, [12, 4, 4, 10]).tolist()
    n += 15 * (seed % 4 == 3)  # Such matrices go by blocks.
    x = mg.placeholder(mg.float64, [None, n, n])
    w = mg.Variable(random.normal(size=(size, size, 1, channels)))
    image = mg.nn.conv2d(x[..., None], w, stride, "SAME")
    image = random.choice([mg.nn.max_pool, mg.nn.avg_pool])(image, size, [stride, 1], "SAME")
    definite = x @ mg.matrix_transpose(x) + np.eye(n)
    parts = [image, mg.matrix_solve(x + 9 * np.eye(n)[::-1], x[:, :, :2]), mg.cholesky(definite)]
    parts += [mg.matrix_triangular_solve(definite, mg.concat([x] * 4, 2))]
    parts += [mg.matrix_determinant(x / n**0.5), mg.lgamma(definite**2) * mg.erf(x) / 99]
    loss = mg.add_n([mg.reduce_sum(mg.sin(part)) for part in parts])
    fetches = [loss, *mg.gradients(loss, [x, w])]
    batches = [{x: random.normal(size=(rows, n, n))} for rows in (1, 5)]
    expected = outcome(mg.Session(compile=False), fetches, batches)
    assert_alike(fenced_outcome(seed, fetches, batches, monkeypatch), expected, np.float64)


@pytest.mark.parametrize("seed", range(3))
def test_long_float32_sums_keep_their_digits_and_their_bounds(seed, monkeypatch):
    """Ids from 0 to 9 come from 1 to 200,000 times each, and the last never."""
    counts = [1, 127, 128, 129, 255, 256, 257, 1000, 200_000, 0]
    random = np.random.default_rng(seed)
    ids = random.permutation(np.repeat(np.arange(10), counts))
    terms = random.uniform(1, 1.01, (len(ids), [4, 7, 19][seed])).astype("f")
    x, at = mg.placeholder(mg.float32, [None, terms.shape[1]]), mg.placeholder(mg.int64, [None])
    fetches = [mg.unsorted_segment_sum(y, at, 10) for y in (x, mg.gather(x, at))]
    fetches.append(mg.matmul(x, x[:, 1:], transpose_a=True))
    monkeypatch.setattr("minigraph.compiler.plan._WORTH_TILING", np.inf)
    found = fenced_outcome(seed, fetches, [{x: terms, at: ids}], monkeypatch)
    wide, chosen = terms.astype(float), np.arange(10)[:, None] == ids
    for got, wanted in zip(found, [chosen @ wide, chosen @ wide[ids], wide.T @ wide[:, 1:]]):
        np.testing.assert_allclose(got, wanted, rtol=3e-6)


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_narrow_rows_that_are_stretched_and_summed(seed, monkeypatch):
    """Kernels may turn such arrays, and split each sum over their rows into several."""
    random = np.random.default_rng(seed)
    width, count = random.integers(2, [12, 10]).tolist()
    centres, x = random.normal(size=(width, count)), mg.placeholder(mg.float32, [None, width])
    nearness = mg.exp(-mg.reduce_mean((x[:, :, None] - centres) ** 2, 1))
    fetches = [nearness, mg.reduce_sum(x, 0), mg.reduce_max(x, 0)]
    fetches.append(mg.matmul(x, nearness[:, :1], transpose_a=True))
    monkeypatch.setattr("minigraph.compiler.plan._WORTH_TILING", np.inf)
    sizes = [[301, 2, 3, 302, 40_003], [21, 2, 7, 63, 300]][seed // 3 % 2]
    batches = [random.uniform(1, 1.01, (rows, width)).astype("f") for rows in sizes]
    found = iter(fenced_outcome(seed, fetches, [{x: each} for each in batches], monkeypatch))
    for xs in (each.astype(float) for each in batches):
        near = np.exp(-((xs[:, :, None] - centres) ** 2).mean(1))
        for wanted in near, xs.sum(0), xs.max(0), xs.T @ near[:, :1]:
            np.testing.assert_allclose(next(found), wanted, rtol=5e-6)


def test_one_block_of_large_scratch_is_kept_for_all_kernels(monkeypatch):
    from minigraph.compiler.kernels import kernel

    monkeypatch.setattr(kernel, "_LARGEST_REUSED", 0)
    x, w = mg.placeholder(mg.float64, [None, 64]), np.cos(np.arange(64 * 128)).reshape(64, 128)
    session, random = mg.Session(kernels="always"), np.random.default_rng(0)
    fetches = {f: mg.reduce_sum(getattr(mg, f.__name__)(x @ w), 0) for f in (np.sin, np.tanh)}
    for rows in 30, 50, 20:
        for f, fetch in fetches.items():
            xs = random.normal(size=(rows, 64))
            np.testing.assert_allclose(session.run(fetch, {x: xs}), f(xs @ w).sum(0), atol=1e-11)
    assert sum(len(each._kept) for each in kernel._keeping) == 1
