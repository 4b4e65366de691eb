"""`minigraph run`, beside `python` on the same script."""

import os
import subprocess
import sys

import pytest

MINIGRAPH = [
    sys.executable,
    "-c",
    "from minigraph.models.cli import main; raise SystemExit(main())",
]


def outcome(command, folder, **environment):
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("end", ["pass", "sys.exit(7)", "1 / 0"])
def test_a_script_cannot_tell_it_from_python(tmp_path, end):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "a b.py").write_text(
        f"import sys\nprint(sys.argv, sys.path[0], __name__, __file__)\n{end}\n"
    )
    words = ["code/a b.py", "--", "--help", "-x", "", "--version"]
    expected = outcome([sys.executable, *words], tmp_path)
    assert outcome([*MINIGRAPH, "run", *words], tmp_path) == expected
    assert "__main__" in expected[1]


def test_many_files_and_workers_though_tensorflow_is_installed(tmp_path):
    (tmp_path / "installed" / "tensorflow").mkdir(parents=True)
    (tmp_path / "installed" / "tensorflow" / "__init__.py").write_text("raise SystemExit('real')")
    (tmp_path / "installed" / "other.py").write_text("")
    (tmp_path / "network.py").write_text(
        """if True:
        import tensorflow.compat.v1 as tf
        import tensorflow.contrib.layers as older
        from tensorflow.compat.v1.train import AdamOptimizer
        from tensorflow.contrib import layers
        from tensorflow.python.framework import ops

        def penalty(w):
            ops.reset_default_graph()
            assert older is layers and AdamOptimizer is tf.train.AdamOptimizer
            return float(tf.Session().run(layers.l2_regularizer(1.0)(tf.constant(w))))
        """
    )
    (tmp_path / "main.py").write_text(
        """if True:
        import multiprocessing, other, network, minigraph, tensorflow as tf
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.map(network.penalty, [2.0, 4.0]), tf.Tensor is minigraph.Tensor)
            print(tf.__version__)
            from tensorflow import keras
            keras.Sequential()
        """
    )
    folders = os.pathsep.join([str(tmp_path / "installed"), os.environ.get("PYTHONPATH", "")])
    status, printed, errors = outcome([*MINIGRAPH, "run", "main.py"], tmp_path, PYTHONPATH=folders)
    assert (status, printed) == (1, "[2.0, 8.0] True\n1.15.0\n"), errors
    assert "leaves out Keras" in errors


def test_pythons_own_options(tmp_path):
    (tmp_path / "train.py").write_text("import sys, tensorflow\nprint(sys.argv[1:], __name__)")
    for words in (["-u", "train.py"], ["-m", "train"]):
        done = outcome([*MINIGRAPH, "run", *words, "-h"], tmp_path)
        assert done == (0, "['-h'] __main__\n", "")


def test_an_import_alone_never_stops_a_program(tmp_path):
    (tmp_path / "main.py").write_text(
        """if True:
        import pytest, minigraph, tensorflow as tf
        import tensorflow.contrib.slim as slim
        import tensorflow.keras.backend
        from tensorflow import data, TensorArray
        from tensorflow.compat.v1.train import batch, Saver
        from tensorflow.contrib.layers.python.layers import flatten
        from tensorflow.examples.tutorials.mnist import input_data
        from tensorflow.contrib.rnn import *
        from tensorflow.contrib.slim.nets import *
        from tensorflow.core.framework import summary_pb2
        from tensorflow.keras.layers import Dense
        from tensorflow.nn import *
        from tensorflow.python.client import device_lib
        from tensorflow.python.framework import dtypes
        from tensorflow.python.layers import core
        from tensorflow.python.ops import array_ops, nn_ops, rnn_cell_impl, variable_scope
        from tensorflow.python.platform import flags, tf_logging
        from tensorflow.python.training.adam import AdamOptimizer

        assert not any(hasattr(tf, x) for x in ["keras", "data", "TensorArray", "unheard_of"])
        assert not hasattr(tf.contrib, "slim") and not hasattr(tf.train, "batch")
        for use in [
            Dense, TensorArray, batch, lambda: slim.conv2d, lambda: data.Dataset, lambda: tf.keras
        ]:
            with pytest.raises(NotImplementedError, match="minigraph leaves out"):
                use()
        with pytest.raises(NotImplementedError, match="leaves out Keras"):
            class Mine(Dense): ...
        with pytest.raises(AttributeError, match="There is no minigraph.client"):
            device_lib.list_local_devices()
        assert (Saver, AdamOptimizer) == (minigraph.train.Saver, minigraph.train.AdamOptimizer)
        assert (relu, nn_ops.relu, core.dense) == (tf.nn.relu, tf.nn.relu, tf.layers.dense)
        assert (array_ops.concat, variable_scope.variable_scope) == (tf.concat, tf.variable_scope)
        assert (dtypes.float32, summary_pb2.Summary) == (tf.float32, tf.Summary)
        assert flatten is tf.contrib.layers.flatten
        assert (GRUCell, static_rnn) == (tf.nn.rnn_cell.GRUCell, tf.nn.static_rnn)
        assert rnn_cell_impl.RNNCell is tf.nn.rnn_cell.RNNCell
        assert tf_logging.info == tf.logging.info and tf.compat.v1 is tf and "concat" in dir(tf)
        """
    )
    status, _, errors = outcome([*MINIGRAPH, "run", "main.py"], tmp_path)
    assert status == 0, errors


@pytest.mark.parametrize("words", [[], ["missing.py"]])
def test_no_script(tmp_path, words):
    status, _, errors = outcome([*MINIGRAPH, "run", *words], tmp_path)
    assert status == 2 and "Traceback" not in errors


def test_flags(tmp_path):
    pytest.importorskip("absl")
    (tmp_path / "main.py").write_text(
        """if True:
        import tensorflow as tf
        flags = tf.app.flags
        flags.DEFINE_float("rate", 1, "a step of 100%")
        early = flags.FLAGS.rate
        flags.DEFINE_integer("steps", 5, "")
        flags.DEFINE_string("name", "a", "")
        flags.DEFINE_list("sizes", "1,2", "")
        for name in ("on", "off", "spelt"):
            flags.DEFINE_boolean(name, name != "on", "")
        def main(rest):
            flags.FLAGS.name += "!"
            names = "rate steps name sizes on off spelt".split()
            print(early, *map(flags.FLAGS.flag_values_dict().get, names), rest[1:])
            return 3
        tf.app.run()
        """
    )
    words = ["--rate", "0.5", "--on", "file", "--nooff", "--spelt=False", "--steps=7"]
    status, printed, errors = outcome([*MINIGRAPH, "run", "main.py", *words], tmp_path)
    assert (status, printed) == (3, "0.5 0.5 7 a! ['1', '2'] True False False ['file']\n"), errors
    assert "a step of 100%" in outcome([*MINIGRAPH, "run", "main.py", "--help"], tmp_path)[1]


def test_flags_as_absl_spells_them(tmp_path):
    pytest.importorskip("absl")
    (tmp_path / "main.py").write_text(
        """if True:
        from tensorflow import flags
        flags.DEFINE_integer("n", 1, "", lower_bound=0)
        flags.DEFINE_float("x", 1, "")
        flags.DEFINE_string("log_dir", "logs", "")
        print(flags.FLAGS.n, flags.FLAGS["x"].value, flags.FLAGS.__flags["log_dir"].value)
        """
    )
    (tmp_path / "f").write_text("--log_dir=there")
    command = [*MINIGRAPH, "run", "main.py", "--x", "-1e-3", "--flagfile=f", "-n"]
    assert outcome([*command, "5"], tmp_path) == (0, "5 -0.001 there\n", "")
    assert "not a non-negative integer" in outcome([*command, "-5"], tmp_path)[2]


def test_app_run_needs_no_absl_without_flags(tmp_path):
    script = "import sys, tensorflow as tf; sys.modules['absl'] = None; tf.app.run(print, 'ab')"
    assert outcome([*MINIGRAPH, "run", "-c", script], tmp_path) == (0, "['a', 'b']\n", "")
