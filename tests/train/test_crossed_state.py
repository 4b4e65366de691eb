"""Updates where two features meet: none is lost, repeated or run from a branch not taken."""

import numpy as np
import pytest
from conftest import started
from numpy.testing import assert_allclose

import minigraph as mg


def test_a_clip_acts_on_the_stepped_value(path):
    w = mg.Variable(1.0)
    step = mg.train.GradientDescentOptimizer(0.1).minimize(w)
    clip = mg.assign(w, mg.clip_by_value(w, -5, 5))
    session = started(**path)
    for _ in range(10):
        session.run([step, clip])
    assert abs(session.run(w)) < 1e-6


def test_two_variables_swap(path):
    a, b = mg.Variable(1.0), mg.Variable(2.0)
    swap, session = [a.assign(b), b.assign(a)], started(**path)
    session.run(swap)
    assert session.run([a, b]) == [2, 1]


def normalised(x, training, times=1):
    for _ in range(times):
        y = mg.layers.batch_normalization(
            x, momentum=0.5, training=training, name="bn", reuse=mg.AUTO_REUSE
        )
    return y, mg.get_collection(mg.GraphKeys.UPDATE_OPS), mg.global_variables()[2:4]


@pytest.mark.parametrize("as_tensor", [False, True])
def test_a_shared_batch_normalization(as_tensor, path):
    training = mg.placeholder_with_default(True, []) if as_tensor else True
    _, updates, averages = normalised(mg.constant([[9.9], [10.1]]), training, times=3)
    session = started(**path)
    session.run(updates)
    assert_allclose(session.run(averages), [[8.75], [0.13375]], rtol=1e-5)


def test_batch_normalization_of_an_empty_batch_changes_nothing(path):
    x = mg.placeholder(mg.float32, [None, 2])
    y, updates, _ = normalised(x, True)
    step = mg.train.GradientDescentOptimizer(0.1).minimize(mg.reduce_sum(y * y))
    session = started(**path)
    session.run([step, updates], {x: np.zeros((0, 2))})
    assert_allclose(session.run(mg.global_variables()), [[1, 1], [0, 0], [0, 0], [1, 1]])


def test_a_moving_average_applied_three_times(path):
    x, average = mg.constant(8.0), mg.train.ExponentialMovingAverage(0.5)
    updates, session = [average.apply([x]) for _ in range(3)], started(**path)
    session.run(updates)
    assert session.run(average.average(x)) == 7


BODIES = [
    lambda f: mg.cond(mg.constant(False), f, lambda: mg.constant(0.0)),
    lambda f: mg.foldl(lambda *_: f(), mg.ones([2]), 0.0),
]


@pytest.mark.parametrize("body", BODIES)
def test_what_a_body_collected_is_an_error_outside_it(body, path):
    def build():
        y = normalised(mg.ones([2, 1]), True)[0]
        return mg.losses.mean_squared_error(y, y + 1)

    body(build)
    updates = mg.get_collection(mg.GraphKeys.UPDATE_OPS)
    for use in lambda: started(**path).run(updates), lambda: mg.group(updates):
        with pytest.raises(mg.errors.InvalidArgumentError, match=r"AssignSub.*loop or branch"):
            use()
    with pytest.raises(mg.errors.InvalidArgumentError, match="loop or branch"):
        started(**path).run(mg.losses.get_total_loss())


READS = [
    lambda table, i: table[i],
    lambda table, i: mg.cond(i >= 0, lambda: mg.gather(table, i), lambda: mg.zeros([2])),
    lambda table, i: mg.while_loop(
        lambda k, _: k < 2, lambda k, total: (k + 1, total + table[i]), [0, mg.zeros([2])]
    )[1],
    lambda table, i: mg.gather(table, i) + mg.gather(table, [i, i]),
]
CLIPS = [
    lambda g: g,
    lambda g: mg.clip_by_norm(g, 0.5),
    lambda g: mg.clip_by_global_norm([g], 0.5)[0][0],
    lambda g: mg.clip_by_value(g, -0.5, 1.5),
]


@pytest.mark.parametrize("clip", CLIPS)
@pytest.mark.parametrize("read", READS)
def test_momentum_leaves_unread_rows_alone(read, clip, path):
    table, i = mg.Variable(mg.zeros([3, 2])), mg.placeholder(mg.int32, [])
    g = clip(mg.gradients(read(table, i), table)[0])
    step = mg.train.MomentumOptimizer(1.0, 0.9).apply_gradients([(g, table)])
    session, expected = started(**path), np.zeros((3, 2))
    for row in 0, 2:
        expected -= session.run(g, {i: row})
        session.run(step, {i: row})
    assert_allclose(session.run(table), expected, rtol=1e-6)


@pytest.mark.parametrize("again", [mg.AUTO_REUSE, True])
def test_entering_a_scope_again_finds_its_unnamed_layers(again):
    for reuse in mg.AUTO_REUSE, again:
        with mg.variable_scope(mg.get_variable_scope(), reuse=reuse):
            mg.layers.dense(mg.layers.dense(mg.ones([1, 2]), 2), 2)
    names = [x.op.name for x in mg.global_variables()]
    assert names == ["dense/kernel", "dense/bias", "dense_1/kernel", "dense_1/bias"]
