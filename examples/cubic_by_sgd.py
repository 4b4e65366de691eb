"""A cubic through Chicago's fires and thefts, with placeholders and a Session, one row a step."""

import minigraph as mg
from minigraph.models import datasets

xs, ys = ((column - column.mean()) / column.std(ddof=1) for column in datasets.load_fire_theft())

x, y = mg.placeholder(mg.float32, name="x"), mg.placeholder(mg.float32, name="y")
b, w1, w2, w3 = (mg.Variable(0.0, name=name) for name in ("b", "w1", "w2", "w3"))
loss = mg.square(y - (b + w1 * x + w2 * x**2 + w3 * x**3), name="loss")
train = mg.train.GradientDescentOptimizer(0.001).minimize(loss)

with mg.Session() as sess:
    sess.run(mg.global_variables_initializer())
    for _ in range(100):
        for fires, thefts in zip(xs, ys):
            sess.run(train, {x: fires, y: thefts})
    coefficients = sess.run([b, w1, w2, w3])

print("constant first:", *(f"{value:.7f}" for value in coefficients))
