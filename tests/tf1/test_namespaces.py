import subprocess
import sys

import pytest

import minigraph as tf


def test_namespaces_import_as_modules_do():
    import minigraph.compat.v1 as v1
    from minigraph.contrib.layers import l2_regularizer
    from minigraph.linalg import inv
    from minigraph.random import normal

    assert (v1, inv, normal, v1.math.log) == (tf, tf.matrix_inverse, tf.random_normal, tf.log)
    assert l2_regularizer is tf.contrib.layers.l2_regularizer
    assert tf.contrib.opt.ScipyOptimizerInterface is tf.train.ScipyOptimizerInterface
    with pytest.raises(ImportError, match="leaves out seq2seq"):
        from minigraph.contrib import seq2seq  # noqa: F401


def test_a_star_import_has_what_loads_late_and_no_plumbing():
    names = {}
    exec("from minigraph import *", names)
    assert {"erf", "einsum", "nn", "Session", "cond"} <= names.keys()
    assert names.keys().isdisjoint({"core", "ops", "session", "support", "tf1"})


def test_linalg_lists_the_short_names_and_not_the_long():
    assert {"inv", "det", "eigh", "matmul", "matrix_transpose"} <= set(tf.linalg.__all__)
    assert {"matrix_inverse", "matrix_determinant", "self_adjoint_eig"}.isdisjoint(dir(tf.linalg))


def test_hints_are_accepted():
    config = tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.gpu_options.allow_growth = True
    config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.ON_1
    with tf.device("/gpu:1"), tf.get_default_graph().device(None):
        w = tf.Variable(3.0, caching_device="/cpu:0")
        train = tf.train.GradientDescentOptimizer(1).minimize(w, colocate_gradients_with_ops=True)
    with tf.Session(config=config) as session:
        session.run(w.initializer), session.run(train)
        assert w.eval() == 2
    with pytest.raises(AttributeError):
        config.intra_op_threads = 1
    with pytest.raises(ValueError, match="threads"):
        tf.Session(config=tf.ConfigProto(intra_op_parallelism_threads=-1))


def test_verbosity():
    script = """if True:
        from minigraph import logging
        logging.info("hidden")
        logging.set_verbosity(logging.INFO)
        logging.info("step %d", 5)
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.split() == [
        b"step",
        b"5",
    ]
