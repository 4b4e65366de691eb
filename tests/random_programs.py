"""Seeded random programs that cross features: each feature can stand inside any other.

A program is written for a module `m`, which is minigraph or `eager`. A feature is a function of a
context `c`, of two sub-expressions and of the matrices in scope, `v`. Each matrix has a row for
each item of the batch, and three columns.
"""

from types import SimpleNamespace

import eager
import numpy as np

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
        self.declared = random.random() < 0.8

    def loss(self, m, values):
        c = SimpleNamespace(m=m, **values)
        c.rows = m.cast(m.shape(c.x)[0] + np.int32(1), m.float64)
        return m.reduce_sum(m.sin(self._root(c, [c.x[:, ::-1], c.x]))) / c.rows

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


UPDATES = ["step", "step", "clip", "decay", "swap", "in a branch", "in a loop"]
RATE = 0.1


class Reference:
    """Each update reads the variables that it sets as the earlier updates left them."""

    def __init__(self, program):
        self.program, self.state = program, dict(program.start)

    def run(self, data):
        """The loss, its gradients and its curvature, and then the variables after the updates."""

        def loss(values):
            with np.errstate(all="ignore"):
                return self.program.loss(eager, values | data)

        start, now = self.state, dict(self.state)
        results = [loss(start), *eager.gradient(loss, start, SHAPES).values()]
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
        self.state = now
        return results + [now[name] for name in SHAPES]


class Built:
    def __init__(self, program):
        self.program = program
        self.variables = {name: mg.Variable(x, name=name) for name, x in program.start.items()}
        self.inputs = {
            name: mg.placeholder(x.dtype, self._declared(name, x), name)
            for name, x in program.data(2).items()
        }
        variables = list(self.variables.values())
        loss = program.loss(mg, self.variables | self.inputs)
        gradients = mg.gradients(loss, variables, unconnected_gradients="zero")
        along = self._along(gradients)
        curvature = self._along(mg.gradients(along, variables, unconnected_gradients="zero"))
        updates = [self._update(name, gradients) for name in program.updates]
        self.fetches = [loss, *gradients, curvature, *variables, mg.group(updates)]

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

        def body(i):
            with mg.control_dependencies([w.assign(mg.tanh(w) * 1.1)]):
                return i + 1

        return mg.while_loop(lambda i: i < start % 3, body, [0])

    def results(self, batches, **path):
        """What each run gives, in one Session."""
        session = mg.Session(**path)
        session.run(mg.global_variables_initializer())
        feeds = ({self.inputs[name]: x for name, x in data.items()} for data in batches)
        return [session.run(self.fetches, feed)[:-1] for feed in feeds]
