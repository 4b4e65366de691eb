"""A small convolutional network that tells noisy rings, crosses and bars apart."""

import numpy as np

import minigraph as tf

random = np.random.default_rng(0)
tf.set_random_seed(0)


def pictures(count):
    """Each of 12 x 12 pixels, with its shape at a random place."""
    kinds = random.integers(3, size=count)
    dy, dx = np.indices((12, 12))[:, None] - random.integers(3, 9, (2, count, 1, 1))
    near = np.maximum(abs(dx), abs(dy))
    shapes = [near == 2, (near <= 2) & (abs(dx) == abs(dy)), (near <= 2) & (dy == 0)]
    drawn = np.choose(kinds[:, None, None], shapes) + random.normal(0, 0.2, near.shape)
    return drawn[..., None], kinds


images, labels = tf.placeholder(tf.float32, [None, 12, 12, 1]), tf.placeholder(tf.int64, [None])
hidden = images
for filters in (8, 16):
    hidden = tf.layers.conv2d(hidden, filters, 3, padding="same", activation=tf.nn.relu)
    hidden = tf.layers.max_pooling2d(hidden, 2, 2)
logits = tf.layers.dense(tf.layers.flatten(hidden), 3)
train = tf.train.AdamOptimizer(0.01).minimize(
    tf.losses.sparse_softmax_cross_entropy(labels, logits)
)
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for _ in range(100):
        sess.run(train, dict(zip([images, labels], pictures(32))))
    test_accuracy = sess.run(accuracy, dict(zip([images, labels], pictures(500))))
print(f"Right on {test_accuracy:.1%} of new pictures")
