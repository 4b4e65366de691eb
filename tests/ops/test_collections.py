"""Collections, regularizers, custom getters, and looking at a graph."""

import pickle

import numpy as np
import pytest

import minigraph as tf

KEYS = tf.GraphKeys


def names(items):
    return [x.op.name for x in items]


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def test_any_name_is_free_for_a_users_collection():
    def build():
        with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
            return tf.get_variable("w", [tf.Session().run(tf.size(tf.zeros([tf.constant(2)])))])

    w = build()
    for key in list(w.graph.notes):
        assert tf.get_collection(key) == []
        tf.add_to_collection(key, "mine")
        assert (tf.get_collection(key), tf.get_collection(key, "m")) == (["mine"], [])
    assert build() is w and started().run(w).shape == (2,)


def test_a_variables_collections():
    both = tf.get_variable("both", [], collections=["target", KEYS.GLOBAL_VARIABLES])
    local = tf.Variable(1.0, False, [KEYS.LOCAL_VARIABLES])
    assert (
        tf.get_collection("target") == tf.global_variables() == tf.trainable_variables() == [both]
    )
    session = started()
    session.run(tf.local_variables_initializer())
    assert session.run(tf.local_variables()) == [1] and tf.local_variables() == [local]
    copy = pickle.loads(pickle.dumps(both))
    assert copy.graph.get_collection("target") == copy.graph.get_collection("variables") == [copy]


def test_freezing_a_variable_through_the_graphs_own_list():
    frozen, free = tf.Variable(1.0), tf.Variable(1.0)
    tf.get_collection(KEYS.TRAINABLE_VARIABLES).clear()
    tf.get_collection_ref(KEYS.TRAINABLE_VARIABLES).remove(frozen)
    train = tf.train.GradientDescentOptimizer(lambda: 0.5).minimize(frozen * free)
    session = started()
    session.run(train)
    assert session.run([frozen, free]) == [1, 0.5]


def test_an_optimizers_state_is_listed_under_its_scope():
    with tf.variable_scope("net") as net:
        w = tf.get_variable("w", [])
    with tf.variable_scope("train"):
        optimizer = tf.train.AdamOptimizer(lambda: 0.1)
        optimizer.minimize(w)
    assert tf.global_variables("net") == net.global_variables() == [w]
    assert tf.get_collection(KEYS.GLOBAL_VARIABLES, "train") == optimizer.variables()
    assert optimizer.get_slot(w, "m").name == "train/net/w/Adam:0"


def test_regularizers():
    layers, x = tf.contrib.layers, tf.ones([4, 2])
    assert tf.Session().run(tf.losses.get_regularization_loss()) == 0
    for reuse in (False, True):
        with tf.variable_scope("a", regularizer=layers.l2_regularizer(0.5), reuse=reuse):
            w = tf.get_variable("w", initializer=[3.0, -4.0])
            tf.get_variable("free", [], regularizer=layers.l1_regularizer(0.0))
    start, penalty = tf.constant_initializer(-2), layers.l1_l2_regularizer(1.0, 10.0)
    y = tf.layers.dense(x, 1, None, True, start, None, penalty, lambda b: None, tf.reduce_sum)
    layers.apply_regularization(layers.l1_regularizer(2.0), [w, w])
    tf.losses.mean_squared_error(tf.zeros([4, 1]), y)
    session = started()
    session.load({tf.global_variables("dense/bias")[0]: [0]})
    assert session.run(tf.losses.get_regularization_losses()) == [6.25, 4 + 40, -4, 28]
    assert session.run(tf.losses.get_regularization_loss("a/")) == 6.25
    assert session.run(tf.losses.get_total_loss()) == 16 + 74.25


@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (lambda: tf.contrib.layers.xavier_initializer(), 2 / 400),
        (lambda: tf.contrib.layers.xavier_initializer(False), 1.3 * 0.7737 * 2 / 400),
        (lambda: tf.glorot_normal_initializer, 2 / 400),
        (lambda: tf.initializers.he_uniform(), 2 / 300),
        (lambda: tf.variance_scaling_initializer(3, "fan_out", "untruncated_normal"), 3 / 100),
    ],
)
def test_an_initializers_variance(initializer, variance):
    tf.set_random_seed(0)
    w = tf.get_variable("w", [300, 100], initializer=initializer())
    assert started().run(w).var() == pytest.approx(variance, rel=0.03)


def test_initializers_that_take_partition_info():
    def doubled(shape, dtype, partition_info):
        return 2 * tf.ones_initializer()(shape + [1], dtype, partition_info=partition_info)[..., 0]

    y = tf.contrib.layers.fully_connected([[1.0, 2], [-1, 0]], 1, weights_initializer=doubled)
    assert started().run(y).tolist() == [[6], [0]]
    assert names(tf.global_variables()) == ["fully_connected/weights", "fully_connected/biases"]


def test_a_target_network_of_moving_averages(path, tmp_path):
    def network(**options):
        with tf.variable_scope("net", initializer=tf.ones_initializer, **options):
            return tf.layers.dense([[1.0]], 1, use_bias=False)[0, 0]

    online, averages = network(), tf.train.ExponentialMovingAverage(0.75)
    with tf.control_dependencies([tf.train.GradientDescentOptimizer(4).minimize(online)]):
        step = averages.apply()
    target = network(reuse=True, custom_getter=lambda get, *a, **k: averages.average(get(*a, **k)))
    session = tf.Session(**path)
    session.run(tf.global_variables_initializer())
    session.run(step), session.run(step)
    assert session.run([online, target]) == [-7, -1.75]
    saved = tf.train.Saver().save(session, tmp_path / "m")
    tf.train.Saver(averages.variables_to_restore()).restore(session, saved)
    assert session.run(online) == -1.75


def test_the_average_of_a_tensor_starts_at_zero_and_num_updates_hastens_it():
    x, averages = tf.constant(10.0), tf.train.ExponentialMovingAverage(0.99, num_updates=0)
    step = averages.apply([x])
    session = started()
    session.run(step)
    assert session.run(averages.average(x)) == pytest.approx(9)


def test_piecewise_constant_and_the_global_step():
    assert tf.train.get_global_step() is None
    step = tf.train.get_or_create_global_step()
    assert tf.train.get_global_step() is step
    rate = tf.train.piecewise_constant(step, [10, 20], [1.0, 0.5, 0.25])
    found = [tf.Session().run(rate, {step: at}) for at in (0, 10, 11, 20, 21)]
    assert found == [1, 1, 0.5, 0.5, 0.25]


def test_looking_at_a_graph():
    x = tf.placeholder(tf.float32, name="x")
    y = tf.sin(x, name='say "y"')
    done, graph = tf.group(y, name="done"), x.graph
    assert graph.get_operations() == [x.op, y.op, done]
    assert [(op.type, list(op.inputs), op.outputs) for op in (x.op, y.op)] == [
        ("Placeholder", [], [x]),
        ("Sin", [x], [y]),
    ]
    assert (done.outputs, graph.as_graph_def().node[2]) == ([], ("done", "NoOp", ['^say "y"']))
    assert 'node {\n  name: "say \\"y\\""\n  op: "Sin"\n  input: "x"\n}\n' in str(
        graph.as_graph_def()
    )


def test_the_op_of_a_gather_out_of_range_still_fails(path):
    at = tf.placeholder(tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in the range"):
        tf.Session(**path).run(tf.gather([1.0, 2.0], at).op, {at: 2})


def test_a_finalized_graph_runs_and_saves_but_does_not_grow(path, tmp_path):
    w = tf.Variable(1.0)
    train, saver = tf.train.GradientDescentOptimizer(1).minimize(w), tf.train.Saver()
    w.graph.finalize()
    session = tf.Session(**path)
    session.run(w.initializer), session.run(train)
    saver.restore(session, saver.save(session, tmp_path / "m"))
    assert session.run(w) == 0
    with pytest.raises(RuntimeError, match="finalized"):
        w + 1


def test_set_shape_is_known_at_once_and_checked_by_the_run(path):
    x = tf.placeholder(tf.float32)
    y = 2 * x
    y.set_shape([None, 2])
    z, session = tf.reduce_sum(y * y), tf.Session(**path)
    assert y.shape == tf.exp(y).shape == [None, 2]
    value, *gradients = session.run([y, *tf.gradients(z, [x, y])], {x: [[1, 2]]})
    np.testing.assert_array_equal([value, *gradients], [[[2, 4]], [[8, 16]], [[4, 8]]])
    assert session.run(z, {y: [[3, 4]]}) == 25
    assert tf.check_gradients(z, [x, y], {x: [[1, 2]]})
    with pytest.raises(tf.errors.ShapeError):
        session.run(z, {x: [1, 2]})
    with pytest.raises(tf.errors.ShapeError):
        y.set_shape([None, 3])
    x.set_shape([1, 2])
    assert session.run(x + 1, {x: [[1, 2]]}).tolist() == [[2, 3]]


def test_dropout_only_in_training(path):
    x, training, session = tf.ones([1000]), tf.placeholder(tf.bool, []), tf.Session(**path)
    y = tf.layers.dropout(x, 0.75, seed=1, training=training)
    assert set(session.run(y, {training: False})) == set(session.run(tf.layers.dropout(x))) == {1}
    for dropped in session.run([y, tf.layers.dropout(x, 0.75, None, 1, True)], {training: True}):
        assert set(dropped) == {0, 4} and dropped.mean() == pytest.approx(1, abs=0.2)


def test_check_numerics(path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="my loss"):
        tf.Session(**path).run(tf.check_numerics(tf.log([1.0, 0.0]), "my loss"))


def test_set_shape_takes_on_no_control_dependency():
    count, x = tf.Variable(0), tf.placeholder(tf.float32)
    with tf.control_dependencies([count.assign_add(1)]):
        x.set_shape([1])
    session = started()
    session.run(x + 1, {x: [1]})
    assert session.run(count) == 0


def test_a_variable_can_be_frozen_and_thawed_after_it_is_made():
    a, b = tf.Variable(1.0), tf.Variable(1.0)
    a.trainable = False
    step = tf.train.GradientDescentOptimizer(0.5).minimize(a * b)
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(step)
    assert session.run([a, b]) == [1, 0.5]
    a.trainable = b.trainable = True
    assert tf.trainable_variables() == [a, b]
