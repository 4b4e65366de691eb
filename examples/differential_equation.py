"""Solves u'' + 4u = 0 with u(0) = 0 and u'(0) = 2, by training a network to satisfy the equation.

The loss holds second derivatives, so each training step takes third ones. The answer is sin(2t).
"""

import numpy as np

import minigraph as tf

tf.set_random_seed(0)
t = tf.placeholder(tf.float32, [None, 1], name="t")
network = tf.layers.dense(tf.layers.dense(t, 16, tf.tanh), 1)

# This form meets both initial conditions whatever the network says.
u = 2 * t + t**2 * network
# Each row of u depends on its own t alone, so the gradient of their sum is each row's slope.
slope = tf.gradients(u, t)[0]
curvature = tf.gradients(slope, t)[0]
loss = tf.reduce_mean(tf.square(curvature + 4 * u))

global_step = tf.Variable(0, trainable=False)
rate = tf.train.exponential_decay(0.03, global_step, 1000, 0.5)
train = tf.train.AdamOptimizer(rate).minimize(loss, global_step)

times = np.linspace(0, 2, 41)[:, None]
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(3001):
        _, current = sess.run([train, loss], {t: times})
        if step % 1000 == 0:
            print(f"step {step:4d}  loss {current:.2e}")
    worst_error = abs(u.eval({t: times}) - np.sin(2 * times)).max()
    print(f"largest distance from sin(2t): {worst_error:.4f}")
