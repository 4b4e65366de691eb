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
        """
    )
    folders = os.pathsep.join([str(tmp_path / "installed"), os.environ.get("PYTHONPATH", "")])
    status, printed, errors = outcome([*MINIGRAPH, "run", "main.py"], tmp_path, PYTHONPATH=folders)
    assert (status, printed) == (1, "[2.0, 8.0] True\n1.15.0\n"), errors
    assert "leaves out Keras" in errors


@pytest.mark.parametrize("words", [[], ["missing.py"]])
def test_no_script(tmp_path, words):
    status, _, errors = outcome([*MINIGRAPH, "run", *words], tmp_path)
    assert status == 2 and "Traceback" not in errors


def test_flags(tmp_path):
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
            print(early, *flags.FLAGS.flag_values_dict().values(), rest[1:])
            return 3
        tf.app.run()
        """
    )
    words = ["--rate", "0.5", "--on", "file", "--nooff", "--spelt=False", "--steps=7"]
    status, printed, errors = outcome([*MINIGRAPH, "run", "main.py", *words], tmp_path)
    assert (status, printed) == (3, "0.5 0.5 7 a! ['1', '2'] True False False ['file']\n"), errors
    assert "a step of 100%" in outcome([*MINIGRAPH, "run", "main.py", "--help"], tmp_path)[1]
