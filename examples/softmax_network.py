"""A small network in TF1 style, with dropout, Adam and a checkpoint, that tells spirals apart."""

import tempfile

import numpy as np

import minigraph as tf


def spirals(count, seed):
    random = np.random.default_rng(seed)
    arm, radius = random.integers(0, 3, count), random.uniform(0.1, 1, count)
    angle = arm * 2 * np.pi / 3 + 4 * radius + random.normal(0, 0.15, count)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), arm


train_points, train_arms = spirals(600, seed=0)
test_points, test_arms = spirals(300, seed=1)

tf.set_random_seed(0)
x = tf.placeholder(tf.float32, [None, 2], name="x")
labels = tf.placeholder(tf.int64, [None], name="labels")
keep_prob = tf.placeholder_with_default(1.0, [], name="keep_prob")

hidden = tf.nn.dropout(tf.layers.dense(x, 64, tf.nn.relu, name="hidden"), keep_prob)
logits = tf.layers.dense(hidden, 3, name="logits")
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
accuracy = tf.reduce_mean(tf.to_float(tf.equal(tf.argmax(logits, 1), labels)))

global_step = tf.train.get_or_create_global_step()
train = tf.train.AdamOptimizer(0.02).minimize(loss, global_step)
saver = tf.train.Saver()

with tempfile.TemporaryDirectory() as folder:
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for epoch in range(60):
            for start in range(0, 600, 50):
                batch = slice(start, start + 50)
                sess.run(train, {x: train_points[batch], labels: train_arms[batch], keep_prob: 0.9})
            if epoch % 20 == 0:
                print(
                    f"epoch {epoch:2d}  loss {loss.eval({x: train_points, labels: train_arms}):.3f}"
                )
        saver.save(sess, f"{folder}/spirals", global_step)

    with tf.Session() as sess:
        saver.restore(sess, tf.train.latest_checkpoint(folder))
        steps, test_accuracy = sess.run(
            [global_step, accuracy], {x: test_points, labels: test_arms}
        )
        print(f"restored after {steps} steps  test accuracy {test_accuracy:.2f}")
