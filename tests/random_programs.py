"""Seeded random programs that cross features: each feature can stand inside any other.

A program is written for a module `m`, which is minigraph or `eager`. A feature is a function of a
context `c`, of two sub-expressions and of the matrices in scope, `v`. Each matrix has a row for
each item of the batch, and three columns.
"""

from functools import partial
from types import SimpleNamespace

import eager
import numpy as np
from conftest import started

import minigraph as mg
from minigraph.core.primitive import Primitive

SHAPES = {"w": (3, 3), "b": (3,), "table": (5, 3)}
FEATURES = []


def feature(function):
    FEATURES.append(function)
    return function


@feature
def dense(c, f, g, v, pick):
    activation = pick([c.m.tanh, c.m.sin, c.m.nn.relu, c.m.nn.softmax])
    return activation(f(v) @ c.w + c.b) + g(v) * 0.5


@feature
def stable_form(c, f, g, v, pick):
    m, u = c.m, f(v) + c.b
    forms = [
        lambda: m.log(1 + m.exp(u)),
        lambda: m.log(1 - m.sigmoid(u)),
        lambda: m.log(1 / (1 + m.exp(-u))[:, ::-1]),
        lambda: m.exp(u) / m.reduce_sum(m.exp(u), 1, keepdims=True),
        lambda: m.log(m.nn.softmax(u)),
        lambda: m.sqrt(m.reduce_sum(u * u, 1, keepdims=True)) ** pick([1, 2]),
        lambda: (1 + u * u) ** -1.5,
    ]
    return m.tanh(pick(forms)() + g(v))


@feature
def masked_nan(c, f, g, v, pick):
    """Some rows of `holed` have a NaN, which must reach neither a value nor a gradient."""
    m, u = c.m, f(v)
    whole = m.reduce_all(m.is_finite(c.holed), 1)
    z = pick([lambda: c.holed * u + c.b, lambda: c.holed @ c.w * u])()
    outer = pick([m.tanh, m.log])
    ways = [
        lambda: m.where(whole[:, None], outer(m.sigmoid(z)), g(v)),
        lambda: m.reduce_sum(outer(m.boolean_mask(m.sigmoid(z), whole)), 0) / c.rows + g(v),
        lambda: m.reduce_sum(outer(m.gather(m.sigmoid(z), c.whole_rows)), 0) / c.rows + g(v),
        lambda: m.where(u > 0.1, m.sqrt(u), g(v)),
    ]
    return pick(ways)()


@feature
def lookup(c, f, g, v, pick):
    m = c.m
    ways = [
        lambda: m.gather(c.table, c.ids),
        lambda: c.table[c.start % 5],
        lambda: m.gather(m.unsorted_segment_sum(g(v), c.ids, 5), c.ids) / c.rows,
        lambda: m.gather(c.w, c.start % 3, axis=1),
    ]
    return m.sin(f(v) + pick(ways)())


@feature
def slice_past_the_end(c, f, g, v, pick):
    u, width = f(v), pick([1, 2, 4])
    batch = u[c.start : c.start + width] * g(v)[c.start : c.start + width]
    if pick([True, False]):
        batch = c.m.boolean_mask(batch, batch[:, 0] > 0)
    return u + c.m.tanh(c.m.reduce_sum(batch, 0))


@feature
def across_rows(c, f, g, v, pick):
    u = f(v)
    return pick([lambda: u - c.m.reduce_sum(u, 0) / c.rows, lambda: u[::-1]])() + g(v) * 0.5


@feature
def branch(c, f, g, v, pick):
    test = c.m.sin(c.m.reduce_sum(v[-1]) / c.rows + c.b[0] * pick([3, 7]))
    return c.m.cond(test > 0, lambda: f(v) * c.m.sqrt(test), lambda: g(v))


@feature
def while_loop(c, f, g, v, pick):
    m, start = c.m, g(v)
    reads = [
        lambda i: c.table[i],
        lambda i: c.w[:, i],
        lambda i: c.table[i, 0],
        lambda i: m.reduce_sum(c.table[i + 2 : i + 4], 0),
        lambda i: m.cond(i > 0, lambda: c.table[i], lambda: c.b),
    ]
    read, count = pick(reads), (c.start + pick([0, 1])) % 4
    return m.while_loop(
        lambda i, h: i < count, lambda i, h: (i + 1, m.sin(f([*v, h]) + read(i))), [0, start]
    )[1]


@feature
def scan(c, f, g, v, pick):
    m, start = c.m, g(v)
    ways = [
        lambda: m.scan(lambda h, r: f([*v, h]) * r, c.w, start, reverse=pick([True, False]))[1],
        lambda: m.foldl(lambda h, r: m.tanh(f([*v, h]) + r), c.table[:2], start),
        lambda: m.reduce_sum(m.map_fn(lambda r: f([*v, start * r]), c.table[3:]), 0) / 2,
    ]
    return pick(ways)()


@feature
def custom_gradient(c, f, g, v, pick):
    m = c.m

    @m.custom_gradient
    def product(a, b):
        return m.sin(a) * b, lambda dy: [dy * m.cos(a) * b, dy * m.sin(a)]

    @m.custom_gradient
    def both(a, b):
        return (a * b, a + b), lambda da, db: [da * b + db, da * a + db]

    if pick([True, False]):
        return product(f(v), g(v))
    first, second = both(f(v), g(v))
    return m.tanh(first - second * 0.3)


@feature
def comparison(c, f, g, v, pick):
    m, u = c.m, f(v)
    return m.where(c.ids[:, None] != 2, u, g(v)) + m.cast(c.ids[:, None] == 3, m.float64) * u


@feature
def distances(c, f, g, v, pick):
    """Between the columns of each row, so that those on the diagonal are always 0."""
    m, u = c.m, f(v) + np.array([0, 9, 18])
    gaps = (u[:, :, None] - u[:, None, :])[..., None] * (2 + c.b)
    r = pick([lambda: m.norm(gaps, axis=-1), lambda: m.sqrt(m.reduce_sum(gaps**2, -1))])()
    return m.reduce_sum(pick([m.cos, lambda r: m.exp(-r / 30)])(r), 2) / 3 + g(v) * 0.5


@feature
def factors(c, f, g, v, pick):
    m = c.m
    a = c.w * m.transpose(c.w) / 4 + np.diag([1, 2.5, 4])
    if m is eager:
        square = a @ a
    elif pick([True, False]):
        values, vectors = m.self_adjoint_eig(a)
        square = vectors * values**2 @ m.transpose(vectors)
    else:
        values, left, right = m.svd(a)
        square = left * values**2 @ m.transpose(right)
    return m.tanh(f(v) @ square / 16 + g(v))


@feature
def shared_layer(c, f, g, v, pick):
    """The program's own w and b, found again by name."""
    u = f(v) + g(v) * 0.5
    if c.m is eager:
        return np.tanh(u @ c.w + c.b)
    with mg.variable_scope(c.scope, reuse=pick([True, mg.AUTO_REUSE])):
        return mg.layers.dense(mg.reshape(u, [-1, 3]), 3, mg.tanh)


@feature
def small_matrices(c, f, g, v, pick):
    """One for each row. They are symmetric and positive definite, but need rows swapped."""
    m, u, b = c.m, c.m.tanh(f(v)), g(v)[:, :, None]
    a = u[:, :, None] * u[:, None, :] / 4 + np.array([[1, 2, 0], [2, 9, 1], [0, 1, 2.0]])
    ways = [
        lambda: m.matrix_solve(a, b),
        lambda: m.matrix_inverse(a) @ b,
        lambda: m.matrix_triangular_solve(m.cholesky(a), b),
        lambda: m.matrix_determinant(a)[:, None, None] * b / 9,
        lambda: m.log(m.matrix_determinant(a))[:, None, None] * b,
    ]
    return m.cos(pick(ways)()[:, :, 0])


@feature
def long_sums(c, f, g, v, pick):
    """Sizes past those at which kernels go by blocks, pad rows or move sums to float64."""
    m, u = c.m, c.m.tanh(f(v))

    def fixed(*shape):
        return np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape) / shape[0]

    def triangle():
        root = fixed(14, 3) @ c.w
        factor = m.cholesky((root @ m.transpose(root) + np.eye(14))[None])[0]
        return u @ m.matrix_triangular_solve(factor, fixed(14, 67))[-3:, -3:] * 9

    def crowded():
        ids, terms = np.arange(600) ** 2 % 5, np.ones((600, 4), "f")
        sums = m.unsorted_segment_sum(m.cast(c.start, np.float32) + terms, ids, 5)
        return u * m.cast(m.gather(sums, c.ids)[:, :3], m.float64) / 999

    def wide():
        return m.sin(u @ fixed(3, 32) @ (fixed(32, 3) @ c.w @ fixed(3, 640))) @ fixed(640, 3) * 99

    return pick([triangle, crowded, wide])() + g(v) * 0.5


@feature
def convolution(c, f, g, v, pick):
    """Each row makes an image of 3 x 3 with one channel."""
    m, stride = c.m, pick([1, 2])
    image = (f(v)[:, :, None] + g(v)[:, None, :] * c.b + c.w)[..., None]
    y = m.nn.conv2d(image, m.reshape(c.table[:2, :3], [2, 1, 1, 3]), [1, stride, 1, 1], "SAME")
    pool = pick([m.nn.max_pool, m.nn.avg_pool, m.nn.avg_pool])
    return m.sin(m.reduce_sum(pool(y, [1, 2, 2, 1], [1, 1, 2, 1], "SAME"), (1, 2)))


@feature
def recurrent_cell(c, f, g, v, pick):
    """A GRU whose weights are the program's w and b, over two steps that a row may cut short."""
    steps, h, lengths = [f(v), v[-1]], g(v), c.ids % 3
    kernel = c.m.concat([c.w, c.w[::-1]], 0)
    weights = {
        "gates/kernel": c.m.concat([kernel, -kernel], 1),
        "gates/bias": c.m.concat([c.b, c.b], 0),
        "candidate/kernel": kernel,
        "candidate/bias": c.b,
    }
    if c.m is eager:
        total = 0
        for time, x in enumerate(steps):
            gates = eager.sigmoid(np.hstack([x, h]) @ weights["gates/kernel"] + [*c.b, *c.b])
            reset, kept = np.split(gates, 2, 1)
            new = kept * h + (1 - kept) * np.tanh(np.hstack([x, reset * h]) @ kernel + c.b)
            going = (time < lengths)[:, None]
            h, total = np.where(going, new, h), total + going * new
        return h + total / 2

    def given(_, name, **options):
        return weights["/".join(name.split("/")[-2:])]

    with mg.variable_scope("cell", custom_getter=given):
        xs = mg.reshape(mg.stack(steps, 1), [-1, 2, 3])
        outputs, h = mg.nn.dynamic_rnn(
            mg.nn.rnn_cell.GRUCell(3), xs, lengths, mg.reshape(h, [-1, 3])
        )
    return h + mg.reduce_sum(outputs, 1) / 2


@feature
def lstm(c, f, g, v, pick):
    """Two steps of an LSTM, whose kernel is made of the program's w."""
    m, steps = c.m, [f(v), g(v)]
    kernel = m.concat([m.concat([c.w, -c.w, c.w[::-1], c.w * 2], 1), np.eye(3, 12)], 0)
    memory = h = v[-1]
    if m is eager:
        for x in steps:
            i, new, forget, o = np.split(np.hstack([x, h]) @ kernel + 1, 4, 1)
            memory = eager.sigmoid(forget + 1) * memory + eager.sigmoid(i) * np.tanh(new)
            h = eager.sigmoid(o) * np.tanh(memory)
        return h

    def given(_, name, **options):
        return kernel if name.endswith("kernel") else np.ones(12)

    cell, h = mg.nn.rnn_cell.BasicLSTMCell(3), mg.reshape(h, [-1, 3])
    xs, start = [mg.reshape(x, [-1, 3]) for x in steps], mg.nn.rnn_cell.LSTMStateTuple(h, h)
    with mg.variable_scope("cell", custom_getter=given):
        if pick([True, False]):
            return mg.nn.static_rnn(cell, xs, start)[1].h
        return mg.nn.dynamic_rnn(cell, mg.stack(xs), None, start, time_major=True)[1].h


@feature
def sparse_product(c, f, g, v, pick):
    """By a sparse matrix whose values are the program's b, or those of them that a run keeps."""
    m, points, dropping = c.m, [[2, 0], [0, 1], [2, 2]], pick([True, False])
    kept = np.arange(3, dtype=np.int32) != c.start % 3 if dropping else True
    if m is eager:
        return np.sin(f(v) * c.b * kept @ np.eye(3)[[2, 0, 2]] + g(v))
    matrix = m.SparseTensor(points, c.b, [3, 3])
    matrix = m.sparse_retain(matrix, kept) if dropping else matrix
    if pick([False, False, True]):
        return m.sin(f(v) @ m.transpose(m.sparse_tensor_to_dense(matrix)) + g(v))
    return m.sin(m.transpose(m.sparse_tensor_dense_matmul(matrix, f(v), adjoint_b=True)) + g(v))


@feature
def call_of_python(c, f, g, v, pick):
    """Each call is noted, and a run must make as many as one evaluation of the loss does."""
    u = f(v)

    def cosine(start):
        c.calls.append(start)
        return np.cos(np.float64(start))

    if c.m is eager:
        return u * cosine(c.start) * cosine(1) + g(v) * 0.5
    factor = mg.reshape(mg.py_func(cosine, [c.start], mg.float64), [])
    factor *= mg.reshape(mg.py_func(partial(cosine, 1), [], mg.float64), [])
    return mg.Print(u, [u], first_n=0) * factor + g(v) * 0.5


WEIGHTED = Primitive(
    "Weighted",
    lambda x, block: np.sin(x) * block[1000],
    [lambda g, y, x, block: g * mg.cos(x) * block[1000]],
)
RUNNING = Primitive(
    "Running",
    lambda x: np.cumsum(x, -1),
    [lambda g, y, x: mg.cumsum(g, -1, reverse=True)],
    kind="other",
)
DOT = Primitive(
    "Dot",
    np.vecdot,
    [lambda g, y, a, b: g[..., None] * b, lambda g, y, a, b: g[..., None] * a],
    shape=lambda a, b: a and a[:-1],
    kind="other",
)


@feature
def own_primitive(c, f, g, v, pick):
    def apply(primitive, x, *others, **attrs):
        if c.m is eager:
            return (a_dot_b if primitive is DOT else primitive.value)(x, *others, **attrs)
        return x.apply(primitive, *others, **attrs)

    def a_dot_b(a, b):
        return (a * b).sum(-1)

    u, halves = f(v), np.where(np.arange(2000) == 1000, 0.5, 1)
    ways = [
        lambda: apply(WEIGHTED, u, block=np.ones(2000)) + apply(WEIGHTED, u, block=halves),
        lambda: c.m.where(g(v) > 0, apply(RUNNING, u), u),
        lambda: c.m.tanh(apply(DOT, u, g(v))[:, None] + u),
    ]
    return pick(ways)()


def _expression(random, depth, features):
    """A function of the context and the matrices in scope."""
    seed = random.integers(2**32)
    if not depth:
        at, name = random.integers(1, 3), random.choice(["b", "w"])
        return lambda c, v: v[-at] * (c.b if name == "b" else c.w[0]) + v[-1] * 0.5
    chosen = features[random.integers(len(features))]
    f, g = (_expression(random, each, features) for each in (depth - 1, random.integers(depth)))

    def expression(c, v):
        # A choice depends on its place alone, since `eager` skips a branch that is not taken.
        def pick(items):
            return items[(seed // 7 ** len(items)) % len(items)]

        return chosen(c, lambda v: f(c, v), lambda v: g(c, v), v, pick)

    return expression


class Program:
    """A loss, and some updates to run beside it. `Reference` and `Built` each carry it out."""

    def __init__(self, seed, features=FEATURES):
        self.seed, random = seed, np.random.default_rng(seed)
        self._root = _expression(random, random.integers(1, 4), features)
        self.start = {name: random.uniform(-1, 1, shape) for name, shape in SHAPES.items()}
        self.direction = {name: random.uniform(-1, 1, shape) for name, shape in SHAPES.items()}
        self.updates = random.choice(UPDATES, random.integers(1, 4)).tolist()
        self.reading, self.limit = random.integers(len(READINGS)), random.choice([0.3, np.inf])
        self.declared = random.random() < 0.8

    def loss(self, m, values):
        c = SimpleNamespace(m=m, **values)
        c.rows = m.cast(m.shape(c.x)[0] + np.int32(1), m.float64)
        misfit = m.reduce_sum(m.sin(self._root(c, [c.x[:, ::-1], c.x]))) / c.rows
        return misfit + (penalty(m, c.w) if m is eager else mg.losses.get_regularization_loss())

    def data(self, rows):
        random = np.random.default_rng([self.seed, rows])
        whole = random.random(rows) < 0.7
        return {
            "x": random.uniform(-1, 1, (rows, 3)),
            "holed": np.where(
                whole[:, None] | [True, False, True], random.random((rows, 3)), np.nan
            ),
            "whole_rows": np.flatnonzero(whole),
            "ids": random.integers(5, size=rows),
            "start": np.int32(random.integers(6)),
        }


UPDATES = ["step", "step", "clip", "decay", "swap", "in a branch", "in a loop", "momentum", "norm"]
RATE = 0.1
# Ways to read a table, each with the rows that it reads.
READINGS = [
    (lambda m, table, ids, i: m.gather(table, ids), lambda ids, i: ids),
    (lambda m, table, ids, i: table[i % 5] * m.gather(table, ids), lambda ids, i: [i % 5, *ids]),
    (
        lambda m, table, ids, i: m.cond(i > 2, lambda: table[i - 3], lambda: np.zeros(3)),
        lambda ids, i: [i - 3] if i > 2 else [],
    ),
    (
        lambda m, table, ids, i: m.while_loop(
            lambda k, _: k < i, lambda k, h: (k + 1, m.sin(h + table[k])), [0, np.zeros(3)]
        )[1],
        lambda ids, i: range(i),
    ),
]


def penalty(m, w):
    return m.reduce_sum(w * w) / 64


class Reference:
    """Each update reads the variables that it sets as the earlier updates left them."""

    def __init__(self, program):
        self.program, self.state, self.calls = program, dict(program.start), []
        self.velocity, self.averages = np.zeros(SHAPES["table"]), np.array([[0.0] * 3, [1.0] * 3])

    def run(self, data):
        """The loss, its gradients and its curvature, and then the variables after the updates."""

        def loss(values, calls=None):
            calls = [] if calls is None else calls
            with np.errstate(all="ignore"):
                return self.program.loss(eager, values | data | {"calls": calls})

        start, now = self.state, dict(self.state)
        results = [loss(start, self.calls), *eager.gradient(loss, start, SHAPES).values()]
        results.append(eager.curvature(loss, start, self.program.direction))
        for update in self.program.updates:
            match update:
                case "step":
                    found = eager.gradient(loss, now, SHAPES)
                    now = {name: now[name] - RATE * found[name] for name in SHAPES}
                case "clip":
                    now["w"] = np.clip(now["w"], -0.7, 0.7)
                case "decay":
                    now["b"] = now["b"] - (now["b"] - start["w"][0]) * 0.25
                case "swap":
                    now["w"], now["table"] = start["table"][:3], start["w"][[0, 1, 2, 0, 1]]
                case "in a branch" if data["start"] > 2:
                    now["b"] = np.sin(now["b"] * 2)
                case "in a loop":
                    for _ in range(data["start"] % 3):
                        now["w"] = np.tanh(now["w"]) * 1.1
                case "momentum":
                    now["table"] = self._after_momentum(now["table"], data["ids"], data["start"])
                case "norm" if len(data["x"]):
                    x = data["x"] * start["b"]
                    self.averages = (self.averages + np.array([x.mean(0), x.var(0)])) / 2
        self.state = now
        return results + [now[name] for name in SHAPES] + [*self.averages]

    def _after_momentum(self, table, ids, i):
        read, rows_read = READINGS[self.program.reading]
        g = eager.gradient(lambda v: np.sin(read(eager, v[0], ids, i)).sum(), {0: table}, [0])[0]
        used = np.isin(range(5), list(rows_read(ids, i)))[:, None]
        g = np.clip(g, -self.program.limit, self.program.limit)
        self.velocity = np.where(used, self.velocity / 2 + g, self.velocity)
        return table - RATE * self.velocity * used


class Built:
    def __init__(self, program):
        self.program, self.calls = program, []
        (w, b, table), regularizer = program.start.values(), lambda w: penalty(mg, w)
        with mg.variable_scope("model", dtype=mg.float64) as scope:
            self.variables = {
                "w": mg.get_variable("dense/kernel", initializer=w, regularizer=regularizer),
                "b": mg.get_variable("dense/bias", initializer=b),
                "table": mg.Variable(table),
            }
        self._momentum = mg.train.MomentumOptimizer(RATE, 0.5)
        self._normalised(np.zeros((1, 3)), training=False)
        averages = mg.global_variables()[-2:]
        self.inputs = {
            name: mg.placeholder(x.dtype, self._declared(name, x), name)
            for name, x in program.data(2).items()
        }
        variables = list(self.variables.values())
        loss = program.loss(
            mg, self.variables | self.inputs | {"scope": scope, "calls": self.calls}
        )
        gradients = mg.gradients(loss, variables, unconnected_gradients="zero")
        along = self._along(gradients)
        curvature = self._along(mg.gradients(along, variables, unconnected_gradients="zero"))
        updates = [self._update(name, gradients) for name in program.updates]
        step = mg.group(updates, mg.get_collection(mg.GraphKeys.UPDATE_OPS))
        self.fetches = [loss, *gradients, curvature, *variables, *averages, step]

    def _normalised(self, x, training):
        options = {"momentum": 0.5, "name": "norm", "reuse": mg.AUTO_REUSE}
        return mg.layers.batch_normalization(x, training=training, **options)

    def _declared(self, name, value):
        if name == "x" and not self.program.declared:
            return [None, None]
        return [None, *value.shape[1:]] if value.ndim else []

    def _along(self, gradients):
        pairs = zip(gradients, self.program.direction.values())
        return mg.add_n([mg.reduce_sum(g * direction) for g, direction in pairs])

    def _update(self, name, gradients):
        (w, b, table), start = self.variables.values(), self.inputs["start"]
        match name:
            case "step":
                optimizer = mg.train.GradientDescentOptimizer(RATE)
                return optimizer.apply_gradients(zip(gradients, [w, b, table]))
            case "clip":
                return w.assign(mg.clip_by_value(w, -0.7, 0.7))
            case "decay":
                return b.assign_sub((b - w[0]) * 0.25)
            case "swap":
                return [w.assign(table[:3]), table.assign(mg.gather(w, [0, 1, 2, 0, 1]))]
            case "in a branch":
                doubled = b * 2
                return mg.cond(start > 2, lambda: b.assign(mg.sin(doubled)), lambda: b)
            case "momentum":
                read = READINGS[self.program.reading][0](mg, table, self.inputs["ids"], start)
                (g,), limit = mg.gradients(mg.sin(read), table), self.program.limit
                return self._momentum.apply_gradients([(mg.clip_by_value(g, -limit, limit), table)])
            case "norm":
                return self._normalised(self.inputs["x"] * b, training=start >= 0)

        def body(i):
            with mg.control_dependencies([w.assign(mg.tanh(w) * 1.1)]):
                return i + 1

        return mg.while_loop(lambda i: i < start % 3, body, [0])

    def feeds(self, data):
        return {self.inputs[name]: x for name, x in data.items()}

    def results(self, batches, checkpoint=None, **path):
        """What each run gives. With a `checkpoint`, each is in a new Session that restores it."""
        self.calls.clear()
        session, saver, found = started(**path), checkpoint and mg.train.Saver(), []
        for data in batches:
            found.append(session.run(self.fetches, self.feeds(data))[:-1])
            if checkpoint:
                saved, session = saver.save(session, checkpoint), mg.Session(**path)
                saver.restore(session, saved)
        return found
