"""What `tf1_table.py` cannot show: samples, and the distribution that only contrib had."""

import numpy as np
import pytest

import minigraph as tf
from minigraph.contrib import distributions as d


def test_samples_follow_their_distributions():
    loc = tf.constant([1.0, -2.0])
    kinds = [d.Normal(loc, 3.0), d.Categorical(probs=[0.2, 0, 0.8]), d.Bernoulli([0.0, np.log(3)])]
    samples = [x.sample(20000, seed=1) for x in kinds]
    (normal, classes, flips), (slope,) = tf.Session().run([samples, tf.gradients(samples[0], loc)])
    np.testing.assert_allclose([normal.mean(0), normal.std(0)], [[1, -2], [3, 3]], atol=0.07)
    np.testing.assert_allclose(np.bincount(classes) / 20000, [0.2, 0, 0.8], atol=0.01)
    np.testing.assert_allclose(flips.mean(0), [0.5, 0.75], atol=0.01)
    assert slope.tolist() == [20000, 20000] and samples[0].shape == [20000, 2]


def test_a_class_that_cannot_occur():
    p = d.Categorical(probs=[0.5, 0, 0.5])
    assert tf.Session().run([p.entropy(), p.prob(1)]) == pytest.approx([np.log(2), 0])
    with pytest.raises(ValueError, match="not a class"):
        tf.Session().run(p.prob(3))
    with pytest.raises(TypeError, match="one kind"):
        d.kl_divergence(p, d.Normal(0.0, 1.0))


def test_a_multivariate_normal():
    stats = pytest.importorskip("scipy.stats")
    loc, scale, x = np.array([[1.0, 2], [0.5, 3], [0, -1]])
    p, exact = d.MultivariateNormalDiag(loc, scale), stats.multivariate_normal(loc, scale**2)
    divergence = d.kl_divergence(p, d.MultivariateNormalDiag(np.zeros(2)))
    expected = (scale**2 + loc**2 - 1 - np.log(scale**2)).sum() / 2
    found = tf.Session().run([p.log_prob(x), p.entropy(), divergence])
    np.testing.assert_allclose(found, [exact.logpdf(x), exact.entropy(), expected])
