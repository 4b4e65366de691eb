"""Dask arrays as feeds, on Dask's own thread pool. `test_dask_cluster.py` uses worker processes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from optimizer_table import OPTIMIZERS
from random_graphs import interpreted, random_graph

import minigraph as mg
from minigraph import errors

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

ROWS = 60
X = np.random.default_rng(0).normal(size=(ROWS, 3))
Y = X @ [1.0, -2.0, 0.5] + 3
UNEVEN = (1, 20, 0, 1, 7, 30, 1)


def chunked(array, rows=UNEVEN):
    return da.from_array(array, (rows, *array.shape[1:]))


def never_computed(array):
    def fail(block):
        raise AssertionError("A chunk was computed.")

    return chunked(array).map_blocks(fail, meta=array[:0])


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


class Line:
    def __init__(self, dtype=mg.float64, rows=None, rate=0.1):
        self.x, self.y = mg.placeholder(dtype, [rows, 3], "x"), mg.placeholder(dtype, [rows], "y")
        self.w, self.b = mg.Variable(np.zeros(3, dtype)), mg.Variable(np.zeros((), dtype))
        self.prediction = self.x @ self.w + self.b
        self.loss = mg.reduce_mean(mg.square(self.prediction - self.y))
        self.train = mg.train.GradientDescentOptimizer(rate).minimize(self.loss)


def by_hand(steps):
    """The losses and weights of `Line`."""
    w, b, losses = np.zeros(3), 0.0, []
    for _ in range(steps):
        error = X @ w + b - Y
        losses.append(np.mean(error**2))
        w, b = w - 0.2 * X.T @ error / ROWS, b - 0.2 * error.mean()
    return losses, w


@pytest.mark.parametrize(
    "data",
    [
        lambda: (chunked(X), chunked(Y)),
        lambda: (da.from_array(X, (25, 2)), da.from_array(Y, 11)),
        lambda: (chunked(X, 1), chunked(Y, ROWS)),
        lambda: (chunked(X), Y),
        lambda: (X.tolist(), chunked(Y)),
        lambda: (chunked(X)[chunked(Y) < np.inf], chunked(Y)),
        lambda: (chunked(X.astype(object)), chunked(Y.astype(">f8"))),
    ],
    ids=["uneven", "differently", "single rows", "y here", "x here", "unknown sizes", "odd dtypes"],
)
@pytest.mark.parametrize("rows", [None, ROWS])
def test_steps_are_those_of_gradient_descent(data, rows):
    line, (losses, w) = Line(rows=rows), by_hand(2)
    session, feed = started(), dict(zip([line.x, line.y], data()))
    found = [session.run({"loss": line.loss, "train": line.train}, feed) for _ in losses]
    assert found == [{"loss": pytest.approx(x, rel=1e-13), "train": None} for x in losses]
    assert_allclose(session.run(line.w), w, rtol=1e-13)


def test_a_callable_takes_arrays_of_one_shape_from_memory_and_from_dask_in_turn(kernels):
    line, (losses, _) = Line(mg.float32), by_hand(5)
    step = started(kernels=kernels).make_callable([line.loss, line.train], [line.x, line.y])
    here, there = (X.astype("f"), Y.astype("f")), (chunked(X.astype("f")), chunked(Y.astype("f")))
    found = [step(*data)[0] for data in (here, there, here, (chunked(X), chunked(Y)), there)]
    assert {type(x) for x in found} == {np.float32}
    assert_allclose(found, losses, rtol=1e-5)


def test_a_dask_array_can_follow_a_scalar():
    x = mg.placeholder(mg.float64)
    total = mg.Session().make_callable(mg.reduce_sum(x), [x])
    assert [total(2.0), total(chunked(Y))] == pytest.approx([2, Y.sum()])


def test_frames_and_series_are_read_as_arrays():
    pd, dd = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    table = dd.from_pandas(pd.DataFrame(X, columns=[*"abc"]).assign(y=Y), npartitions=4)
    line, kept = Line(), table[table.a > 0]
    loss = started().run(line.loss, {line.x: kept[[*"abc"]], line.y: kept.y})
    assert loss == pytest.approx(np.mean(Y[X[:, 0] > 0] ** 2))


def test_full_batch_epochs():
    rate = mg.placeholder(mg.float64, [])
    line, (losses, w) = Line(rate=rate), by_hand(4)
    session, data = started(), {line.x: chunked(X), line.y: chunked(Y, 13)}
    fetches = [line.train, line.loss, line.w, line.prediction]
    nothing, found, ws, predictions = session.run_epochs(
        fetches, data, epochs=4, feed_dict={rate: 0.1}
    )
    assert nothing is None and found.shape == (4,)
    assert_allclose(found, losses)
    assert_allclose(ws[-1], w)
    assert_allclose([((x - Y) ** 2).mean().compute() for x in predictions], losses)
    for options in [{"batch_size": 10}, {"shuffle": True}]:
        with pytest.raises(errors.UnsupportedError, match="all of the rows"):
            session.run_epochs(line.train, data, feed_dict={rate: 0.1}, **options)


@pytest.mark.parametrize("seed", range(24))
def test_a_random_graph_agrees_with_the_interpreter_or_is_refused(seed):
    y, feed = random_graph(seed, np.float64, rows=ROWS)
    fetches = [y, *(g for g in mg.gradients(y, list(feed)) if g is not None)]
    first = next(iter(feed))
    try:
        found = mg.Session().run(fetches, feed | {first: chunked(feed[first])})
    except errors.UnsupportedError as error:
        assert any(f"'{name}" in str(error) for name in ("Cumsum", "Gather", "strided_slice"))
    else:
        for ours, right in zip(dask.compute(*found), interpreted(fetches, feed)):
            assert_allclose(ours, right, rtol=1e-9, atol=1e-12)


def test_threads_can_each_take_a_large_chunk_by_tiles(kernels, eager_tiles):
    line, data = Line(), np.random.default_rng(2).normal(size=(80_000, 3))
    session = started(kernels=kernels)
    session.load({line.w: [1, 2, 3]})
    fetches = [line.prediction, mg.gradients(line.loss, line.w)[0]]
    with dask.config.set(num_workers=4):
        lazy, slope = session.run(fetches, {line.x: chunked(data, 7001), line.y: data[:, 0]})
        assert_allclose(lazy.compute(), data @ [1, 2, 3], atol=1e-12)
    assert_allclose(slope, 2 * (data @ [0, 2, 3]) @ data / len(data), atol=1e-12)


def test_reductions_of_every_dtype():
    x, counts = mg.placeholder(mg.float32, [None, 3]), mg.placeholder(mg.int64, [None])
    fetches = [mg.reduce_max(x, 0), mg.reduce_min(x), mg.reduce_any(x > 2), mg.reduce_all(x > 0)]
    fetches += [mg.reduce_sum(counts), mg.shape(x)]
    large = np.arange(ROWS) + 2**55
    found = mg.Session().run(fetches, {x: chunked(X), counts: chunked(large)})
    single = X.astype("f")
    right = [single.max(0), single.min(), (X > 2).any(), np.False_, large.sum(), np.int32(X.shape)]
    for ours, theirs in zip(found, right):
        assert_array_equal(ours, theirs, strict=True)


def test_sums_that_rows_depend_on_take_as_many_passes_as_they_need():
    x = h = mg.placeholder(mg.float64, [None, 3])
    right = X
    for _ in range(6):
        mean, variance = mg.nn.moments(h, [0])
        h = mg.tanh((h - mean) / mg.sqrt(variance))
        right = np.tanh((right - right.mean(0)) / right.std(0))
    assert_allclose(mg.Session().run(h, {x: chunked(X)}).compute(), right)


def test_the_rows_are_the_first_axis_of_undeclared_size():
    x = mg.placeholder(mg.float64, [3, None])
    centred = x - mg.reduce_mean(x, 1, keepdims=True)
    found = mg.Session().run([centred, mg.transpose(centred)], {x: chunked(X, 25).T})
    assert [x.chunks for x in found] == [((3,), (25, 25, 10)), ((25, 25, 10), (3,))]
    assert_allclose(found[0].compute().T, X - X.mean(0))
    assert_allclose(found[1].compute(), X - X.mean(0))


def test_rows_may_be_matrices_and_be_merged_with_later_axes():
    x, w = mg.placeholder(mg.float64, [None, 4, 3]), mg.constant(X[:3])
    data, y = np.random.default_rng(1).normal(size=(ROWS, 4, 3)), x @ w
    fetches = [mg.reshape(y, [-1, 2]), mg.matmul(x, x, transpose_b=True)]
    fetches += mg.gradients(mg.gather(y, [2, 2], axis=2), w)
    found = dask.compute(*mg.Session().run(fetches, {x: chunked(data)}))
    assert_allclose(found[0], (data @ X[:3]).reshape(-1, 2))
    assert_allclose(found[1], data @ data.mT)
    assert_allclose(found[2], np.outer(data.sum((0, 1)), [0, 0, 2]))


def test_a_shape_can_depend_on_the_data():
    labels = mg.placeholder(mg.int32, [None])
    counts = mg.reduce_sum(mg.one_hot(labels, mg.reduce_max(labels) + 1), 0)
    data = np.arange(ROWS) % 7
    assert_array_equal(mg.Session().run(counts, {labels: chunked(data)}), np.bincount(data))


def test_a_branch_can_use_the_rows():
    line, training = Line(), mg.placeholder(mg.bool, [])
    error = mg.cond(training, lambda: line.prediction - line.y, lambda: line.y * 2)
    loss = mg.reduce_sum(mg.square(error))
    signed = mg.cond(mg.reduce_mean(error) > 0, lambda: error, lambda: -error)
    session, feed = started(), {line.x: chunked(X), line.y: chunked(Y)}
    for flag, right, slope in [(True, Y, -2 * Y @ X), (False, 2 * Y, 0)]:
        found = session.run([signed, mg.gradients(loss, line.w)[0]], feed | {training: flag})
        assert_allclose(found[0].compute(), right)
        assert_allclose(found[1], slope)


def test_the_gradient_of_many_columns():
    x = mg.placeholder(mg.float64, [None, 20])
    (slope,) = mg.gradients([x[:, at] * at for at in range(20)], x)
    found = mg.Session().run(slope, {x: da.ones((9, 20), chunks=4)})
    assert_array_equal(found.compute(), np.tile(np.arange(20), (9, 1)))


def test_rows_may_be_empty():
    x = mg.placeholder(mg.float64, [None, 0])
    sums = mg.Session().run([mg.reduce_sum(x), mg.reduce_sum(x, 1)], {x: chunked(X[:, :0])})
    assert sums[0] == 0 and sums[1].compute().tolist() == [0] * ROWS


def test_a_window_of_columns_may_reach_past_the_end():
    x, start = mg.placeholder(mg.float64, [None, 3]), mg.placeholder(mg.int32, [])
    window = mg.reduce_sum(x[:, start : start + 2])
    session = mg.Session()
    for at in (0, 2):
        assert session.run(window, {x: chunked(X), start: at}) == pytest.approx(
            X[:, at:][:, :2].sum()
        )


def test_a_result_with_rows_is_lazy_and_may_be_larger_than_any_memory():
    line = Line(mg.float32)
    session = started()
    session.load({line.b: 2})
    assert session.run(line.prediction, {line.x: never_computed(X)}).shape == (ROWS,)
    huge = da.zeros((10**11, 3), chunks=(((5, 10**11 - 5), 3)))
    assert session.run(line.prediction, {line.x: huge})[:5].compute().tolist() == [2] * 5


def test_a_lazy_result_keeps_the_values_of_its_own_run():
    line, targets, scale = Line(), Y.copy(), np.ones(3)
    factor = mg.placeholder(mg.float64, [3])
    error = (line.x * factor) @ line.w - line.y
    with started() as session:
        session.load({line.w: [1, 2, 3]})
        feed = {line.x: chunked(X), line.y: targets, factor: scale}
        lazy, same, _ = session.run([error, line.x, line.train], feed)
        session.run(line.train, feed)
    targets[:], scale[:] = 0, 0
    assert_allclose(lazy.compute(), X @ [1, 2, 3] - Y)
    assert_array_equal(same.compute(), X)


def test_random_values_differ_between_chunks_and_runs_but_not_between_passes():
    x = mg.placeholder(mg.float64, [None, 3])
    noisy = x + mg.random_normal(mg.shape(x), dtype=mg.float64, seed=1)
    fetches = [noisy, mg.reduce_sum(noisy), noisy - mg.reduce_mean(noisy)]
    session, feed = mg.Session(), {x: da.zeros((3000, 3), chunks=(500, 3))}
    (first, total, centred), (second, _, _) = dask.compute(
        *[session.run(fetches, feed) for _ in "ab"]
    )
    assert len(np.unique([first, second])) == 2 * first.size
    assert first.std() == pytest.approx(1, abs=0.03)
    assert total == pytest.approx(first.sum())
    assert_allclose(centred, first - first.mean())
    assert_array_equal(mg.Session().run(noisy, feed).compute(), first)


def test_dropouts_gradient_sees_the_draws_of_its_value():
    x, w = mg.placeholder(mg.float64, [None, 3]), mg.Variable(np.ones(3))
    dropped = mg.nn.dropout(x * w, 0.5)
    kept, slope = started().run([dropped, mg.gradients(dropped, w)[0]], {x: chunked(X)})
    assert_allclose(slope, kept.sum(0).compute())


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_on_an_embedding_moves_the_rows_that_it_would_in_memory(name):
    ids, others = mg.placeholder(mg.int32, [None, 2]), mg.placeholder(mg.int64, [None])
    table = mg.Variable(np.random.default_rng(1).normal(size=(50_000, 3)))
    meaning = mg.reduce_sum(mg.nn.embedding_lookup(table, ids), 1) * mg.gather(table, others)
    train = OPTIMIZERS[name][0](mg, 0.1).minimize(mg.reduce_mean(mg.square(meaning - 1)))
    here, there = started(compile=False), started()
    for low in (0, 15, 49_980):
        data = np.random.default_rng(low).integers(low, low + 20, (ROWS, 3))
        here.run(train, {ids: data[:, :2], others: data[:, 2]})
        there.run(train, {ids: chunked(data[:, :2]), others: chunked(data[:, 2])})
    for ours, right in zip(there.run(mg.global_variables()), here.run(mg.global_variables())):
        assert_allclose(ours, right, rtol=1e-10)


def test_variables_can_be_initialised_from_the_data_and_must_be_before_they_are_read():
    x = mg.placeholder(mg.float64, [None, 3])
    centre = mg.Variable(mg.reduce_mean(x, 0), name="centre")
    session, feed = mg.Session(), {x: chunked(X)}
    with pytest.raises(errors.FailedPreconditionError, match="centre"):
        session.run(x - centre, feed)
    session.run(mg.global_variables_initializer(), feed)
    assert_allclose(session.run(centre), X.mean(0))


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda x: mg.cumsum(x, name="culprit"), "Cumsum 'culprit:0'"),
        (lambda x: mg.argmax(x, 0, name="culprit"), "ArgMax 'culprit:0'"),
        (lambda x: mg.matmul(x, x, transpose_b=True, name="culprit"), "MatMul 'culprit:0'"),
        (lambda x: x[1:] - x[:-1], "strided_slice"),
        (lambda x: mg.concat([x, x], 0), "concat"),
        (lambda x: mg.reshape(mg.transpose(x), [-1]), "Reshape"),
        (lambda x: mg.map_fn(mg.tanh, x), "While"),
        (lambda x: x[::2], "strided_slice"),
        (lambda x: mg.gather(x, [0, 5]), "Gather"),
        (lambda x: mg.range(mg.shape(x)[0]), "range"),
        (lambda x: mg.assign(mg.Variable(X, name="kept"), x), "Updating 'kept:0'"),
    ],
)
def test_what_needs_all_rows_at_once_is_refused_by_name_before_any_is_read(build, named):
    x = mg.placeholder(mg.float64, [None, 3])
    fetch = build(x)
    with pytest.raises(errors.UnsupportedError, match=f"(?s){named}.*built at .*test_dask.py"):
        started().run(fetch, {x: never_computed(X)})


@pytest.mark.parametrize(
    "use",
    [
        lambda m, data: mg.constant(data),
        lambda m, data: mg.Variable(data),
        lambda m, data: m.x * data,
        lambda m, data: mg.constant([[data, data]]),
        lambda m, data: started().load({m.w: data[0]}),
        lambda m, data: started().run(m.prediction, {m.x: [data[0], data[1]]}),
        lambda m, data: started().run(m.prediction, {m.x: data[:1]}),
        lambda m, data: started().run(m.prediction, {m.x: X, m.b: data.sum()}),
        lambda m, data: started(compile=False).run(m.prediction, {m.x: data}),
        lambda m, data: started(compile=False).run_epochs(m.prediction, {m.x: data}),
        lambda m, data: started().explain(m.prediction, {m.x: data}),
        lambda m, data: mg.draw(m.prediction, session=started(), feed_dict={m.x: data}),
        lambda m, data: mg.check_gradients(m.loss, feed_dict={m.x: data, m.y: Y}),
    ],
)
def test_nothing_gathers_a_dask_array(use):
    with pytest.raises(errors.MinigraphError, match=r"(?s)Dask.*compute\(\)"):
        use(Line(), never_computed(X))


@pytest.mark.parametrize("rows", [None, ROWS])
def test_dask_feeds_have_their_rows_in_common(rows):
    x, y = mg.placeholder(mg.float64, [None], "x"), mg.placeholder(mg.float64, [rows], "y")
    feed = {x: never_computed(Y)[: rows or 50], y: never_computed(Y)}
    with pytest.raises(errors.ShapeError, match=r"one number of rows.* 60 for 'y:0'"):
        mg.Session().run(mg.reduce_sum(x) + mg.reduce_sum(y), feed)


def lying(array):
    return chunked(array, 20).map_blocks(lambda block: block[1:], dtype=array.dtype)


@pytest.mark.parametrize(
    ("x", "y", "error", "message"),
    [
        (X[:, :2], Y, errors.ShapeError, r"'x:0' has shape \(\?, 3\)"),
        (X[:50], Y, errors.ShapeError, "broadcast"),
        (X * 1e200, Y, errors.InvalidArgumentError, "float32 cannot hold"),
        (X.astype(str), Y, errors.DTypeError, "Cannot feed 'x:0'"),
        (np.ma.masked_greater(X, 2), Y, errors.DTypeError, "masked"),
        (lying(X), Y, errors.ShapeError, r"A chunk has shape \(19, 3\)"),
        (X, np.where(Y > 6, np.nan, Y), errors.DivergenceError, "no variable was changed"),
    ],
)
def test_bad_data_gets_a_clear_error_and_changes_nothing(x, y, error, message):
    line = Line(mg.float32)
    session = started()
    with pytest.raises(error, match=message):
        session.run(line.train, {line.x: da.asarray(x).rechunk({0: 20}), line.y: chunked(y)})
    assert not session.run(line.w).any()


def test_a_check_waits_with_a_lazy_result_unless_the_run_updates_a_variable():
    x, runs = mg.placeholder(mg.int32, [None]), mg.Variable(0)
    session, fractions = started(), chunked(Y)
    lazy = session.run(x + 1, {x: fractions})
    with pytest.raises(errors.InvalidArgumentError, match="int32 cannot hold"):
        lazy.compute()
    with pytest.raises(errors.InvalidArgumentError, match="int32 cannot hold"):
        session.run([x + 1, mg.assign_add(runs, 1)], {x: fractions})
    assert session.run(runs) == 0


@pytest.mark.parametrize(
    "reordered",
    [
        lambda table: table.sort_values("key"),
        lambda table: table.shuffle("key"),
        lambda table: table.merge(table[["key"]].drop_duplicates(), on="key", broadcast=False),
    ],
    ids=["sort", "shuffle", "merge"],
)
def test_columns_of_a_shuffled_table_stay_paired_or_are_refused(reordered):
    x, y = mg.placeholder(mg.float64, [None, 1], "x"), mg.placeholder(mg.float64, [None], "y")
    error, session = mg.reduce_max(abs(2 * x[:, 0] - y)), mg.Session()
    rows = pytest.importorskip("dask.dataframe").from_dict(
        {"key": np.arange(ROWS) % 9, "x": Y, "y": 2 * Y}, 6
    )
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": "disk"}):
        table = reordered(rows)
        kept = table.persist()
        assert session.run(error, {x: table[["x"]], y: table["y"]}) == 0
        assert session.run(error, {x: kept[["x"]].values, y: kept["y"].values}) == 0
        with pytest.raises(errors.InvalidArgumentError, match="pair their rows at random"):
            session.run(error, {x: table[["x"]].values, y: table["y"].values})
