"""Fits an SIR epidemic to noisy daily counts, by differentiating through the ODE solver.

`scan` takes the Runge-Kutta steps, L-BFGS finds the rates, and the Hessian gives their error bars.
It needs the `stats` extra. The counts are simulated, so that the answer can be checked.
"""

import numpy as np

import minigraph as tf

POPULATION, DAYS, STEPS_A_DAY = 10_000, 60, 5
NAMES, TRUTH = ["infection rate", "recovery rate", "first cases"], np.array([0.4, 0.125, 8.0])


def infected_each_day(parameters):
    infection, recovery, first_cases = tf.unstack(parameters)

    def change(state):
        susceptible, infected = tf.unstack(state)
        new_cases = infection * susceptible * infected / POPULATION
        return tf.stack([-new_cases, new_cases - recovery * infected])

    def runge_kutta(state, dt):
        k1 = change(state)
        k2 = change(state + dt / 2 * k1)
        k3 = change(state + dt / 2 * k2)
        k4 = change(state + dt * k3)
        return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    steps = np.full(DAYS * STEPS_A_DAY, 1 / STEPS_A_DAY)
    states = tf.scan(runge_kutta, steps, tf.stack([POPULATION - first_cases, first_cases]))
    return states[STEPS_A_DAY - 1 :: STEPS_A_DAY, 1]


# Fitting the logarithms keeps the parameters positive.
logarithms = tf.Variable(np.log([0.3, 0.2, 1.0]))
parameters = tf.exp(logarithms)
expected = infected_each_day(parameters)

counts = tf.placeholder(tf.float64, [DAYS], name="counts")
# The negative log-likelihood of Poisson counts. Its Hessian is the inverse of the covariance.
loss = tf.reduce_sum(expected - counts * tf.log(expected) + tf.lgamma(counts + 1))
covariance = tf.matrix_inverse(tf.hessians(loss, logarithms)[0])
optimizer = tf.train.ScipyOptimizerInterface(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    data = {counts: np.random.default_rng(0).poisson(sess.run(expected, {parameters: TRUTH}))}
    optimizer.minimize(sess, data)
    estimates = sess.run(parameters)
    errors = estimates * np.sqrt(np.diag(sess.run(covariance, data)))

for name, estimate, error, truth in zip(NAMES, estimates, errors, TRUTH):
    print(f"{name:15}{estimate:8.4f} +- {error:.4f}   (simulated with {truth})")
