"""What the op table leaves out: layouts, unknown sizes, ties, mistakes and memory."""

import tracemalloc

import numpy as np
import pytest
from conftest import started
from numpy.testing import assert_allclose
from op_table import convolved, real

import minigraph as mg

IMAGE, FILTERS = real(2, 5, 4, 3), real(3, 2, 3, 2)


def test_channels_first_and_explicit_padding(path):
    padding, turned = [[0, 0], [0, 0], [2, 0], [1, 1]], IMAGE.transpose(0, 3, 1, 2)
    y = mg.nn.conv2d(turned, FILTERS, [1, 1, 2, 1], padding, data_format="NCHW")
    expected = convolved(IMAGE, FILTERS, (2, 1), padding[2:]).transpose(0, 3, 1, 2)
    assert_allclose(mg.Session(**path).run(y), expected)


def test_images_whose_size_changes(path):
    x = mg.placeholder(mg.float64, [None, None, None, 3])
    y = mg.nn.conv2d(x, FILTERS, 2, "SAME")
    back = mg.nn.conv2d_transpose(y, FILTERS, mg.shape(x), 2)
    assert y.shape.as_list() == [None, None, None, 2] and back.shape[-1] == 3
    session = mg.Session(**path)
    for image, margins in (IMAGE, [(1, 1), (0, 0)]), (IMAGE[:1, :4, :3], [(0, 1), (0, 1)]):
        value, transposed, slope = session.run([y, back, *mg.gradients(y, x, y)], {x: image})
        assert_allclose(value, convolved(image, FILTERS, (2, 2), margins))
        assert_allclose(transposed, slope)


def test_the_first_of_a_tie_gets_the_gradient(path):
    x = mg.Variable(np.reshape([1.0, 3, 3, 3], [1, 2, 2, 1]))
    (slope,) = mg.gradients(mg.nn.max_pool(x, 2, 2, "VALID"), x)
    assert started(**path).run(slope).ravel().tolist() == [0, 1, 0, 0]


def test_an_empty_batch(path):
    x, w = mg.placeholder(mg.float64, [None, 5, 4, 3]), mg.Variable(FILTERS)
    y = mg.nn.max_pool(mg.nn.conv2d(x, w, 1, "SAME"), 2, 2, "SAME")
    value, slope = started(**path).run([y, *mg.gradients(y, w)], {x: IMAGE[:0]})
    assert value.shape == (0, 3, 2, 2) and not slope.any()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: mg.nn.conv2d(IMAGE, FILTERS[:, :, :2], 1, "SAME"), "image's 3 channels"),
        (lambda: mg.nn.conv2d(IMAGE, FILTERS, [2, 1, 1, 1], "SAME"), "1 for the batch"),
        (lambda: mg.nn.conv2d(IMAGE, FILTERS, 1, "FULL"), '"SAME" or "VALID"'),
        (lambda: mg.nn.conv2d(IMAGE[0], FILTERS, 1, "SAME"), "shape"),
        (lambda: mg.nn.max_pool(IMAGE, 5, 1, "VALID"), "window of 5 does not fit in 4"),
        (lambda: mg.nn.conv2d_transpose(IMAGE[..., :2], FILTERS, [2, 9, 9, 3], 1), "shape"),
    ],
)
def test_mistakes(build, message):
    with pytest.raises(mg.errors.InvalidArgumentError, match=message):
        build()


def test_memory_is_a_small_multiple_of_the_activations(kernels):
    images = np.ones((256, 28, 28, 8), np.float32)
    x, w = mg.placeholder(mg.float32, [None, 28, 28, 8]), mg.Variable(mg.ones([5, 5, 8, 8]))
    slopes = mg.gradients(mg.nn.max_pool(mg.nn.conv2d(x, w, 1, "SAME"), 2, 2, "SAME"), w)
    session = started(kernels=kernels, config=mg.ConfigProto(intra_op_parallelism_threads=2))
    session.run(slopes, {x: images})
    tracemalloc.start()
    session.run(slopes, {x: images})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * images.nbytes  # All the windows at once would be 25 times.


def test_float16_adds_up_in_a_wider_type(path):
    mean = mg.nn.avg_pool(np.full((1, 32, 32, 1), 100, "f2"), 32, 1, "VALID")
    image, filters = np.ones((1, 11, 11, 1), "f2"), np.full((11, 11, 1, 1), 0.1, "f2")
    middle = mg.nn.conv2d_transpose(image, filters, image.shape, 1)[0, 5, 5, 0]
    assert mg.Session(**path).run([mean[0, 0, 0, 0], middle]) == [100, np.float16(12.097)]
