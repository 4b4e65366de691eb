"""Draws the pictures in docs/images. It needs the `plot` and `fast` extras.

Usage: python examples/draw_pictures.py [FOLDER]
"""

import sys
from pathlib import Path

from PIL import Image

import minigraph as mg

folder = Path(sys.argv[1] if sys.argv[1:] else "pictures")
folder.mkdir(parents=True, exist_ok=True)


def save(name, picture):
    path = folder / f"{name}.png"
    picture.save(path)
    # A palette makes the file much smaller.
    Image.open(path).convert("RGB").quantize().save(path, optimize=True)
    print(path)


# A straight line. The cards take their names from these assignments.
x, y = mg.placeholder(mg.float32, [None], "x"), mg.placeholder(mg.float32, [None], "y")
w, b = mg.Variable(0.5, name="w"), mg.Variable(0.0, name="b")
prediction = w * x + b
error = y - prediction
loss = mg.reduce_mean(mg.square(error), name="loss")
train = mg.train.GradientDescentOptimizer(0.1).minimize(loss)
feed = {x: [1, 2], y: [3, 5]}
hundred_rows = {x: range(100), y: range(100)}

save("forward", mg.draw(loss))
save("linear-regression", mg.draw(loss, gradients=True))
with mg.Session(kernels="always") as session:
    session.run(mg.global_variables_initializer())
    save("values", mg.draw(train, feed, session=session))
    save("plan", mg.draw([train, loss], hundred_rows, session=session, plan=True))

# Where does the NaN come from?
distance = mg.reduce_sum(mg.sqrt(mg.multiply(w, x, "scaled"), "root"), name="total")
save("not-finite", mg.draw(distance, {x: [8, 0]}, gradients=True))

# A loop.
xs = mg.placeholder(mg.float32, [None], "xs")
states = mg.scan(lambda state, element: w * state + element, xs, 0.0)
save("scan", mg.draw(mg.reduce_sum(states, name="sum"), {xs: [1, 2, 3]}, gradients=True))
last = mg.foldl(lambda state, element: w * state + element, xs, 1.0)
save("unrolled", mg.draw(last, {xs: [1, 2, 3]}, gradients=True, unroll=True))

# A tensor with two users, whole and as one of a series of slides.
mg.reset_default_graph()
u = mg.placeholder(mg.float32, [], "u")
y = mg.add(mg.sin(u, "s"), mg.square(u, "t"), "y")
fork = mg.draw(y, {u: 2}, gradients=True)
save("contributions", fork)
save("step", fork.steps()[4])
save("gradient-nodes", mg.draw(y, {u: 2}, gradients=True, gradient_nodes=True))

# A second derivative.
mg.reset_default_graph()
u = mg.placeholder(mg.float32, [], "u")
(slope,) = mg.gradients(mg.sin(mg.square(u, "t"), "z"), u)
save("second-derivative", mg.draw(slope, {u: 1}, gradients=True))

# Matrices small enough to follow by hand.
mg.reset_default_graph()
rows = mg.constant([[1.0, 2, 3], [4, 5, -6]], name="X")
weights = mg.Variable([[0.5, -1], [1, 0.25], [2, 1]], name="W")
active = mg.nn.relu(mg.matmul(rows, weights, name="Z"), name="H")
save("matrices", mg.draw(mg.reduce_sum(active, name="loss"), {}, gradients=True))

# Two layers, trained by Adam.
mg.reset_default_graph()
x, labels = mg.placeholder(mg.float32, [None, 4], "x"), mg.placeholder(mg.int32, [None], "labels")
hidden = mg.layers.dense(x, 8, mg.nn.relu, name="hidden")
logits = mg.layers.dense(hidden, 3, name="output")
entropy = mg.nn.sparse_softmax_cross_entropy_with_logits(
    labels=labels, logits=logits, name="entropy"
)
train = mg.train.AdamOptimizer().minimize(mg.reduce_mean(entropy, name="loss"))

save("network", mg.draw(train))
save("network-collapsed", mg.draw(train, collapse=True))
