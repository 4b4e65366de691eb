"""A loop's gradient reads the costly values that the loop computed, and only the right ones."""

import numpy as np
import pytest

import minigraph as mg

XS, W = np.sin(np.arange(30.0)).reshape(5, 2, 3), np.cos(np.arange(9.0)).reshape(3, 3)


def by_scan(cell, xs, start, reverse=False):
    return mg.scan(cell, xs, start, reverse=reverse)[0 if reverse else -1]


def by_while(cell, xs, start):
    return mg.while_loop(lambda i, _: i < 5, lambda i, h: (i + 1, cell(h, xs[i])), [0, start])[1]


@pytest.mark.parametrize("loop", [by_scan, by_while, lambda *x: by_scan(*x, reverse=True)])
def test_each_function_and_product_is_computed_once(loop, kernels):
    xs, w = mg.placeholder(mg.float64, [None, 2, 3]), mg.placeholder(mg.float64, [3, 3])
    last = loop(lambda h, x: mg.tanh(h @ w + x) * mg.exp(x - h * h), xs, XS[0])
    gradient, session = mg.gradients(last, w)[0], mg.Session(kernels=kernels)

    def total(w):
        h = XS[0]
        for x in XS if loop in (by_scan, by_while) else XS[::-1]:
            h = np.tanh(h @ w + x) * np.exp(x - h * h)
        return h.sum()

    steps = np.eye(9).reshape(9, 3, 3) * 1e-30j
    expected = np.reshape([total(W + step).imag * 1e30 for step in steps], (3, 3))
    np.testing.assert_allclose(session.run(gradient, {xs: XS, w: W}), expected, rtol=1e-12)
    source = session.explain(gradient, {xs: XS, w: W})
    assert (source.count("tanh("), source.count("exp(")) == (1, 1)


def test_a_loop_that_grows_too_long_to_keep_them_computes_them_again():
    xs, w = mg.placeholder(mg.float64, [None]), mg.placeholder(mg.float64, [100_000])
    gradient = mg.gradients(mg.foldl(lambda h, x: mg.reduce_mean(mg.exp(w * h)) * x, xs, w[0]), w)
    session = mg.Session(kernels="never")
    feeds = ({xs: np.ones(n), w: np.ones(100_000)} for n in (5, 5000))
    assert [session.explain(gradient, feed).count("exp(") for feed in feeds] == [1, 2]


def test_a_later_loop_over_the_same_rows_in_another_role(kernels):
    xs = mg.placeholder(mg.float64, [5, 2, 3])
    first = mg.scan(lambda h, x: mg.sin(h) + mg.exp(x), xs, XS[0])
    second = mg.map_fn(lambda pair: mg.sin(pair[0]) * mg.exp(pair[1]), (first, xs), mg.float64)
    h, expected = XS[0], []
    for x in XS:
        h = np.sin(h) + np.exp(x)
        expected.append(np.sin(h) * np.exp(x))
    np.testing.assert_allclose(mg.Session(kernels=kernels).run(second, {xs: XS}), expected)


def test_a_sum_that_is_read_on_the_way_is_not_added_to_in_place(kernels):
    xs = mg.placeholder(mg.float64, [None, 2, 3])
    states = mg.scan(lambda s, x: (s[0] + x, s[0], s[2] + s[0] @ W), xs, (XS[0],) * 3)
    found = mg.Session(kernels=kernels).run([x[-1] for x in states], {xs: XS})
    sums = np.cumsum([XS[0], *XS], 0)
    np.testing.assert_allclose(found, [sums[-1], sums[-2], XS[0] + sums[:-1].sum(0) @ W])
