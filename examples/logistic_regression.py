"""Logistic regression in TF1 style: which of two clouds of points does a point belong to?"""

import numpy as np

import minigraph as tf

random = np.random.default_rng(0)
classes = random.integers(0, 2, (400, 1))
points = random.normal(size=(400, 2)) + np.where(classes, [1.5, 1.0], [-1.5, -1.0])

x = tf.placeholder(tf.float32, [None, 2], name="x")
y = tf.placeholder(tf.float32, [None, 1], name="y")
weights = tf.Variable(tf.zeros([2, 1]), name="weights")
bias = tf.Variable(tf.zeros([1]), name="bias")

logits = tf.matmul(x, weights) + bias
loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=logits))
train = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.round(tf.sigmoid(logits)), y), "float"))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(501):
        _, current = sess.run([train, loss], feed_dict={x: points[:300], y: classes[:300]})
        if step % 100 == 0:
            print(f"step {step:3d}  loss {current:.4f}")
    test_accuracy = accuracy.eval({x: points[300:], y: classes[300:]})
    print(f"weights {weights.eval().ravel()}  test accuracy {test_accuracy:.2f}")
