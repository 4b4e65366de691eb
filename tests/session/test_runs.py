"""The rules of a run: state, feeds, fetches, aliasing and threads."""

import collections
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import minigraph as mg


@pytest.fixture
def started(path):
    def start(**options):
        session = mg.Session(**path, **options)
        session.run(mg.global_variables_initializer())
        return session

    return start


@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_two_variables_swap_in_one_run(started, shape):
    a, b = mg.Variable(mg.ones(shape)), mg.Variable(mg.fill(shape, 2.0))
    session = started()
    session.run([a.assign(b), b.assign(a), a * b + 1])
    assert_array_equal(session.run([a, b]), [np.full(shape, 2), np.ones(shape)])


def test_a_variable_takes_a_view_of_itself(started):
    m = mg.Variable([[1, 2], [3, 4]])
    session = started()
    session.run(m.assign(mg.transpose(m)[::-1]))
    assert session.run(m).tolist() == [[2, 4], [1, 3]]


def test_updates_apply_in_order_of_creation_and_reads_see_the_start(started):
    v = mg.Variable(10)
    first, second, reset = mg.assign_add(v, 1), mg.assign_add(v, 1), v.assign(v * 3)
    session = started()
    assert session.run([second, v + 0, v, first]) == [12, 10, 12, 11]
    assert session.run([first, first, mg.group(first)]) == [13, 13, None]
    assert session.run([mg.assign_sub(v, 4), reset, first]) == [38, 42, 14]


def test_an_error_leaves_every_variable_as_it_was(started):
    v, n = mg.Variable([1, 2]), mg.placeholder(mg.int32, [])
    fetches, session = [v.assign_add([1, 1]), v // n], started()
    with pytest.raises(mg.errors.InvalidArgumentError, match="Division by 0"):
        session.run(fetches, {n: 0})
    assert session.run(v).tolist() == [1, 2]


def test_an_initializer_sees_initial_values(started):
    w = mg.Variable(mg.random_normal([3]))
    doubled = mg.Variable(w * 2)
    again = mg.Variable(doubled + w.initialized_value())
    session = started()
    for _ in range(2):
        first, second, third = session.run([w, doubled, again])
        assert_array_equal([second, third], [first * 2, first * 3])
        session.run(mg.global_variables_initializer())


def test_initialising_one_variable_alone():
    w = mg.Variable(1.0)
    doubled, session = mg.Variable(w * 2), mg.Session()
    session.run(doubled.initializer)
    assert session.run(doubled) == 2
    w.load(5, session)
    session.run(doubled.initializer)
    assert session.run(doubled) == 10


def test_values_belong_to_the_session(started):
    v = mg.Variable(0)
    one, other = started(), started()
    one.run(v.assign(5))
    assert (one.run(v), other.run(v)) == (5, 0)


def test_nothing_shares_memory(started):
    given = np.arange(4.0)
    x, c, v = mg.placeholder(mg.float64), mg.constant(given), mg.Variable(given)
    y = x + 1
    views = [f(t) for t in (x, c, v, y) for f in (mg.identity, lambda t: t[1:], lambda t: t * 1)]
    fetches, session = [x, c, v, y, y, mg.reshape(y, [2, 2]), v.assign(x), *views], started()
    given += 100
    fed = np.ones(4)
    arrays = [fed, *session.run(fetches, {x: fed}), *session.run(fetches, {x: fed})]
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations(arrays, 2))
    for array in arrays:
        array[...] = -1
    assert_array_equal(session.run([c, v]), [[0, 1, 2, 3], [1, 1, 1, 1]])


def test_any_tensor_can_be_fed(started):
    x, v = mg.placeholder(mg.float32), mg.Variable(1.0)
    middle = x * 2
    y, session = mg.add(middle, v, name="y"), started()
    assert session.run("y:0", {middle.name: 10}) == 11
    assert session.run([y, v], {x: 1, v: 5}) == [7, 5]
    assert session.run(v) == 1


def test_fetches_nest():
    a, b, pair = mg.constant(1), mg.constant(2), collections.namedtuple("Pair", "left right")
    session = mg.Session()
    for _ in range(2):
        assert session.run({"x": [a, (b, mg.no_op())], 3: {}}) == {"x": [1, (2, None)], 3: {}}
        assert session.run([(a, b)]) == [(1, 2)]
        assert session.run([pair(a, b)])[0].right == session.run(pair(a, b)).right == 2
        assert (session.run((a, b)), session.run([a, b]), session.run([])) == ((1, 2), [1, 2], [])


AWKWARD = {
    "scalar": 2.5,
    "int": 3,
    "float64 scalar": np.float64(1.5),
    "0-d": np.array(2.0, "f"),
    "list": [[1, 2], [3, 4]],
    "empty": np.zeros((0, 3), "f"),
    "strided": np.arange(24, dtype="f").reshape(4, 6)[::-1, ::3],
    "Fortran": np.asfortranarray(np.arange(6, dtype="f").reshape(3, 2)),
    "read-only broadcast": np.broadcast_to(np.float32(2), (3, 2)),
    "big-endian": np.arange(3, dtype=">f4"),
    "unaligned": np.frombuffer(b"\0" + np.arange(3, dtype="f").tobytes(), "f", offset=1),
    "bool": np.array([True, False]),
}


def test_one_placeholder_takes_any_array_in_turn(started):
    x = mg.placeholder(mg.float32)
    step = started().make_callable([x * x + 1, mg.reduce_sum(x * 2)], [x])
    for value in [*AWKWARD.values(), *reversed(AWKWARD.values())]:
        clean = np.array(value, np.float32)
        each, total = step(value)
        assert_array_equal(each, clean * clean + 1, strict=True)
        assert total == 2 * clean.sum()


def test_a_shape_that_depends_on_a_value(started):
    n, v = mg.placeholder(mg.int32, []), mg.Variable(1)
    fetch, grow, session = mg.ones([n, v]), v.assign_add(1), started()
    assert [session.run([fetch, grow], {n: k})[0].shape for k in (2, 2, 0)] == [
        (2, 1),
        (2, 2),
        (0, 3),
    ]


def test_a_random_size_agrees_with_its_draw():
    n = mg.random_uniform([], 1, 50, mg.int32)
    fetches, session = [n, mg.range(n)], mg.Session()
    assert all(size == len(values) for size, values in (session.run(fetches) for _ in range(9)))


def test_eight_threads_lose_no_update_and_get_their_own_answers(started):
    x, count = mg.placeholder(mg.float64, [None]), mg.Variable(0)
    fetches, session, wrong = [mg.reduce_sum(x * x), count.assign_add(1)], started(), []

    def work(k):
        values = np.full(k + 2, float(k))
        wrong.extend(
            k for _ in range(500) if session.run(fetches, {x: values})[0] != k * k * (k + 2)
        )

    threads = [threading.Thread(target=work, args=(k,)) for k in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (wrong, session.run(count)) == ([], 4000)


def test_random_ops_differ_from_each_other_and_from_run_to_run(started):
    a, b = mg.random_normal([4]), mg.random_normal([4])
    session = started()
    first, second = session.run([a, b, a - a]), session.run([a, b])
    assert len({x.tobytes() for x in [*first[:2], *second]}) == 4
    assert not first[2].any()


@pytest.mark.parametrize(
    ("graph_seed", "op_seed"), [(1, None), (None, 0), (-5, 2**70), (None, None)]
)
def test_seeds_repeat_in_a_new_session(graph_seed, op_seed):
    mg.set_random_seed(graph_seed)
    draw = mg.random_uniform([3], seed=op_seed)
    one, other = ([s.run(draw).tolist() for _ in range(2)] for s in (mg.Session(), mg.Session()))
    assert one[0] != one[1]
    assert (one == other) == ((graph_seed, op_seed) != (None, None))


def test_distributions():
    mg.set_random_seed(0)
    n = [100_000]
    normal, cut, even, dice, dropped = mg.Session().run(
        [
            mg.random_normal(n, 3, 2),
            mg.truncated_normal(n, stddev=2),
            mg.random_uniform(n, -1, 3),
            mg.random_uniform(n, 1, 7, mg.int32),
            mg.nn.dropout(mg.ones(n), 0.8),
        ]
    )
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.03)
    assert abs(cut).max() <= 4 and cut.std() == pytest.approx(2 * 0.8796, abs=0.02)
    assert (even.min(), even.mean(), even.max()) == pytest.approx((-1, 1, 3), abs=0.02)
    assert np.bincount(dice) / n == pytest.approx([0] + [1 / 6] * 6, abs=0.01)
    assert set(dropped) == {0, 1.25} and dropped.mean() == pytest.approx(1, abs=0.01)


def test_an_update_of_a_fed_variable_starts_from_its_stored_value(path):
    v, session = mg.Variable(1.0), mg.Session(**path)
    update = v.assign_add(v * 2)
    with pytest.raises(mg.errors.FailedPreconditionError):
        session.run(update, {v: 5})
    session.run(v.initializer)
    assert session.run(update, {v: 5}) == session.run(v) == 11
