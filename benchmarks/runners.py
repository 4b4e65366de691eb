"""Each library's way to take a step, as its own documentation advises.

A runner takes a case and its arrays, and returns `(step, result)`. `step()` does the timed work,
and `result()` waits for it to end and gives the parameters, or the predictions. The data is in the
library's own form before the clock starts.
"""

from functools import partial
from types import SimpleNamespace

import numpy as np

BETAS, EPSILON = (0.9, 0.999), 1e-8


def adam(sqrt, rate, t, w, g, m, v):
    m, v = BETAS[0] * m + (1 - BETAS[0]) * g, BETAS[1] * v + (1 - BETAS[1]) * g * g
    corrected = rate * sqrt(1 - BETAS[1] ** t) / (1 - BETAS[0] ** t)
    return w - corrected * m / (sqrt(v) + EPSILON), m, v


def graph_runner(case, start, xs, ys, library="minigraph", interface="callable", **options):
    if library == "minigraph":
        import minigraph as tf
    else:
        import tensorflow.compat.v1 as tf

        tf.disable_v2_behavior()

    def derivatives(f, x):
        u = f(x)
        (slopes,) = tf.gradients(u, x)
        return u, slopes, tf.gradients(slopes[:, :1], x)[0][:, :1]

    ops = SimpleNamespace(
        derivatives=derivatives,
        constant=lambda value: tf.constant(value, case.dtype),
        scan=tf.scan,
        lookup=tf.gather,
        row_sums=lambda z: tf.reduce_sum(z, 1),
        logsumexp=lambda z: tf.reduce_logsumexp(z, 1),
        dropout=lambda z, rate: tf.nn.dropout(z, rate=rate),
        sparse_loss=lambda z, y: tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=y, logits=z)
        ),
        **{
            name: getattr(tf, name)
            for name in ("log", "sin", "floor", "lgamma", "sigmoid", "reshape", "cholesky")
        },
        transpose=tf.matrix_transpose,
        solve=tf.matrix_solve,
        solve_lower=tf.matrix_triangular_solve,
        det=tf.matrix_determinant,
        diagonal=tf.matrix_diag_part,
        eye_like=lambda x: tf.eye(tf.shape(x)[0]),
        segment_sum=tf.unsorted_segment_sum,
        conv=lambda x, w: tf.nn.conv2d(x, w, [1, 1, 1, 1], "SAME"),
        pool=lambda x: tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID"),
        column_means=lambda z: tf.reduce_mean(z, 0),
        softmax=tf.nn.softmax,
        cumsum=tf.cumsum,
        exp=tf.exp,
        tanh=tf.tanh,
        relu=tf.nn.relu,
        mean=tf.reduce_mean,
        logistic=lambda z, y: tf.reduce_mean(
            tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=z)
        ),
        softmax_loss=lambda z, y: tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits_v2(y, z)),
        huber=lambda z, y: tf.losses.huber_loss(y, z),
    )
    x, y = (tf.placeholder(a.dtype, a.shape and (None, *a.shape[1:])) for a in (xs, ys))
    w = [tf.Variable(value) for value in start]
    fetch = case.model(ops, w, x)
    if case.job != "prediction":
        kind = tf.train.AdamOptimizer if case.job == "adam" else tf.train.GradientDescentOptimizer
        fetch = kind(case.rate).minimize(case.loss(ops, fetch, y))
    session = tf.Session(**options)
    session.run(tf.global_variables_initializer())
    if case.job == "epochs":
        step = partial(
            session.run_epochs, fetch, {x: xs, y: ys}, epochs=case.epochs, batch_size=case.batch
        )
    elif interface == "callable":
        step = partial(session.make_callable(fetch, [x, y]), xs, ys)
    else:

        def step():
            return session.run(fetch, {x: xs, y: ys})

    return step, lambda: [step()] if case.job == "prediction" else session.run(w)


def jax_runner(case, start, xs, ys):
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", case.dtype == "float64")

    def huber(z, y):
        quadratic = jnp.minimum(abs(z - y), 1)
        return jnp.mean(0.5 * quadratic**2 + abs(z - y) - quadratic)

    def derivatives(f, x):
        def slope_by_x(x):
            u, back = jax.vjp(f, x)
            (slopes,) = back(jnp.ones_like(u))
            return slopes[:, 0].sum(), (u, slopes)

        second, (u, slopes) = jax.grad(slope_by_x, has_aux=True)(x)
        return u, slopes, second[:, :1]

    def dropout(z, rate):
        ops.key, key = jax.random.split(ops.key)
        return jnp.where(jax.random.bernoulli(key, 1 - rate, z.shape), z / (1 - rate), 0)

    ops = SimpleNamespace(
        derivatives=derivatives,
        constant=lambda value: jnp.asarray(value, case.dtype),
        scan=lambda f, xs, start: jax.lax.scan(lambda *x: (f(*x),) * 2, start, xs)[1],
        lookup=lambda table, rows: table[rows],
        row_sums=lambda z: z.sum(1),
        logsumexp=lambda z: jax.nn.logsumexp(z, 1),
        dropout=dropout,
        sparse_loss=lambda z, y: (
            -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1))
        ),
        **{name: getattr(jnp, name) for name in ("log", "sin", "floor", "reshape", "diagonal")},
        **{name: getattr(jnp.linalg, name) for name in ("solve", "det", "cholesky")},
        lgamma=jax.lax.lgamma,
        sigmoid=jax.nn.sigmoid,
        transpose=jnp.matrix_transpose,
        solve_lower=partial(jax.scipy.linalg.solve_triangular, lower=True),
        eye_like=lambda x: jnp.eye(len(x)),
        segment_sum=jax.ops.segment_sum,
        conv=lambda x, w: jax.lax.conv_general_dilated(
            x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        ),
        pool=lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, *[(1, 2, 2, 1)] * 2, "VALID"),
        column_means=lambda z: z.mean(0),
        softmax=jax.nn.softmax,
        cumsum=jnp.cumsum,
        exp=jnp.exp,
        tanh=jnp.tanh,
        relu=jax.nn.relu,
        mean=jnp.mean,
        logistic=lambda z, y: jnp.mean(jax.nn.softplus(z) - z * y),
        softmax_loss=lambda z, y: -jnp.mean(jnp.sum(y * jax.nn.log_softmax(z), 1)),
        huber=huber,
    )
    gradient = jax.grad(lambda w, x, y: case.loss(ops, case.model(ops, w, x), y))
    x, y, state = jnp.asarray(xs), jnp.asarray(ys), [jnp.array(value) for value in start]

    def descent(w, x, y):
        return [value - case.rate * g for value, g in zip(w, gradient(w, x, y))]

    def with_key(state, x, y):
        key, ops.key = jax.random.split(state[1])
        return descent(state[0], x, y), key

    def with_adam(state, x, y):
        w, m, v, t = state
        new = map(partial(adam, jnp.sqrt, case.rate, t), w, gradient(w, x, y), m, v)
        return (*map(list, zip(*new)), t + 1)

    def epochs(w, x, y):
        if case.batch == len(xs):
            return jax.lax.fori_loop(0, case.epochs, lambda _, w: descent(w, x, y), w)
        batches = [
            a if case.batch == 1 else a.reshape(-1, case.batch, *a.shape[1:]) for a in (x, y)
        ]

        def epoch(_, w):
            return jax.lax.scan(lambda w, batch: (descent(w, *batch), None), w, batches)[0]

        return jax.lax.fori_loop(0, case.epochs, epoch, w)

    if case.job == "prediction":
        predict = jax.jit(partial(case.model, ops))
        return lambda: predict(state, x).block_until_ready(), lambda: [predict(state, x)]
    if case.job == "adam":
        state = (
            state,
            *([jnp.zeros_like(w) for w in state] for _ in "mv"),
            jnp.array(1.0, case.dtype),
        )
    # Giving up the old parameters' memory pays only when they are large.
    donated = (0,) if sum(value.size for value in start) > 10_000 else ()
    job = {"descent": descent, "adam": with_adam, "epochs": epochs}[case.job]
    if case.random:
        job, state = with_key, (state, jax.random.key(0))
    update = jax.jit(job, donate_argnums=donated)

    def step():
        nonlocal state
        state = update(state, x, y)

    return step, lambda: jax.block_until_ready(state[0] if isinstance(state, tuple) else state)


def torch_runner(case, start, xs, ys, compiled=False):
    import torch
    from torch.nn import functional

    def derivatives(f, x):
        x = x.detach().requires_grad_()
        u = f(x)
        (slopes,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        return u, slopes, torch.autograd.grad(slopes[:, 0].sum(), x, create_graph=True)[0][:, :1]

    def scan(f, xs, state):
        return tuple(map(torch.stack, zip(*[state := f(state, x) for x in xs])))

    ops = SimpleNamespace(
        derivatives=derivatives,
        constant=lambda value: torch.as_tensor(np.asarray(value, case.dtype)),
        scan=scan,
        lookup=lambda table, rows: functional.embedding(
            rows, table, sparse=table.is_leaf and case.job != "adam"
        ),
        row_sums=lambda z: z.sum(1),
        logsumexp=lambda z: torch.logsumexp(z, 1),
        dropout=functional.dropout,
        sparse_loss=functional.cross_entropy,
        **{
            name: getattr(torch, name)
            for name in ("log", "sin", "floor", "lgamma", "sigmoid", "reshape", "diagonal")
        },
        cholesky=torch.linalg.cholesky,
        transpose=lambda x: x.mT,
        solve_lower=partial(torch.linalg.solve_triangular, upper=False),
        eye_like=lambda x: torch.eye(len(x)),
        segment_sum=lambda x, ids, count: x.new_zeros(count, x.shape[1]).index_add_(0, ids, x),
        # The permutations copy nothing, and give PyTorch its quicker channels-last layout.
        conv=lambda x, w: functional.conv2d(
            x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), padding="same"
        ).permute(0, 2, 3, 1),
        pool=lambda x: functional.max_pool2d(x.permute(0, 3, 1, 2), 2).permute(0, 2, 3, 1),
        column_means=lambda z: z.mean(0),
        softmax=partial(torch.softmax, dim=-1),
        cumsum=partial(torch.cumsum, dim=0),
        exp=torch.exp,
        tanh=torch.tanh,
        relu=torch.relu,
        mean=torch.mean,
        logistic=functional.binary_cross_entropy_with_logits,
        softmax_loss=functional.cross_entropy,
        huber=functional.huber_loss,
    )
    if compiled and case.dtype == "float64":
        # With 0-d float64 parameters that change in place, the compiled step gives wrong values.
        start = map(np.atleast_1d, start)
    x, y = torch.as_tensor(xs), torch.as_tensor(ys)
    w = [
        torch.tensor(value, requires_grad=not compiled and case.job != "prediction")
        for value in start
    ]

    def loss(w):
        return case.loss(ops, case.model(ops, w, x), y)

    if case.job == "prediction":
        predict = partial((torch.compile if compiled else lambda f: f)(case.model), ops, w, x)
        return predict, lambda: [predict()]
    if compiled:
        # With a functional gradient, forward, backward and update compile as one graph.
        m, v = ([torch.zeros_like(value) for value in w] for _ in "mv")
        t = torch.zeros((), dtype=x.dtype)

        @torch.compile(fullgraph=True)
        def step():
            gradients = torch.func.grad(loss)(w)
            if case.job == "adam":
                t.add_(1)
            for at, g in enumerate(gradients):
                if case.job == "adam":
                    new = adam(torch.sqrt, case.rate, t, w[at], g, m[at], v[at])
                    for old, value in zip((w[at], m[at], v[at]), new):
                        old.copy_(value)
                else:
                    w[at].sub_(case.rate * g)
    else:
        optimizer = (torch.optim.Adam if case.job == "adam" else torch.optim.SGD)(w, case.rate)

        def step():
            optimizer.zero_grad()
            loss(w).backward()
            optimizer.step()

    return step, lambda: [value.detach() for value in w]


def pytensor_runner(case, start, xs, ys, mode):
    import pytensor
    import pytensor.tensor as pt

    pytensor.config.floatX = case.dtype
    ops = SimpleNamespace(
        row_sums=lambda z: z.sum(1),
        logsumexp=lambda z: pt.logsumexp(z, 1),
        exp=pt.exp,
        tanh=pt.tanh,
        relu=lambda z: pt.maximum(z, 0),
        mean=pt.mean,
        logistic=lambda z, y: pt.mean(pt.softplus(z) - z * y),
        softmax_loss=lambda z, y: -pt.mean(pt.sum(y * pt.special.log_softmax(z, axis=1), 1)),
        huber=lambda z, y: pt.mean(pt.switch(abs(z - y) <= 1, (z - y) ** 2 / 2, abs(z - y) - 0.5)),
    )
    x, y = (pt.tensor(dtype=case.dtype, shape=a.shape and (None, *a.shape[1:])) for a in (xs, ys))
    w = [pytensor.shared(np.array(value), shape=value.shape) for value in start]
    prediction, updates = case.model(ops, w, x), []
    if case.job != "prediction":
        t = pytensor.shared(np.ones((), case.dtype))
        updates = [(t, t + 1)] if case.job == "adam" else []
        for value, g in zip(w, pytensor.grad(case.loss(ops, prediction, y), w)):
            if case.job == "adam":
                m, v = (
                    pytensor.shared(value.get_value() * 0, shape=value.type.shape) for _ in "mv"
                )
                updates += zip((value, m, v), adam(pt.sqrt, case.rate, t, value, g, m, v))
            else:
                updates.append((value, value - case.rate * g))
    function = pytensor.function(
        [x, y],
        [] if updates else [prediction],
        updates=[(old, new.astype(case.dtype)) for old, new in updates],
        mode=mode,
        on_unused_input="ignore",
        trust_input=True,
    )
    step = partial(function, np.asarray(xs), np.asarray(ys))
    return step, lambda: [value.get_value() for value in w] if updates else step()


def numpy_runner(case, w, xs, ys):
    def step():
        w[:] = [value - case.rate * g for value, g in zip(w, case.by_hand(w, xs, ys))]

    return step, lambda: w


# For each: the package it needs, and its runner.
OURS = {
    "run": ("llvmlite", partial(graph_runner, interface="run")),
    "callable": ("llvmlite", graph_runner),
    "NumPy code": ("minigraph", partial(graph_runner, kernels="never")),
}
PEERS = {
    "JAX": ("jax", jax_runner),
    "PyTorch": ("torch", torch_runner),
    "torch.compile": ("torch", partial(torch_runner, compiled=True)),
    "PyTensor Numba": ("pytensor", partial(pytensor_runner, mode="NUMBA")),
    "PyTensor C": ("pytensor", partial(pytensor_runner, mode="CVM")),
    "TensorFlow": ("tensorflow", partial(graph_runner, library="tensorflow")),
}
RUNNERS = OURS | PEERS | {"NumPy by hand": ("numpy", numpy_runner)}


def applies(runner, case):
    if case.job == "epochs":
        return runner in ("run", "JAX")
    if runner in PEERS:
        return runner != "TensorFlow" if case.peers is None else runner in case.peers
    return runner != "NumPy by hand" or case.by_hand is not None
