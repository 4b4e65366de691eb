"""`tensorflow.examples.tutorials.mnist.input_data`, for files that are in a folder already."""

import gzip
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..core import Array
from ..core.errors import InvalidArgumentError


class DataSet:
    def __init__(self, images: Array, labels: Array) -> None:
        self.images, self.labels, self.num_examples = images, labels, len(labels)
        self._order, self._epochs_begun = np.arange(0), 0

    epochs_completed = property(lambda self: max(self._epochs_begun - 1, 0))

    def next_batch(self, batch_size: int, *, shuffle: bool = True) -> tuple[Array, Array]:
        """The next images and labels. A batch at the end of an epoch goes on into the next."""
        while len(self._order) < batch_size and self.num_examples:
            epoch = (np.random.permutation if shuffle else np.arange)(self.num_examples)
            self._order = np.append(self._order, epoch)
            self._epochs_begun += 1
        rows, self._order = np.split(self._order, [batch_size])
        return self.images[rows], self.labels[rows]


def _read(file: Path, axes: int) -> Array:
    """An IDX file: the bytes 0, 0, 8 and the number of axes, each size as 4 bytes, the data."""
    data = gzip.decompress(file.read_bytes())
    if data[:4] != bytes([0, 0, 8, axes]):
        raise InvalidArgumentError(f"{file} is not a file of MNIST's kind.")
    return np.frombuffer(data[4 + 4 * axes :], "u1").reshape(np.frombuffer(data, ">u4", axes, 4))


def read_data_sets(
    train_dir: str, *, one_hot: bool = False, reshape: bool = True, validation_size: int = 5000
) -> Any:
    """`train`, `validation` and `test`, from the usual four `.gz` files. Nothing is downloaded."""

    def part(kind: str, rows: slice) -> DataSet:
        images = _read(Path(train_dir, f"{kind}-images-idx3-ubyte.gz"), 3)[rows] / np.float32(255)
        labels = _read(Path(train_dir, f"{kind}-labels-idx1-ubyte.gz"), 1)[rows]
        images = images.reshape(-1, np.prod(images.shape[1:])) if reshape else images[..., None]
        return DataSet(images, np.eye(10)[labels] if one_hot else labels)

    train, rest = part("train", slice(validation_size, None)), part("train", slice(validation_size))
    return SimpleNamespace(train=train, validation=rest, test=part("t10k", slice(None)))
