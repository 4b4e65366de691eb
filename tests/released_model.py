"""A model with every kind of state. Version 0.2.0 ran this to write the checkpoint beside it."""

from pathlib import Path

import numpy as np

import minigraph as mg

CHECKPOINT = str(Path(__file__).with_name("checkpoint-0.2.0"))


def build():
    mg.set_random_seed(1)
    with mg.variable_scope("net"):
        x = mg.nn.embedding_lookup(mg.get_variable("table", [6, 4]), [0, 2, 2, 5])
        x = mg.layers.batch_normalization(mg.layers.dense(x, 3), training=True)
        loss = mg.reduce_mean((mg.layers.dense(mg.nn.dropout(x, 0.8), 1) - 1) ** 2)
        steps = [mg.train.AdamOptimizer().minimize(loss, mg.train.get_or_create_global_step())]
    steps += [mg.train.ExponentialMovingAverage(0.9).apply(mg.trainable_variables())]
    return loss, mg.group(steps, mg.get_collection(mg.GraphKeys.UPDATE_OPS))


if __name__ == "__main__":
    (loss, step), session = build(), mg.Session()
    session.run(mg.global_variables_initializer())
    for _ in range(3):
        session.run(step)
    mg.train.Saver().save(session, CHECKPOINT, write_state=False)
    print([session.run([loss, step])[0] for _ in range(3)])
    print(sum(np.abs(x).sum() for x in session.run(mg.global_variables())))
