"""Each optimizer at rate 0.1, and where it takes w = 1 by TF1's formula after GRADIENTS."""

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
