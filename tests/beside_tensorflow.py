"""The op table, the optimizers and the signatures, beside real `tensorflow.compat.v1`.

The test command leaves this out. With the dependency group `tensorflow` installed:

    TF_USE_LEGACY_KERAS=1 pytest tests/beside_tensorflow.py

Every difference that is excused here is listed with its reason in docs/tf1.md.
"""

import inspect

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from op_table import ROWS
from optimizer_table import GRADIENTS, MORE_OPTIMIZERS, OPTIMIZERS, sparse_path

import minigraph as mg

tf.disable_v2_behavior()


@pytest.fixture(autouse=True)
def fresh_tensorflow_graph():
    tf.reset_default_graph()


def value_and_gradients(module, row):
    feed = {module.placeholder(x.dtype, x.shape): x for x in row.inputs}
    y, xs = row.build(module, *feed), [x for x, value in feed.items() if value.dtype.kind == "f"]
    session = module.Session()
    value = session.run(y, feed)
    if np.asarray(value).dtype.kind != "f" or not xs:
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
    "assert_gradients",
}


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
    made_for_users &= not name.endswith(("Options", "Proto", "ScipyOptimizerInterface"))
    if not callable(ours) or name in NOT_IN_TENSORFLOW or not made_for_users:
        pytest.skip("not a function that users call in TensorFlow")
    theirs = find(tf, "Variable.__init__" if name == "Variable" else name)
    ours, theirs = (
        parameters(ours),
        [x for x in parameters(theirs) if x.name != ADDED_TO.get(name.removeprefix("linalg."))],
    )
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
