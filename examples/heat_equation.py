"""A physics-informed network finds a rod's diffusivity from 60 readings of its temperature.

The network has to match the readings, and between them to obey u_t = D u_xx. Adam gets it near,
and L-BFGS finishes. It needs the `stats` extra.
"""

import numpy as np

import minigraph as tf

TRUE_DIFFUSIVITY = 0.15


def exact(x, t):
    return np.sin(np.pi * x) * np.exp(-TRUE_DIFFUSIVITY * np.pi**2 * t)


def temperature(x, t):
    with tf.variable_scope("network", reuse=tf.AUTO_REUSE):
        hidden = 2 * tf.concat([x, t], 1) - 1
        for name in ("first", "second"):
            hidden = tf.layers.dense(hidden, 12, tf.tanh, name=name)
        # The rod's ends are held at 0.
        return 4 * x * (1 - x) * tf.layers.dense(hidden, 1, name="last")


tf.set_random_seed(0)
random = np.random.default_rng(0)
where, when = random.uniform(size=(2, 60, 1))
misfit = temperature(tf.constant(where), tf.constant(when)) - exact(where, when)

x, t = (tf.placeholder(tf.float64, [None, 1], name) for name in "xt")
diffusivity = tf.Variable(0.5, dtype=tf.float64)
u = temperature(x, t)
u_x, u_t = tf.gradients(u, [x, t])
residual = u_t - diffusivity * tf.gradients(u_x, x)[0]
loss = tf.reduce_mean(misfit**2) + 0.1 * tf.reduce_mean(residual**2)

adam = tf.train.AdamOptimizer(0.01).minimize(loss)
lbfgs = tf.train.ScipyOptimizerInterface(loss, options={"maxiter": 500, "ftol": 1e-14})

points = dict(zip([x, t], random.uniform(size=(2, 200, 1))))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(300):
        sess.run(adam, points)
    after_adam = sess.run(loss, points)
    print(f"after Adam    loss {after_adam:.1e}  D = {diffusivity.eval():.4f}")
    after_lbfgs, estimate = lbfgs.minimize(sess, points).fun, diffusivity.eval()
    print(f"after L-BFGS  loss {after_lbfgs:.1e}  D = {estimate:.4f}  (truly {TRUE_DIFFUSIVITY})")
