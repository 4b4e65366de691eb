"""An LSTM that forecasts a noisy series with two seasons, three steps ahead."""

import numpy as np

import minigraph as tf

PAST, AHEAD = 20, 3
tf.set_random_seed(0)

time = np.arange(1200)
series = np.sin(time / 2) + 0.5 * np.sin(time / 7) + np.random.default_rng(0).normal(0, 0.05, 1200)
windows = np.lib.stride_tricks.sliding_window_view(series, PAST + AHEAD)
# The test comes wholly after the training, as the future does.
known, later = windows[:900], windows[900 + PAST + AHEAD :]

past, future = tf.placeholder(tf.float32, [None, PAST]), tf.placeholder(tf.float32, [None])
_, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(16), past[..., None], dtype=tf.float32)
forecast = tf.layers.dense(state.h, 1)[:, 0]
loss = tf.losses.mean_squared_error(future, forecast)
train = tf.train.AdamOptimizer(0.02).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    data = {past: known[:, :PAST], future: known[:, -1]}
    sess.run_epochs(train, data, epochs=10, batch_size=30, shuffle=True, seed=0)
    test_error = sess.run(loss, {past: later[:, :PAST], future: later[:, -1]}) ** 0.5

naive_error = np.mean((later[:, -1] - later[:, PAST - 1]) ** 2) ** 0.5
print(f"Typical error {test_error:.3f}, against {naive_error:.3f} for repeating the last value")
