"""MNIST's reader and `gfile`."""

import gzip
import struct

import numpy as np
import pytest

import minigraph as tf
from minigraph.tf1.mnist import read_data_sets


def test_mnist(tmp_path):
    with pytest.raises(FileNotFoundError, match="train-images-idx3-ubyte"):
        read_data_sets(tmp_path)
    for kind, count in [("train", 7), ("t10k", 3)]:
        files = {
            "images-idx3": struct.pack(">4I", 2051, count, 2, 3) + bytes(range(6 * count)),
            "labels-idx1": struct.pack(">2I", 2049, count) + bytes(range(count)),
        }
        for name, data in files.items():
            (tmp_path / f"{kind}-{name}-ubyte.gz").write_bytes(gzip.compress(data))
    sets = read_data_sets(tmp_path, one_hot=True, validation_size=2)
    assert [x.num_examples for x in (sets.train, sets.validation, sets.test)] == [5, 2, 3]
    images, labels = map(np.concatenate, zip(*(sets.train.next_batch(2) for _ in range(5))))
    digits = labels.argmax(1)
    assert sorted(digits[:5]) == sorted(digits[5:]) == [2, 3, 4, 5, 6]
    assert images.dtype == np.float32 and sets.train.epochs_completed == 1
    np.testing.assert_allclose(images * 255, 6 * digits[:, None] + np.arange(6), 1e-6)
    test = read_data_sets(tmp_path, reshape=False, validation_size=0).test
    assert test.images.shape == (3, 2, 3, 1) and test.labels.tolist() == [0, 1, 2]
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(gzip.compress(b"<html>"))
    with pytest.raises(ValueError, match="not a file of MNIST's kind"):
        read_data_sets(tmp_path)


def test_gfile(tmp_path):
    folder = str(tmp_path / "a" / "b")
    tf.gfile.MakeDirs(folder), tf.gfile.MakeDirs(folder)
    with tf.gfile.GFile(folder + "/c", "w") as file:
        file.write("text")
    assert tf.gfile.Glob(folder + "/*") == [folder + "/c"] and not tf.test.is_gpu_available()
    tf.gfile.DeleteRecursively(folder)
    assert tf.gfile.ListDirectory(tmp_path / "a") == [] and not tf.gfile.Exists(folder)
