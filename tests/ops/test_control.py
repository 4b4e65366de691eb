"""Loops and branches: their values, derivatives, effects and errors, on every path."""

import pickle
import tracemalloc

import numpy as np
import pytest
from control_table import CASES, W, X
from derivatives import assert_derivatives, derivatives

import minigraph as mg
from minigraph.errors import DTypeError, InvalidArgumentError, ShapeError


def started(**options):
    session = mg.Session(**options)
    session.run(mg.global_variables_initializer())
    return session


def built(case, known=True):
    feed = {mg.placeholder(mg.float64, v.shape if known else [None] * v.ndim): v for v in (X, W)}
    return CASES[case][0](mg, *feed), feed


@pytest.mark.parametrize("case", CASES)
def test_value_and_two_derivatives(case):
    expected = CASES[case][1](X, W)
    for known in (True, False):
        y, feed = built(case, known)
        assert y.shape.is_compatible_with(expected.shape) and y.shape.is_fully_defined() >= known
        session = mg.Session(kernels="never")
        np.testing.assert_allclose(session.run(y, feed), expected, rtol=1e-13, strict=True)
        assert_derivatives(session, *derivatives(y, expected, feed), feed, tolerance=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_paths_agree(case, kernels):
    y, feed = built(case, known=False)
    _, orders = derivatives(y, CASES[case][1](X, W), feed)
    fetches = [y, *(g for _, gradients in orders for g in gradients)]
    session = mg.Session(kernels=kernels)
    assert session.explain(fetches, feed)
    for got, expected in zip(
        session.run(fetches, feed), mg.Session(compile=False).run(fetches, feed)
    ):
        np.testing.assert_allclose(got, expected, rtol=1e-10, atol=1e-12, strict=True)


@pytest.mark.parametrize("case", ["cond in scan", "while_loop in map_fn"])
def test_pickled_graphs_run_and_differentiate(case):
    y, feed = built(case)
    expected = mg.Session().run(mg.gradients(y, [*feed]), feed)
    z, *xs = pickle.loads(pickle.dumps([y, *feed]))
    got = mg.Session(graph=z.graph).run(mg.gradients(z, xs), dict(zip(xs, feed.values())))
    assert all(map(np.array_equal, got, expected))


def test_only_the_branch_taken_has_effects(path):
    flag, a, b = mg.placeholder(mg.bool, []), mg.Variable(0), mg.Variable(0)
    value = mg.cond(flag, lambda: a.assign_add(1), lambda: b.assign_add(10))
    step = mg.cond(flag, lambda: mg.group(a.assign_add(100)), mg.no_op)
    session = started(**path)
    assert [session.run(value, {flag: x}) for x in (True, True, False)] == [1, 2, 10]
    assert [session.run(step, {flag: x}) for x in (False, True)] == [None, None]
    assert session.run([a, b]) == [102, 10]


def test_a_body_that_does_not_run_raises_nothing(path):
    x, i = mg.placeholder(mg.float32, [None]), mg.placeholder(mg.int32, [])
    inside = i < mg.size(x)
    guarded = mg.cond(inside, lambda: x[i] ** 2, lambda: 0.0)
    for fetch in [
        guarded + mg.cond(inside, lambda: x[i], lambda: 0.0),
        mg.gradients(guarded, x)[0],
        mg.cond(inside, lambda: x[5], lambda: 0.0),
        mg.cond(inside, lambda: mg.ones([-i]), lambda: 0.0),
        mg.while_loop(lambda _: inside, lambda y: y + x[i] + mg.reduce_max(x[:0]), [0.0]),
        mg.map_fn(lambda r: r + x[5], x[:0]),
    ]:
        assert not mg.Session(**path).run(fetch, {x: [1, 2], i: 9}).any()


def test_a_branch_that_fits_only_some_sizes_fails_only_there(path):
    x, flag = mg.placeholder(mg.float32, [None]), mg.placeholder(mg.bool, [])
    y, session = mg.cond(flag, lambda: x[3], lambda: x[0]), mg.Session(**path)
    with pytest.raises(ShapeError, match="out of range"):
        session.run(y, {x: [1, 2], flag: True})
    assert session.run(y, {x: [1, 2, 3, 4], flag: True}) == 4


def test_each_round_sees_the_updates_of_the_last(path):
    v = mg.Variable(1)

    def body(total):
        with mg.control_dependencies([v.assign(v * 2)]):
            return total + v

    total = mg.while_loop(lambda _: v < 10, body, [0])
    session = started(**path)
    assert session.run([total, v]) == [2 + 4 + 8 + 16, 16]
    assert session.run([total, v]) == [0, 16]


def test_a_gradient_repeats_no_assignment(path):
    x, count = mg.constant(2.0), mg.Variable(0.0)

    def step(h, r):
        return mg.cond(r > 0, lambda: h * x * count.assign_add(1.0), lambda: h)

    def twice(h, r):
        inner = lambda i, h: (i + 1, step(h, r))  # noqa: E731
        return mg.while_loop(lambda i, _: i < mg.cast(r, mg.int32), inner, [0, h])[1]

    for fn, factorial, n in [(step, 2, 2), (twice, 6, 3)]:
        y = mg.foldl(fn, mg.constant([1.0, -1.0, 2.0]), 1.0)
        (first,) = mg.gradients(y, x)
        session = started(**path)
        assert session.run([y, first, count]) == [factorial * 2**n, factorial * n * 2 ** (n - 1), n]


def test_training_inside_a_loop_matches_separate_steps(path):
    w = mg.Variable([3.0, -2.0])

    def body(i):
        with mg.control_dependencies([mg.train.AdamOptimizer(0.1).minimize(mg.reduce_sum(w**4))]):
            return i + 1

    loop, step = mg.while_loop(lambda i: i < 5, body, [0]), body(mg.constant(0))
    inside, outside = started(**path), started(**path)
    inside.run(loop)
    for _ in range(5):
        outside.run(step)
    np.testing.assert_allclose(inside.run(w), outside.run(w), rtol=1e-6)
    assert inside.run(w)[0] == pytest.approx(2.5, abs=0.01)


def test_a_layer_made_in_a_body_is_made_once(path):
    x = mg.constant(X[:, None].astype("float32"))
    y = mg.map_fn(lambda row: mg.layers.dense(row, 4), x)
    kernel, bias = mg.trainable_variables()
    session = started(**path)
    np.testing.assert_allclose(*session.run([y, x @ kernel + bias]), rtol=1e-5)


def test_each_round_draws_afresh_and_the_gradient_sees_those_draws(path):
    w = mg.constant(1.0)
    draws = mg.map_fn(lambda _: mg.random_normal([], seed=1) * w + 0.0, mg.zeros([50]))
    session, fetches = mg.Session(**path), [draws, *mg.gradients(draws, w)]
    values, gradient = session.run(fetches)
    assert len(set(values) | set(session.run(fetches)[0])) == 100
    assert gradient == pytest.approx(values.sum(), abs=1e-4)


def test_an_unbounded_loop_keeps_as_many_iterations_as_it_takes(path):
    x, n = mg.constant(1.001, mg.float64), mg.placeholder(mg.int32, [])
    _, y = mg.while_loop(lambda i, _: i < n, lambda i, y: (i + 1, y * x), [0, x**0])
    (first,) = mg.gradients(y, x)
    fetches, session = [first, *mg.gradients(first, x)], mg.Session(**path)
    for k in (3, 64, 65, 300, 0):
        expected = [k * 1.001 ** (k - 1), k * (k - 1) * 1.001 ** (k - 2)]
        np.testing.assert_allclose(session.run(fetches, {n: k}), expected)


def test_a_loop_that_is_not_differentiated_holds_flat_memory(path):
    _, y = mg.while_loop(lambda i, _: i < 200, lambda i, y: (i + 1, y + 1), [0, mg.zeros([10**5])])
    session = mg.Session(**path)
    session.run(y)
    tracemalloc.start()
    assert session.run(y)[0] == 200
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 4 * 10**5


@pytest.mark.parametrize(("limit", "value"), [("ITERATIONS", 100), ("BYTES", 10_000)])
def test_a_loop_too_long_for_its_gradient_is_refused(limit, value, path, monkeypatch):
    monkeypatch.setattr(f"minigraph.control.loops.MAX_KEPT_{limit}", value)
    x, end = mg.placeholder(mg.float64, [None]), mg.placeholder(mg.int32, [])
    _, y = mg.while_loop(lambda i, _: mg.not_equal(i, end), lambda i, y: (i + 1, y * x), [0, x])
    session, (gradient,) = mg.Session(**path), mg.gradients(y, x)
    with pytest.raises(InvalidArgumentError, match="has not ended after"):
        session.run(gradient, {x: [1, 1], end: 10_000})
    assert session.run(gradient, {x: [1, 1], end: 100}).tolist() == [101, 101]


def test_a_stack_too_large_to_hold_is_refused_at_once(path):
    y = mg.scan(lambda h, r: h + r, mg.zeros([10**6]), mg.zeros([10**6]))
    with pytest.raises(MemoryError, match="limit is 64 GiB"):
        mg.Session(**path).run(y)


def test_ctrl_c_stops_a_long_loop_and_changes_nothing(path, ctrl_c):
    v, end = mg.Variable(0.0), mg.placeholder(mg.float32, [])
    going, step = (lambda x: mg.not_equal(x, end)), (lambda x: v.assign(mg.cos(x)))
    # A kernel that missed the Ctrl-C would reach this limit within a minute, and change v.
    y = mg.while_loop(going, step, [0.0], maximum_iterations=10**9)
    session = started(**path)
    assert session.run(y, {end: 1}) == 1
    ctrl_c(0.05)
    with pytest.raises(KeyboardInterrupt):
        session.run(y, {end: 2})
    assert session.run(v) == 1


def test_a_lone_case_still_has_to_hold(path):
    holds, session = mg.placeholder(mg.bool, []), mg.Session(**path)
    y = mg.case([(holds, lambda: mg.constant(3))])
    assert session.run(y, {holds: True}) == 3
    with pytest.raises(InvalidArgumentError, match="No case holds"):
        session.run(y, {holds: False})


def test_map_fn_gives_plain_numbers_the_dtypes_that_it_was_told():
    _, ones = mg.map_fn(lambda x: (x, 1), mg.range(3), dtype=[mg.int32, mg.float32])
    twos = mg.map_fn(lambda x: 2, mg.range(3), dtype=mg.float64)
    assert (ones.dtype, twos.dtype) == (mg.float32, mg.float64)
    assert [x.tolist() for x in mg.Session().run([ones, twos])] == [[1] * 3, [2] * 3]


def test_the_deepest_nests_that_are_allowed_run(path):
    def branches(depth, x):
        return mg.cond(x > 0, lambda: branches(depth - 1, x), lambda: x) if depth else nested(16, x)

    x = mg.placeholder(mg.float32, [])
    y = branches(34, x)
    assert mg.Session(**path).run([y, *mg.gradients(y, x)], {x: 3}) == [9, 6]


def test_the_graph_does_not_grow_with_the_iterations():
    def nodes(iterations):
        with mg.Graph().as_default() as graph:
            w = mg.constant(1.0)
            mg.hessians(mg.scan(lambda h, r: mg.sin(h * w + r), mg.zeros([iterations]), w), w)
        return len(graph.nodes)

    assert nodes(3) == nodes(10**6)


def test_state_that_the_result_ignores_has_no_gradient(path):
    a, b = mg.constant(2.0), mg.constant(0.0)
    y, _ = mg.foldl(lambda s, r: (s[0] * a, mg.sqrt(s[1] * a)), mg.zeros([2]), (a, b))
    by_a, by_b = mg.gradients(y, [a, b])
    assert by_b is None and mg.Session(**path).run(by_a) == 12


UNUSED = {
    "a where outside": lambda x, w: mg.where(
        x > 0, mg.scan(lambda _, r: mg.sqrt(r * w), x, x[0]), 0
    ),
    "padding": lambda x, w: mg.where(
        mg.cumsum(mg.cast(x < 0, mg.int32)) > 0,
        0,
        mg.scan(lambda h, r: h * mg.sqrt(r * w), x, x[0]),
    ),
    "state that is reset": lambda x, w: mg.where(
        x > 0, mg.scan(lambda h, r: mg.where(h > 0, h, 1) * mg.sqrt(r) * w, x, x[0] * 0 + 1), 0
    ),
    "captured": lambda x, w: (
        lambda root: mg.scan(lambda h, r: mg.where(x[1] > 0, h * root, r), x, x[0])
    )(mg.sqrt(x[1] * w)),
    "gathered": lambda x, w: (
        lambda root: mg.scan(lambda h, r: h * root[mg.cast(r[0] * 0, mg.int32)], x, x[0])
    )(mg.sqrt(x * w)),
    "a branch": lambda x, w: mg.scan(
        lambda h, r: (lambda root: mg.cond(r[1] > 0, lambda: h * root, lambda: h))(mg.sqrt(r * w)),
        *(x, x[0]),
    ),
}


@pytest.mark.parametrize("case", UNUSED)
def test_a_value_that_is_never_used_puts_no_nan_in_a_gradient(case, path):
    values = np.array([[0.5, 2.0], [1.5, -1.0], [0.7, 3.0]])
    feed = {mg.placeholder(mg.float64, [3, 2]): values, mg.placeholder(mg.float64, []): 1.2}
    y, session = mg.reduce_sum(UNUSED[case](*feed)), mg.Session(**path)
    assert_derivatives(session, *derivatives(y, 0.0, feed), feed)


def test_the_last_round_may_end_on_an_infinite_slope(path):
    x = mg.constant(2.0)
    step = lambda s, r: (s[0] + s[1], mg.sqrt(r * x - 2))  # noqa: E731
    total, _ = mg.foldl(step, mg.constant([3.0, 1.0]), (0.0, 0.0))
    assert mg.Session(**path).run(mg.gradients(total, x)) == [0.75]


def test_an_infinite_slope_in_a_loop_stays_in_its_own_entry_of_a_jacobian(path):
    x = mg.constant([4.0, 0.0])
    got = mg.Session(**path).run(mg.jacobian(mg.map_fn(mg.sqrt, x), x))
    assert got.tolist() == [[0.25, 0], [0, np.inf]]


@pytest.mark.parametrize("count", [0, 1, 5])
def test_a_jacobian_of_unknown_sizes(count, path):
    t, w = mg.placeholder(mg.float64, [None]), mg.placeholder(mg.float64, None)
    ts = np.arange(float(count))
    got = mg.Session(**path).run(mg.jacobian(w[0] * t + w[1] ** 2, w), {t: ts, w: W})
    assert np.array_equal(got, np.column_stack([ts, ts * 0 + 2 * W[1]]))


@pytest.mark.parametrize("size", [3, 40])
def test_a_hessian_and_its_gradient(size, path):
    x, values = mg.placeholder(mg.float64, [size]), np.linspace(1, 2, size)
    (hessian,) = mg.hessians(mg.reduce_sum(x) ** 2 + mg.reduce_sum(x**4), x)
    got = mg.Session(**path).run([hessian, *mg.gradients(hessian, x)], {x: values})
    np.testing.assert_allclose(got[0], 2 + np.diag(12 * values**2))
    np.testing.assert_allclose(got[1], 24 * values)


def test_a_hessian_goes_through_stable_forms(path):
    x = mg.constant([1000.0, 0.0])
    for y in (mg.log(1 + mg.exp(x)), mg.map_fn(lambda r: mg.log(1 + mg.exp(r)), x)):
        assert mg.Session(**path).run(mg.hessians(y, x)[0]).tolist() == [[0, 0], [0, 0.25]]


def test_rows_that_a_scan_gathers_are_all_that_an_optimizer_moves(path):
    table, ids = mg.Variable(np.ones(3)), mg.placeholder(mg.int32, [None])
    loss = mg.foldl(lambda total, i: total + mg.gather(table, i), ids, np.float64(0))
    step = mg.train.MomentumOptimizer(0.25, 0.5).minimize(loss)
    session = started(**path)
    session.run(step, {ids: [0, 0]})
    session.run(step, {ids: [2]})
    assert session.run(table).tolist() == [0.5, 1, 0.75]


def test_no_elements(path):
    x, w = mg.placeholder(mg.float64, [None, None]), mg.placeholder(mg.float64, [None])
    y = mg.scan(lambda h, r: h * r * w, x, w)
    got = mg.Session(**path).run([y, *mg.gradients(y, [x, w])], {x: X[:0], w: W})
    assert [each.shape for each in got] == [(0, 2), (0, 2), (2,)] and not got[2].any()


def test_shapes_that_depend_on_the_round_or_the_branch(path):
    x, flag = mg.constant([1.0, 2.0, 3.0]), mg.placeholder(mg.bool, [])
    sums = mg.map_fn(lambda n: mg.reduce_sum(x[:n] ** 2), mg.constant([1, 2, 3]))
    part = mg.cond(flag, lambda: x[:1], lambda: x)
    got = mg.Session(**path).run([sums, part, *mg.gradients([sums, part], x)], {flag: True})
    assert [each.tolist() for each in got] == [[1, 5, 14], [1], [7, 8, 6]]


def test_reads_under_control_dependencies_see_those_updates(path):
    v, other = mg.Variable(1.0), mg.Variable(5.0)
    unrelated = other.assign(0.0)
    with mg.control_dependencies([v.assign_add(1.0)]):
        after, untouched = v * 10, other + 0
        looped = mg.foldl(lambda h, _: h * v, mg.zeros([2]), 1.0)
        with mg.control_dependencies(None):
            free = v * 10
    session = started(**path)
    assert session.run(free) == 10
    got = session.run([after, free, untouched, looped, mg.gradients(looped, v), unrelated])
    assert got == [20, 10, 5, 4, [4], 0]


def test_minimize_under_control_dependencies(path):
    x, w, seen = mg.placeholder(mg.float32, []), mg.Variable(1.0), mg.Variable(0.0)
    loss = w * w * x
    with mg.control_dependencies([seen.assign_add(x)]):
        step = mg.train.MomentumOptimizer(0.25, 0.5).minimize(loss)
    session = started(**path)
    session.run(step, {x: 1})
    session.run(step, {x: 2})
    assert session.run([w, seen]) == [-0.25, 3]


def test_assert_shows_its_data_and_stops_the_run(path):
    x, v = mg.placeholder(mg.int32, [None]), mg.Variable(0)

    def checked(n):
        with mg.control_dependencies([mg.Assert(n < 5, ["too large:", n, x])]):
            return v.assign_add(n)

    y, session = mg.map_fn(checked, x), started(**path)
    assert session.run(y, {x: [1, 2]}).tolist() == [1, 3]
    with pytest.raises(InvalidArgumentError, match=r"\[too large:\] \[7\] \[1 7 3\.\.\.\]"):
        session.run(y, {x: [1, 7, 3, 4]})
    assert session.run(v) == 3
    assert session.run(y, {x: [1, 2, 3, 4]})[-1] == 13


def test_case_checks_how_many_hold(path):
    n = mg.placeholder(mg.int32, [])
    many = mg.case([(n <= k, lambda k=k: mg.constant(k)) for k in range(70)])
    one = mg.case({n > 0: lambda: 1, n > 5: lambda: 2}, lambda: 0, exclusive=True)
    session = mg.Session(**path)
    assert [session.run(many, {n: k}) for k in (-1, 33, 69)] == [0, 33, 69]
    assert [session.run(one, {n: k}) for k in (0, 3)] == [0, 1]
    for y, message in [(many, "No case holds"), (one, "More than one")]:
        with pytest.raises(InvalidArgumentError, match=message):
            session.run(y, {n: 70})


def test_mistakes_that_only_a_run_can_find(path):
    x, y = mg.placeholder(mg.float32, [None]), mg.placeholder(mg.float32, [None])
    leaked = []
    longer = mg.foldl(lambda h, r: leaked.append(h * 2) or mg.concat([h, h], 0), x, x)
    pairs = mg.map_fn(lambda pair: pair[0] * pair[1], (x, y))
    for fetch, message in [
        (longer, "keep its shape"),
        (leaked[0], "only inside its loop"),
        (pairs, "differ in length|must be equal"),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            mg.Session(**path).run(fetch, {x: [1, 2, 3], y: [1, 2]})


def nested(depth, x):
    return mg.foldl(lambda h, _: nested(depth - 1, h), mg.ones([1]), x) if depth else x * x


@pytest.mark.parametrize(
    ("build", "kind", "message"),
    [
        (lambda x: mg.cond(x > 0, lambda: x, lambda: x), ShapeError, "one boolean"),
        (lambda x: mg.cond(True, x, x), DTypeError, "must be a function"),
        (lambda x: mg.cond(True, lambda: x, lambda: (x, x)), InvalidArgumentError, "structure"),
        (lambda x: mg.cond(True, lambda: x, lambda: x > 0), DTypeError, "float32 and the other"),
        (lambda x: mg.cond(True, lambda: None, lambda: None), InvalidArgumentError, "a value"),
        (lambda x: mg.scan(lambda h, r: h + x, x, 0.0), ShapeError, "keep its shape"),
        (lambda x: mg.scan(lambda h, r: r, x, 0), DTypeError, "keep its dtype"),
        (lambda x: mg.scan(lambda h, r: h, (x, x[1:]), 0), ShapeError, "differ in length"),
        (lambda x: mg.map_fn(mg.Variable, x), InvalidArgumentError, "initialised once"),
        (lambda x: mg.while_loop(lambda *_: True, lambda a, b: a, [x, x]), ValueError, "structure"),
        (lambda x: nested(1000, x), InvalidArgumentError, "(?s)deep at most.*test_control.py"),
    ],
)
def test_mistakes_found_while_building(build, kind, message):
    with pytest.raises(kind, match=message):
        build(mg.constant([1.0, 2.0]))
