"""The whole idea of minigraph. Everything else is built on these files, which read in this order:

    primitive     what one op is: a NumPy function, and a rule for its gradient
    rules         the ops that a regression needs, one line of calculus each
    graph         a Tensor is a node that records an op and its inputs, and computes nothing
    interpreter   gives the nodes values, by calling each one's NumPy function in turn
    gradients     the chain rule, which adds the backward pass to the graph as more nodes
    variable      the nodes whose values last from one run to the next, and how they change
    shares        the fine print of the chain rule: broadcasting, and branches not taken

On a first reading, pass over `steps`, `route` and `detours`. They give a few formulas that would
overflow a stable form, and do nothing for any other. Nor need you open `support/`: it has names,
dtypes, shapes, error messages and pickling, and `numerics.total` is only a careful `np.sum`.

Then `models/linear.py` and `models/cubic.py` put them to work. A function such as `mg.square(x)`
is only `apply(SQUARE, x)` under TensorFlow's name, and `mg.Session(compile=False).run` is `Run`.

To add an op, write its record and apply it:

    from minigraph.core.primitive import Primitive

    CUBE = Primitive("Cube", lambda x: x**3, [lambda g, y, x: g * 3 * x * x])
    y = x.apply(CUBE)
"""
