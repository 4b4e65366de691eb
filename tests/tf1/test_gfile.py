"""`gfile` and `test`."""

import minigraph as tf


def test_gfile(tmp_path):
    folder = str(tmp_path / "a" / "b")
    tf.gfile.MakeDirs(folder), tf.gfile.MakeDirs(folder)
    with tf.gfile.GFile(folder + "/c", "w") as file:
        file.write("text")
    assert tf.gfile.Glob(folder + "/*") == [folder + "/c"] and not tf.test.is_gpu_available()
    tf.gfile.DeleteRecursively(folder)
    assert tf.gfile.ListDirectory(tmp_path / "a") == [] and not tf.gfile.Exists(folder)
