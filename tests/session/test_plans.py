"""Which runs share a plan, when a plan moves to kernels, and that plans are let go."""

import gc
import linecache

import numpy as np
import pytest
from conftest import needs_llvm, python, started
from numpy.testing import assert_allclose

import minigraph as mg

SIZES = [7, 2, 3, 4, 13, 64, 100]


def plans_for(session, fetches, feeds):
    return {id(session.plan(fetches, feed).program) for feed in feeds}


def test_batch_sizes_share_a_plan(kernels):
    x, y = mg.placeholder(mg.float32, [None, 4]), mg.placeholder(mg.int32, [None])
    logits = mg.layers.dense(mg.nn.dropout(mg.layers.dense(x, 13, mg.nn.relu), 0.5), 3)
    loss = mg.reduce_mean(mg.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=logits))
    train, session = mg.train.AdamOptimizer().minimize(loss), started(kernels=kernels)
    assert len(plans_for(session, train, [{x: np.ones((n, 4)), y: np.ones(n)} for n in SIZES])) == 1


def test_sequence_lengths_share_a_plan(kernels):
    x = mg.placeholder(mg.float64, [None, None])
    sums = mg.scan(lambda total, column: total + column, mg.transpose(x))
    fetches, session = [sums, mg.gradients(sums, x)[0]], mg.Session(kernels=kernels)
    feeds = [{x: np.random.default_rng(n).normal(size=(5, n))} for n in [20, 31, 17, 50, 5, 1]]
    for feed in feeds:
        found, slope = session.run(fetches, feed)
        assert_allclose(found, feed[x].cumsum(1).T)
        assert slope.tolist() == [list(range(len(found), 0, -1))] * 5
    assert len(plans_for(session, fetches, feeds[:4])) == 1


def test_batch_sizes_share_a_plan_though_the_widths_cannot():
    x, session = mg.placeholder(mg.float64, [None, None]), mg.Session()
    y = x[:, ::2] + 1
    for width in range(20, 30):
        assert session.run(y, {x: np.ones((5, width))}).shape == (5, (width + 1) // 2)
    assert len(plans_for(session, y, [{x: np.ones((n, 31))} for n in SIZES])) == 1


def rows(x):
    return mg.shape(x)[0]


BY_NAME = {
    "flattened": (lambda x: mg.reshape(x, [-1]), np.ravel),
    "by its own size": (lambda x: mg.reshape(x, [rows(x) * 3, 1]), lambda x: x.reshape(-1, 1)),
    "doubled": (lambda x: mg.concat([x, x[::-1]], 0), lambda x: np.vstack([x, x[::-1]])),
    "counted": (lambda x: mg.range(rows(x)) * rows(x), lambda x: np.arange(len(x)) * len(x)),
    "all pairs": (lambda x: x @ mg.transpose(x), lambda x: x @ x.T),
    "tiled": (lambda x: mg.tile(x[:1], [rows(x), 2]), lambda x: np.tile(x[:1], [len(x), 2])),
    "last": (lambda x: x[-1] + mg.zeros([rows(x), 3], x.dtype), lambda x: x[-1] + 0 * x),
    "is it 13": (lambda x: mg.equal(rows(x), 13), lambda x: len(x) == 13),
}
BY_NUMBER = {
    "differences": (lambda x: x[1:] - x[:-1], lambda x: np.diff(x, axis=0)),
    "first five": (lambda x: x[:5] * 2, lambda x: x[:5] * 2),
    "from the fourth": (lambda x: mg.reduce_sum(x[3:]), lambda x: x[3:].sum()),
    "every other": (lambda x: x[::2] + 1, lambda x: x[::2] + 1),
    "half": (lambda x: x[: rows(x) // 2], lambda x: x[: len(x) // 2]),
    "chosen": (lambda x: mg.where(x[:, 0] > 0), lambda x: np.argwhere(x[:, 0] > 0)),
}


@pytest.mark.parametrize("name", BY_NAME | BY_NUMBER)
def test_shapes_that_follow_the_batch_size(name, kernels):
    build, reference = (BY_NAME | BY_NUMBER)[name]
    x, session = mg.placeholder(mg.float64, [None, 3]), mg.Session(kernels=kernels)
    y, random = build(x), np.random.default_rng(0)
    for n in [*SIZES, 1, 5, 6]:
        value = random.normal(size=(n, 3))
        assert_allclose(session.run(y, {x: value}), reference(value), atol=1e-12)
    if name in BY_NAME:
        assert len(plans_for(session, y, [{x: np.ones((n, 3))} for n in SIZES])) == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda n: n * n,
        lambda n: mg.cast(n * n, mg.float64),
        lambda n: mg.cast(n, mg.int8),
        lambda n: mg.cast(mg.stack([n, n]), mg.int8)[0],
        lambda n: mg.shape(mg.squeeze(mg.zeros([n - 1, 0]))),
    ],
)
def test_sizes_that_wrap_round_or_shrink_to_one(build, kernels):
    x, session = mg.placeholder(mg.float32, [None]), mg.Session(kernels=kernels)
    y = build(rows(x))
    for feed in ({x: np.zeros(n, "f")} for n in (3, 70_000, 200, 2)):
        assert_allclose(session.run(y, feed), mg.Session(compile=False).run(y, feed), strict=True)


def test_a_slices_end_may_wrap_round(path):
    start = mg.placeholder(mg.uint8, [])
    window, session = mg.range(300)[start : start + 3], mg.Session(**path)
    assert [session.run(window, {start: at}).tolist() for at in (1, 254)] == [[1, 2, 3], []]


def test_two_batches_of_their_own_sizes_and_one_that_must_match_a_constant(kernels):
    a, b, session = (
        mg.placeholder(mg.float64, [None]),
        mg.placeholder(mg.float64, [None]),
        mg.Session(kernels=kernels),
    )
    y, feeds = mg.reduce_sum(a[:, None] * b), [{a: np.ones(n), b: np.ones(n + 5)} for n in SIZES]
    assert [session.run(y, feed) for feed in feeds] == [n * (n + 5) for n in SIZES]
    assert len(plans_for(session, y, feeds)) == 1
    z = a * [1, 2, 3]
    assert session.run(z, {a: [1, 1, 1]}).tolist() == [1, 2, 3]
    with pytest.raises(mg.errors.ShapeError, match=r"\(4,\) and \(3,\)"):
        session.run(z, {a: [1, 1, 1, 1]})


def test_a_slices_start_is_an_input(kernels):
    start, table = mg.placeholder(mg.int32, []), np.arange(40.0).reshape(20, 2)
    x, session = mg.constant(table), mg.Session(kernels=kernels)
    fetches = [x[start : start + 4], mg.slice(x, [start, 0], [4, -1])]
    fetches += mg.gradients(fetches[0] ** 2, x)
    assert len(plans_for(session, fetches, [{start: at} for at in range(17)])) == 1
    for at in (0, 9, 16):
        found, inside = session.run(fetches, {start: at}), abs(np.arange(20) - at - 1.5) < 2
        for got, wanted in zip(found, [table[inside], table[inside], 2 * table * inside[:, None]]):
            assert_allclose(got, wanted)
    for at in (3, 18, 25, -6, -2, 5):
        assert_allclose(session.run(fetches[0], {start: at}), table[at : at + 4], strict=True)


def test_plans_and_their_source_are_let_go():
    x, session = mg.placeholder(mg.float32), mg.Session()
    gc.collect()
    before = len(linecache.cache)
    assert all(session.run(x + n, {x: 0}) == n for n in range(1000))
    gc.collect()
    assert len(linecache.cache) - before < 500


def test_a_short_script_loads_no_extra():
    loaded = python("""
        import sys, minigraph as mg
        x, w = mg.placeholder(mg.float32), mg.Variable(1.0)
        train = mg.train.AdamOptimizer().minimize(mg.square(w * x))
        with mg.Session() as session:
            session.run(mg.global_variables_initializer())
            for _ in range(5000):
                session.run(train, {x: 1.0})
            session.run_epochs(train, {x: [1.0] * 50}, epochs=20, batch_size=1)
        extras = {"llvmlite", "graphviz", "scipy", "pandas", "tqdm", "dask"}
        print(sorted(extras & set(sys.modules)))
    """)
    assert loaded == "[]"


@needs_llvm
def test_counted_work_decides_when_to_compile():
    x, w = mg.placeholder(mg.float32, [None]), mg.Variable(0.0)
    train = mg.train.GradientDescentOptimizer(0.01).minimize(mg.reduce_mean((w * x - 1) ** 2))
    switched = []
    for session in (started(), started()):
        runs = 0
        while session.plan(train, {x: np.ones(9)}).kind != "kernel":
            for _ in range(100):
                session.run(train, {x: np.ones(20_000 + runs, "f")})
                runs += 1
        switched.append(runs)
    assert switched[0] == switched[1] > 100
    session = started()
    session.run_epochs(train, {x: np.ones(20_000)}, epochs=100, batch_size=10)
    assert session.plan(train, {x: np.ones(9)}).kind == "kernel"


def test_the_interpreter_generates_no_code():
    x, w = mg.placeholder(mg.float32), mg.Variable(1.0)
    train, session = (
        mg.train.GradientDescentOptimizer(0.25).minimize((w * x) ** 2),
        started(compile=False),
    )
    before = set(linecache.cache)
    session.run(train, {x: 1})
    assert session.run(w) == 0.5
    assert not any(name.startswith("<minigraph") for name in linecache.cache.keys() - before)


@needs_llvm
def test_a_large_plan_compiles_over_several_runs_and_trains_alike_throughout():
    x = h = mg.placeholder(mg.float64, [None, 8])
    mg.set_random_seed(0)
    for _ in range(40):
        h = mg.layers.dense(h, 8, mg.tanh)
    loss, feed = mg.reduce_mean((h - 0.5) ** 2), {x: np.ones((3, 8))}
    train, session = mg.train.AdamOptimizer(1e-5).minimize(loss), started()
    losses = []
    while session.plan([train, loss], feed).kind != "kernel":
        losses += [session.run([train, loss], feed)[1] for _ in range(100)]
    losses.append(session.run([train, loss], feed)[1])
    expected = started(kernels="always").run_epochs([train, loss], feed, epochs=len(losses))[1]
    assert_allclose(losses, expected, rtol=1e-6, atol=1e-12)


def test_planning_stops_when_every_run_would_need_it(monkeypatch):
    from minigraph.compiler.specialise import Specialiser

    planned, program = [], Specialiser.program
    monkeypatch.setattr(Specialiser, "program", lambda *x: planned.append(1) or program(*x))
    x = mg.placeholder(mg.float64, [None])
    total, session = mg.reduce_sum(x[::2]), mg.Session()
    for rows in range(2, 600):
        assert session.run(total, {x: np.ones(rows)}) == (rows + 1) // 2
    assert len(planned) < 70
    before = len(planned)
    for _ in range(1100):  # A size that stays gets its plan after all.
        session.run(total, {x: np.ones(700)})
    assert len(planned) == before + 1
