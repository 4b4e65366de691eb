"""Each optimizer at rate 0.1, and where it takes w = 1 by TF1's formula after GRADIENTS."""

import numpy as np

GRADIENTS = [0.5, -2, 0.01, 3, 0]
OPTIMIZERS = {
    "descent": (lambda tf, rate: tf.train.GradientDescentOptimizer(rate), 0.849),
    "momentum": (lambda tf, rate: tf.train.MomentumOptimizer(rate, 0.9), 0.910335),
    "nesterov": (
        lambda tf, rate: tf.train.MomentumOptimizer(rate, 0.9, use_nesterov=True),
        0.7683015,
    ),
    "adagrad": (lambda tf, rate: tf.train.AdagradOptimizer(rate), 0.9287910),
    "rmsprop": (lambda tf, rate: tf.train.RMSPropOptimizer(rate), 0.9094756),
    "adam": (lambda tf, rate: tf.train.AdamOptimizer(rate), 0.9472165),
}
MORE_OPTIMIZERS = {
    "centred": lambda m, rate: m.train.RMSPropOptimizer(rate, 0.8, 0.5, 1e-3, centered=True),
    "adadelta": lambda m, rate: m.train.AdadeltaOptimizer(rate, 0.75, 0.125),
    "adam's settings": lambda m, rate: m.train.AdamOptimizer(rate, 0.5, 0.7, 0.1),
}

# What two gathers of one table read in each step. Row 0 is read in the first alone, and 4 never.
ROWS_READ = [([0, 1, 1], [[1], [2]]), ([3], [[3], [3]]), ([], [[2], [1]]), ([2, 1, 2], [[1], [1]])]


def sparse_path(tf, make, **options):
    """A table at the start and after each step on the squares of those rows, the second twice."""
    table = tf.Variable(np.linspace(-1, 2, 10).reshape(5, 2))
    once, twice = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int64, [None, 1])
    a, b = tf.gather(table, once), tf.nn.embedding_lookup(table, twice)
    train = make(tf, 0.1).minimize(tf.reduce_sum(a * a) + 2 * tf.reduce_sum(b * b))
    session = tf.Session(**options)
    session.run(tf.global_variables_initializer())
    tables = [session.run(table)]
    for rows in ROWS_READ:
        session.run(train, dict(zip((once, twice), rows)))
        tables.append(session.run(table))
    return tables
