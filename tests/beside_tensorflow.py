"""The op table, the optimizers and the signatures, beside real `tensorflow.compat.v1`.

The test command leaves this out. With the dependency group `tensorflow` installed:

    TF_USE_LEGACY_KERAS=1 pytest tests/beside_tensorflow.py

With MINIGRAPH_REWRITE=1 it also writes the files in tests/tf1/from_tensorflow afresh.

Every difference that is excused here is listed with its reason in docs/tf1.md.
"""

import inspect
import json
import os

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import tf1_model
import tf1_table
from control_table import CASES, W, X
from op_table import ROWS
from optimizer_table import GRADIENTS, MORE_OPTIMIZERS, OPTIMIZERS, sparse_path
from random_control_flow import random_program

import minigraph as mg

tf.disable_v2_behavior()
REWRITE = os.environ.get("MINIGRAPH_REWRITE")


@pytest.fixture(autouse=True)
def fresh_tensorflow_graph():
    tf.reset_default_graph()


def value_and_gradients(module, row):
    feed = {module.placeholder(x.dtype, x.shape): x for x in row.inputs}
    y, xs = row.build(module, *feed), [x for x, value in feed.items() if value.dtype.kind == "f"]
    session = module.Session()
    value = session.run(y, feed)
    # On a CPU TensorFlow has this gradient only for the layer, which `tf1_table.py` checks.
    if np.asarray(value).dtype.kind != "f" or not xs or row.name == "conv2d, dilated":
        return [value]
    weights = np.random.default_rng(0).normal(size=np.shape(value)).astype(value.dtype)
    gradients = module.gradients(y, xs, [module.constant(weights)], unconnected_gradients="zero")
    return [value, *session.run(list(map(module.convert_to_tensor, gradients)), feed)]


# TensorFlow refuses these: it multiplies no vectors.
ONLY_OURS = {"matmul (3,) (3,)", "matmul (5, 3) (3,)", "matmul (3,) (3, 2)"}
# It has no such name, gradient or index.
ONLY_OURS |= {"log2", "log10", "jvp", "truncation of floats", "index by arrays"}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_op(row):
    if row.name in ONLY_OURS:
        with pytest.raises((ValueError, LookupError, AttributeError, TypeError)):
            value_and_gradients(tf, row)
        return
    # TensorFlow computes its losses, and leaky_relu's slope, in float32.
    rounded = "loss" in row.name or "leaky" in row.name
    for ours, theirs in zip(*(value_and_gradients(m, row) for m in (mg, tf)), strict=True):
        np.testing.assert_allclose(
            ours, theirs, 1e-4 if rounded else 1e-10, 1e-12, strict=not rounded
        )


@pytest.mark.parametrize("name", [*OPTIMIZERS, *MORE_OPTIMIZERS])
def test_optimizer(name):
    def path(m):
        w, g = m.Variable(np.array([1.0, -2.0])), m.placeholder(m.float64)
        step = m.Variable(0, trainable=False)
        rate = m.train.exponential_decay(np.float64(0.1), step, 2, 0.5)
        make = MORE_OPTIMIZERS.get(name) or OPTIMIZERS[name][0]
        train, session = make(m, rate).minimize(w * w * g, step), m.Session()
        session.run(m.global_variables_initializer())
        return [(session.run(train, {g: x}), session.run(w))[1] for x in GRADIENTS]

    np.testing.assert_allclose(path(mg), path(tf), rtol=1e-6)


@pytest.mark.parametrize("name", [*OPTIMIZERS, *MORE_OPTIMIZERS])
def test_sparse_step(name):
    make = MORE_OPTIMIZERS.get(name) or OPTIMIZERS[name][0]
    # TensorFlow rounds the settings to float32.
    np.testing.assert_allclose(sparse_path(mg, make), sparse_path(tf, make), atol=3e-6)


@pytest.fixture
def second_order_control_flow():
    """TF1's own loops differentiate only once. Their successors have the same signatures."""
    tf.enable_control_flow_v2()
    yield
    tf.disable_control_flow_v2()


def assert_derivatives_agree(build, inputs, orders):
    def results(m):
        feed = {m.placeholder(x.dtype, x.shape): x for x in inputs}
        found = ys = [build(m, *feed)]
        for _ in range(orders):
            scalar = m.add_n([m.reduce_sum(m.sin(y)) for y in ys])
            ys = m.gradients(scalar, list(feed), unconnected_gradients="zero")
            found = [*found, *map(m.convert_to_tensor, ys)]
        return m.Session().run(found, feed)

    for ours, theirs in zip(results(mg), results(tf), strict=True):
        # Where a `where` leaves a NaN out, TensorFlow's gradient has it all the same.
        assert np.isfinite(ours).all()
        theirs = np.where(np.isnan(theirs), ours, theirs)
        np.testing.assert_allclose(ours, theirs, 1e-9, 1e-11, strict=True)


@pytest.mark.parametrize("case", CASES)
def test_control_flow(case):
    assert_derivatives_agree(CASES[case][0], [X, W], orders=1)


@pytest.mark.parametrize("case", CASES)
def test_control_flow_twice(case, second_order_control_flow):
    assert_derivatives_agree(CASES[case][0], [X, W], orders=2)


@pytest.mark.parametrize("seed", range(20))
def test_random_control_flow(seed):
    assert_derivatives_agree(*random_program(seed), orders=1)


def test_effects_and_structures_of_control_flow():
    def results(m):
        v, flag = (
            m.Variable(1, use_resource=True) if m is tf else m.Variable(1),
            m.placeholder(bool),
        )

        def body(i, pair):
            with m.control_dependencies([v.assign_add(i)]):
                return i + 1, (pair[1], pair[0] + v)

        loop = m.while_loop(lambda i, _: i < 4, body, (0, (0, 1)), parallel_iterations=1)
        alone = m.while_loop(lambda i: i < 3, lambda i: i + 1, [0])
        chosen = m.cond(flag, lambda: [v.assign(0)], lambda: [v.assign_add(5)])
        session = m.Session()
        session.run(m.global_variables_initializer())
        steps = [(loop, False), (alone, False), (chosen, False), (v, True), (chosen, True)]
        found = [session.run(fetch, {flag: value}) for fetch, value in steps]
        with pytest.raises(m.errors.InvalidArgumentError, match=r"\[x is\] \[1 2 3\.\.\.\]"):
            session.run(m.Assert(flag, ["x is", m.range(1, 9)]), {flag: False})
        return found

    assert results(mg) == results(tf)


@pytest.mark.parametrize("sharded", [False, True])
def test_training_goes_on_from_its_checkpoint(tmp_path, sharded):
    folder = tf1_model.FOLDER if REWRITE and not sharded else tmp_path
    model, session = tf1_model.trained_model(tf), tf.Session()
    if sharded:  # An index has a new block after every 256 KiB.
        for at in range(300):
            tf.Variable(np.arange(at * 9.0), name=f"n{at}" + "n" * 1000)
    session.run(tf.global_variables_initializer())
    saver = tf.train.Saver(sharded=sharded, max_to_keep=1, save_relative_paths=not sharded)
    tf1_model.losses_of_training(session, *model)
    saver.save(session, str(folder / "model"), 4, write_meta_graph=False)
    theirs = tf1_model.losses_of_training(session, *model)
    (folder / "losses.json").write_text(json.dumps(theirs))

    model, session = tf1_model.trained_model(mg), mg.Session()
    last = mg.Variable(np.zeros(299 * 9), name="n299" + "n" * 1000) if sharded else None
    mg.train.Saver().restore(session, mg.train.latest_checkpoint(folder))
    np.testing.assert_allclose(tf1_model.losses_of_training(session, *model), theirs, 1e-4)
    assert not sharded or session.run(last).tolist() == list(range(299 * 9))


def test_a_recurrent_network_predicts_from_its_checkpoint(tmp_path):
    folder, model = tf1_model.FOLDER if REWRITE else tmp_path, tf1_model.tagger(tf)
    (session := tf.Session()).run(tf.global_variables_initializer())
    for _ in range(10):
        session.run(model[1])
    tf.train.Saver().save(
        session, str(folder / "tagger"), write_meta_graph=False, write_state=False
    )
    theirs = tf1_model.predictions_around_a_step(session, *model)
    (folder / "predictions.json").write_text(json.dumps(theirs))

    model, session = tf1_model.tagger(mg), mg.Session()
    mg.train.Saver().restore(session, folder / "tagger")
    np.testing.assert_allclose(tf1_model.predictions_around_a_step(session, *model), theirs, 1e-4)


@pytest.mark.parametrize("name", tf1_table.CASES)
def test_tf1_table(name):
    theirs, kept = tf1_table.answers(tf, name), json.loads(tf1_table.ANSWERS.read_text("utf-8"))
    if REWRITE:
        kept = {key: x for key, x in (kept | {name: theirs}).items() if key in tf1_table.CASES}
        rows = (f"{json.dumps(key)}: {json.dumps(x)}" for key, x in kept.items())
        tf1_table.ANSWERS.write_text("{\n" + ",\n".join(rows) + "\n}\n", "utf-8")
    tf1_table.assert_same(kept[name], theirs)
    tf1_table.assert_same(tf1_table.answers(mg, name), theirs)


METHODS = [
    *(f"Session.{name}" for name in ("run", "make_callable")),
    *(f"train.Optimizer.{name}" for name in ("minimize", "compute_gradients", "apply_gradients")),
    *(f"train.Saver.{name}" for name in ("save", "restore")),
    *(f"Variable.{name}" for name in ("eval", "load", "assign", "assign_add", "assign_sub")),
    "Tensor.eval",
    "Operation.run",
]
NOT_IN_TENSORFLOW = {
    "log2",
    "log10",
    "jvp",
    "jacobian",
    "draw",
    "check_gradients",
    "check_backward",
    "assert_backward",
    "to_sympy",
    "assert_gradients",
}
NOT_IN_TENSORFLOW |= {"train.ScipyOptimizerInterface"}  # It was in contrib, which is gone.


# TensorFlow 2 has dropped `_sentinel`, and added the others since 1.15.
CHANGED = [
    "self",
    "_sentinel",
    "align",
    "bad_indices_policy",
    "index_type",
    "layout",
    "grad_a",
    "grad_b",
    "skip_gradients_aggregation",
    "use_own_namescope_for_non_slot_vars",
]
ADDED_TO = {"linspace": "axis", "matmul": "output_type"}


def public_names():
    for prefix in ("", "nn.", "layers.", "losses.", "train.", "summary."):
        module = find(mg, prefix[:-1]) if prefix else mg
        yield from (prefix + name for name in module.__all__)
    yield from (f"nn.rnn_cell.{name}" for name in mg.nn.rnn_cell.__all__)
    for space in ("linalg", "math", "random", "initializers"):
        shared = set(find(mg, space).__all__) & set(dir(find(tf, space)))
        assert space == "math" or shared == set(find(mg, space).__all__)
        yield from (f"{space}.{name}" for name in sorted(shared))


def find(module, path):
    for part in path.split("."):
        module = getattr(module, part)
    return module


def parameters(function):
    listed = inspect.signature(function).parameters.values()
    return [x for x in listed if x.kind is x.POSITIONAL_OR_KEYWORD and x.name not in CHANGED]


@pytest.mark.parametrize("name", [*public_names(), *METHODS])
def test_signature(name):
    ours = find(mg, name)
    made_for_users = name not in ("Tensor", "Operation", "train.Optimizer") and "Error" not in name
    # TensorFlow's settings are protocol buffers, which have no signature, and contrib is gone.
    made_for_users &= not name.endswith(("Options", "Proto", "Summary", "ScipyOptimizerInterface"))
    if not callable(ours) or name in NOT_IN_TENSORFLOW or not made_for_users:
        pytest.skip("not a function that users call in TensorFlow")
    theirs = find(tf, "Variable.__init__" if name == "Variable" else name)
    ours, theirs = (
        parameters(ours),
        [x for x in parameters(theirs) if x.name != ADDED_TO.get(name.removeprefix("linalg."))],
    )
    if name.startswith("Variable.assign"):
        # One method serves all three, and takes its value under either of their names.
        assert theirs[0].name in [x.name for x in ours]
        ours, theirs = ours[1:-1], theirs[1:]
    if name == "all_variables":  # It is `global_variables`, with its scope.
        ours = []
    if "he_" in name:  # They take a dtype too, as the other initializers do.
        ours = ours[:1]
    # The rest are taken by name, and refused if they are set.
    kinds = {x.kind.name for x in inspect.signature(find(mg, name)).parameters.values()}
    theirs = theirs[: len(ours)] if kinds & {"VAR_KEYWORD", "KEYWORD_ONLY"} else theirs
    assert [x.name for x in ours] == [x.name for x in theirs]
    for mine, other in zip(ours, theirs):
        if isinstance(other.default, int | float | str) and mine.default is not None:
            assert mine.default == other.default, mine.name


def test_collections_regularizers_and_averages():
    def program(m):
        m.reset_default_graph()
        x, step = m.constant([[1.0, 2], [3, -4], [0, 1]]), m.train.get_or_create_global_step()
        with m.variable_scope("net", initializer=m.ones_initializer(), regularizer=m.nn.l2_loss):
            y = m.layers.dense(x, 2, activity_regularizer=m.reduce_sum)
            m.get_variable("local", [], collections=["mine"], trainable=False)
        m.losses.mean_squared_error(x, y)
        with m.variable_scope("train"):
            rate = m.train.piecewise_constant(step, [0, 2], [0.01, 0.02, 0.03])
            train = m.train.MomentumOptimizer(rate, 0.5).minimize(m.losses.get_total_loss(), step)
            averages = m.train.ExponentialMovingAverage(0.2, step)
            with m.control_dependencies([train]):
                train = averages.apply()
        session = m.Session()
        session.run([x.initializer for x in m.global_variables() + m.get_collection("mine")])
        for _ in range(5):
            session.run(train)
        kinds = [x.op.type for x in (x, x + x, x * x, x / x, x @ m.transpose(x), m.sin(x))] + [
            train.type
        ]
        return kinds, {v.name: session.run(v) for v in m.global_variables()}

    (our_kinds, ours), (their_kinds, theirs) = program(mg), program(tf)
    assert (our_kinds, list(ours)) == (their_kinds, list(theirs))
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("trainable", [True, False])
def test_batch_normalization_layer(trainable):
    def program(m):
        x, training = m.constant([[1.0, 2], [3, -4], [0, 1]]), m.placeholder(m.bool, [])
        with m.variable_scope("net", regularizer=m.nn.l2_loss):
            y = m.layers.batch_normalization(x, -1, 0.5, training=training, trainable=trainable)
        updates, session = m.get_collection(m.GraphKeys.UPDATE_OPS), m.Session()
        session.run(m.global_variables_initializer())
        ys = [session.run([y, updates], {training: flag})[0] for flag in (True, True, False)]
        penalties = m.losses.get_regularization_losses()
        return [len(penalties), *(v.name for v in m.global_variables())], ys

    (our_names, ours), (their_names, theirs) = program(mg), program(tf)
    assert our_names == their_names
    np.testing.assert_allclose(ours, theirs, 1e-5)
