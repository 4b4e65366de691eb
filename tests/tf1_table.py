"""Small programs on TF1's larger names. Each takes a module `m`, minigraph or TensorFlow.

`tests/beside_tensorflow.py` runs them on both, and writes TensorFlow's answers to ANSWERS, which is
what the test command holds minigraph to.
"""

from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).parent / "tf1" / "from_tensorflow" / "answers.json"
CASES = {}


def numbers(*shape, phase=0):
    return np.sin(np.arange(np.prod(shape, dtype=int)) ** 2 * 0.7 + 1 + phase).reshape(shape)


def case(name, build, *shapes):
    """`build(m, *inputs)` gives a nest of tensors. The inputs' first sizes are not declared."""
    CASES[name] = build, shapes


def flat(nest):
    return [x for item in nest for x in flat(item)] if isinstance(nest, list | tuple) else [nest]


def answers(m, name, **options):
    """The variables' names and shapes, then the values, then the gradients by all there is."""
    build, shapes = CASES[name]
    arrays = [numbers(*shape, phase=at) for at, shape in enumerate(shapes)]
    feed = {m.placeholder(m.float64, [None, *x.shape[1:]]): x for x in arrays}
    ys = flat(build(m, *feed))
    session, variables = m.Session(**options), m.global_variables() + m.local_variables()
    session.run(m.variables_initializer(variables))
    for at, variable in enumerate(m.trainable_variables()):
        variable.load(numbers(*variable.shape.as_list(), phase=at) / 2, session)
    floats = [m.reduce_sum(m.sin(y)) for y in ys if y.dtype == m.float64]
    xs = [*feed, *m.trainable_variables()]
    slopes = m.gradients(floats, xs) if floats and xs else []
    found = session.run([*ys, *(m.convert_to_tensor(g) for g in slopes if g is not None)], feed)
    names = [[x.name, *x.shape.as_list()] for x in variables]
    return [names, *([str(x.dtype), x.tolist()] for x in map(np.asarray, found))]


def assert_same(ours, theirs):
    assert ours[0] == theirs[0]
    for (our_dtype, our), (their_dtype, their) in zip(ours[1:], theirs[1:], strict=True):
        assert (our_dtype, np.shape(our)) == (their_dtype, np.shape(their))
        np.testing.assert_allclose(our, their, 1e-6 if our_dtype == "float32" else 1e-8, 1e-10)


# Recurrent networks

CELLS = {
    "basic": lambda c: c.BasicRNNCell(2),
    "gru": lambda c: c.GRUCell(2, name="mine"),
    "basic lstm": lambda c: c.BasicLSTMCell(2, 0.5, activation="softsign"),
    "lstm in one tensor": lambda c: c.LSTMCell(2, num_proj=1, state_is_tuple=False),
    "lstm": lambda c: c.LSTMCell(3, True, 0.25, num_proj=2),
    "stack": lambda c: c.MultiRNNCell([c.DropoutWrapper(c.GRUCell(2)), c.BasicLSTMCell(1)]),
    "one cell twice": lambda c: c.MultiRNNCell([c.BasicRNNCell(2)] * 2),
}
LENGTHS = [3, 0, 2]


def recurrent(make):
    return lambda m, x: m.nn.dynamic_rnn(make(m.nn.rnn_cell), x, LENGTHS, dtype=m.float64)


for kind, make in CELLS.items():
    case(f"dynamic_rnn, {kind}", recurrent(make), (3, 4, 2))


def own_cell(m, x, h):
    class LeakyRNNCell(m.nn.rnn_cell.RNNCell):
        state_size = output_size = property(lambda self: 2)

        def build(self, shape):
            self.w = self.add_weight("w", [shape[-1].value, 2], m.float64)

        def call(self, inputs, state):
            return state * 2, state / 2 + m.layers.dense(inputs @ self.w, 2)

    return m.nn.dynamic_rnn(LeakyRNNCell(), x, initial_state=h, time_major=True, scope="own")


def static(m, x):
    cell, found = CELLS["stack"](m.nn.rnn_cell), []
    for lengths in (None, LENGTHS):
        found += m.nn.static_rnn(cell, m.unstack(x, axis=1), None, m.float64, lengths)
    with m.variable_scope("", reuse=True):
        return found, m.nn.dynamic_rnn(CELLS["stack"](m.nn.rnn_cell), x, dtype=m.float64)


def both_ways(m, x):
    cells = m.nn.rnn_cell.GRUCell(1), m.nn.rnn_cell.LSTMCell(2)
    return m.nn.bidirectional_dynamic_rnn(*cells, x, LENGTHS, dtype=m.float64)


case("a cell of one's own", own_cell, (4, 3, 1), (3, 2))
case("static_rnn", static, (3, 3, 2))
case("bidirectional_dynamic_rnn", both_ways, (3, 4, 2))


# Sparse tensors

POINTS = [[2, 1], [0, 3], [2, 0], [0, 0]]


def sparse(m, values, b):
    a = m.SparseTensor(POINTS, values, [3, 4])
    kept = m.sparse_reorder(m.sparse_retain(a, [True, True, False, True]))
    return [
        m.sparse_tensor_dense_matmul(a, b),
        m.sparse_tensor_dense_matmul(
            kept * m.transpose(m.tile(b[:, :1], [1, 3])), m.transpose(b[:3]), True, True
        ),
        m.sparse_tensor_to_dense(kept, np.float64(7)),
        kept.indices,
    ]


def dropped(m, values, b):
    kept = m.sparse_retain(m.SparseTensor(POINTS, values, [3, 4]), [True, False, True, True])
    kept *= np.full((1, 1), 3.0)
    flipped = m.SparseTensor(kept.indices[:, ::-1], kept.values, [4, 3])
    pairs = [(kept, b, False), (kept, b[:3], True), (flipped, b[1:], False)]
    return [m.sparse_tensor_dense_matmul(*each) for each in pairs]


case("sparse", sparse, (4,), (4, 2))
case("products after sparse_retain", dropped, (4,), (4, 2))

case("scatter_nd", lambda m, x: m.scatter_nd([*POINTS[:2], [2, 1]], x, [3, 4, 2]), (3, 2))


# Small ops

case(
    "py_func",
    lambda m, x: m.py_func(lambda x, n: (x * n, len(x)), [x, 2], [m.float64, m.int64]),
    (3,),
)
case("py_func, one in a list", lambda m, x: m.py_func(lambda x: [x * 2], [x], m.float64), (3,))
case("Print", lambda m, x: m.Print(x * x, [x], first_n=0), (3,))


# Layers


def dense_object(m, x):
    layer = m.layers.Dense(2, "relu", bias_initializer="ones")
    return layer(layer.apply(x)), layer.kernel * 2, m.layers.Dense(1, use_bias=False)(x)


def convolutions(m, x):
    return [
        m.layers.conv2d(x, 2, 2, activation=m.tanh),
        m.layers.conv2d(x, 1, [3, 2], (2, 1), "same", use_bias=False, name="mine"),
        m.layers.conv2d(x, 1, 2, dilation_rate=2),
        m.layers.conv2d_transpose(x, 1, 3, 2),
        m.layers.conv2d_transpose(x, 1, (1, 2), (2, 1), "same"),
        m.layers.conv1d(x[:, 0], 3, 2, 2, "SAME"),
    ]


def pooling(m, x):
    return [
        m.layers.max_pooling2d(x, 2, 2),
        m.layers.average_pooling2d(x, (3, 2), (2, 1), "same"),
        m.layers.max_pooling1d(x[:, 0], 2, 1),
        m.cast(m.layers.average_pooling1d(m.cast(x[:, 0], m.float32), [2], 2, "same"), m.float32),
    ]


case("Dense", dense_object, (3, 2))
case("convolutions", convolutions, (1, 4, 3, 2))
case("pooling", pooling, (1, 4, 3, 2))
