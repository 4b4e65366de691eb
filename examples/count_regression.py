"""A negative binomial regression by maximum likelihood, with standard errors from the Hessian.

It suits counts that vary more than Poisson ones do. It needs the `stats` extra.
"""

import numpy as np

import minigraph as tf

NAMES, TRUTH = ["intercept", "dose", "treated", "dispersion"], np.array([1.0, 0.6, -0.4, 0.5])

random = np.random.default_rng(0)
features = np.column_stack([np.ones(800), random.normal(size=800), random.integers(2, size=800)])
frailty = random.gamma(1 / TRUTH[3], TRUTH[3], size=800)
counts = random.poisson(frailty * np.exp(features @ TRUTH[:3]))

x, y = tf.placeholder(tf.float64, [None, 3]), tf.placeholder(tf.float64, [None])
# One vector for all the parameters gives one Hessian, with the covariances between them.
parameters = tf.Variable([0.0, 0.0, 0.0, 1.0], dtype=tf.float64)
mean, size = tf.exp(x @ parameters[:3]), 1 / parameters[3]
log_likelihood = tf.reduce_sum(
    tf.lgamma(y + size)
    - tf.lgamma(size)
    - tf.lgamma(y + 1)
    + size * tf.log(size / (size + mean))
    + y * tf.log(mean / (size + mean))
)
covariance = tf.matrix_inverse(tf.hessians(-log_likelihood, parameters)[0])
optimizer = tf.train.ScipyOptimizerInterface(
    -log_likelihood, var_to_bounds={parameters: ([-np.inf, -np.inf, -np.inf, 1e-6], np.inf)}
)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    optimizer.minimize(sess, {x: features, y: counts})
    estimates = sess.run(parameters)
    errors = np.sqrt(np.diag(sess.run(covariance, {x: features, y: counts})))

for name, estimate, error, truth in zip(NAMES, estimates, errors, TRUTH):
    print(f"{name:12}{estimate:7.3f} +- {error:.3f}   (simulated with {truth})")
