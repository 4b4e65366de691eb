"""Steps beyond regressions and shallow networks, most at a small size and a large one."""

from dataclasses import replace

import numpy as np
from cases import Case, network, scalars, squared, tanh_network

# These peers take minutes to compile a step with a loop or a second derivative in it, or cannot.
EAGER_AND_JAX = ("JAX", "PyTorch", "TensorFlow")
MOST = ("JAX", "PyTorch", "torch.compile", "PyTensor C")
WIDTH = 48


def layers(*widths):
    return tuple(shape for a, b in zip(widths, widths[1:]) for shape in ((a, b), (b,)))


def through(w, x, activation):
    for weights, bias in zip(w[:-2:2], w[1::2]):
        x = activation(x @ weights + bias)
    return x @ w[-2] + w[-1]


def deep(ops, w, x):
    return through(w, x, ops.tanh)


def deep_relu(ops, w, x):
    return through(w, x, ops.relu)


def stack_of(model, loss, rows, *widths, **more):
    more = {"y": (rows, widths[-1]), "peers": MOST, "spread": 0.2} | more
    return Case(model, loss, layers(*widths), (rows, widths[0]), **more)


def burgers(ops, w, x):
    u, slopes, u_xx = ops.derivatives(lambda x: deep(ops, w, x), x)
    return slopes[:, 1:] + u * slopes[:, :1] - 0.01 * u_xx


def physics(points):
    return stack_of(
        burgers, squared, points, 2, *[20] * 6, 1, job="adam", rate=1e-3, peers=EAGER_AND_JAX
    )


def ratings(ops, w, x):
    return ops.row_sums(ops.lookup(w[0], x[:, 0]) * ops.lookup(w[1], x[:, 1]))


def embeddings(rows):
    return Case(
        ratings, squared, ((rows, 32),) * 2, (200, 2), (200,), whole=(rows, 0), peers=EAGER_AND_JAX
    )


def with_dropout(ops, w, x):
    return through(w, x, lambda z: ops.dropout(ops.relu(z), 0.2))


def sparse_labels(ops, logits, y):
    return ops.sparse_loss(logits, y)


def dropout(rows, *widths):
    more = {"y": (rows,), "whole": (0, widths[-1]), "random": True, "peers": EAGER_AND_JAX}
    return stack_of(with_dropout, sparse_labels, rows, *widths, **more)


def epidemic(ops, w, x):
    """Euler steps of an SIR model. `x` varies the rate of contact from day to day."""

    def day(state, contact):
        susceptible, infected = state
        new = (0.3 + w[0] + 0.01 * contact) * susceptible * infected
        return susceptible - 0.2 * new, infected + 0.2 * (new - (0.1 + w[1]) * infected)

    return ops.scan(day, x, (ops.constant(0.99), ops.constant(0.01)))[1]


def recurrent(ops, w, x):
    """`x` is (steps, sequences, features)."""
    start = ops.constant(np.zeros((int(x.shape[1]), int(w[1].shape[0]))))
    (states,) = ops.scan(lambda h, x: (ops.tanh(x @ w[0] + h[0] @ w[1] + w[2]),), x, (start,))
    return states[-1] @ w[3]


def recurrence(steps, rows, features, width):
    shapes = (features, width), (width, width), (width,), (width, 1)
    return Case(recurrent, squared, shapes, (steps, rows, features), (rows, 1), peers=EAGER_AND_JAX)


def mixture_loss(ops, out, y):
    """Minus the log-likelihood under five Gaussians, whose weights, means and scales are `out`."""
    weights, means, log_scales = out[:, :5], out[:, 5:10], out[:, 10:]
    each = weights - 0.5 * ((y - means) * ops.exp(-log_scales)) ** 2 - log_scales
    return ops.mean(ops.logsumexp(weights) - ops.logsumexp(each))


def policy_loss(ops, logits, y):
    """`y` is each action's advantage. The entropy term keeps the policy from settling early."""
    log_chance = logits - ops.logsumexp(logits)[:, None]
    return -ops.mean(ops.row_sums(log_chance * (y - 0.01 * ops.exp(log_chance))))


def residual(ops, w, x):
    for at in range(0, len(w) - 2, 2):
        centred = x - ops.row_sums(x)[:, None] / WIDTH
        normal = centred * (ops.row_sums(centred**2)[:, None] / WIDTH + 1e-5) ** -0.5
        x = x + ops.relu(normal @ w[at] + w[at + 1])
    return x @ w[-2] + w[-1]


def poisson_loss(ops, log_rate, y):
    return ops.mean(ops.exp(log_rate) - y * y * log_rate)


def ode(steps):
    return replace(scalars(epidemic, 2, steps), peers=EAGER_AND_JAX, spread=0.01, rate=1e-4)


ADAM = {"job": "adam", "rate": 1e-3}
PROGRAMS = {
    "physics-informed, 6 x 20, 200 points": physics(200),
    "physics-informed, 6 x 20, 5,000 points": physics(5000),
    "30 layers of 16, 16 rows": stack_of(deep, squared, 16, *[16] * 30, 1),
    "30 layers of 64, 256 rows": stack_of(deep, squared, 256, *[64] * 30, 1, spread=0.1),
    "embeddings, 2 x 20,000 rows": embeddings(20_000),
    "embeddings, 2 x 1e6 rows": embeddings(1_000_000),
    "dropout and sparse labels, 20-64-5, 32 rows": dropout(32, 20, 64, 5),
    "dropout and sparse labels, 64-128-64-10, 256 rows": dropout(256, 64, 128, 64, 10),
    "ODE fit, 300 steps": ode(300),
    "ODE fit, 3,000 steps": ode(3000),
    "recurrent network, 45 steps of 16 x 32": recurrence(45, 16, 8, 32),
    "recurrent network, 450 steps of 32 x 64": recurrence(450, 32, 8, 64),
    "autoencoder 64-32-8-32-64, 128 rows": stack_of(
        deep_relu, squared, 128, 64, 32, 8, 32, 64, **ADAM
    ),
    "mixture density, 1,000 rows": stack_of(
        deep, mixture_loss, 1000, 1, 24, 15, y=(1000, 1), **ADAM
    ),
    "policy gradient 4-32-32-2, 500 rows": stack_of(deep, policy_loss, 500, 4, 32, 32, 2, **ADAM),
    "residual network with layer norm, 64 rows": stack_of(
        residual, squared, 64, *[WIDTH] * 5, 1, **ADAM
    ),
    "Poisson network 10-16-1, 50,000 rows": replace(
        network(tanh_network, poisson_loss, 50_000, 10, 16, 1), peers=MOST
    ),
}


def kalman(ops, w, x):
    """The misfit of each observation in `x`, under a linear model of four states."""
    eye, seen = ops.constant(np.eye(4)), ops.constant(np.eye(2, 4))
    moves, noise = 0.8 * eye + w[0], ops.constant(np.eye(2)) * ops.exp(w[1])

    def update(state, observed):
        mean, spread = moves @ state[0], moves @ state[1] @ ops.transpose(moves) + 0.1 * eye
        total, error = seen @ spread @ ops.transpose(seen) + noise, observed[:, None] - seen @ mean
        gain = ops.transpose(ops.solve(total, seen @ spread))
        misfit = ops.mean(error * ops.solve(total, error)) + ops.log(ops.det(total))
        return mean + gain @ error, spread - gain @ seen @ spread, misfit

    return ops.scan(update, x, (ops.constant(np.zeros((4, 1))), eye, ops.constant(0)))[2]


def mean(ops, values, y):
    return ops.mean(values)


def covariance(ops, w, x):
    squares = (x[:, None, 0] - x[None, :, 0]) ** 2 + (x[:, None, 1] - x[None, :, 1]) ** 2
    return ops.exp(w[0] - squares * ops.exp(w[1])) + ops.eye_like(x) * ops.exp(w[2] - 1)


def evidence(ops, covariance, y):
    factor = ops.cholesky(covariance)
    return ops.mean(ops.solve_lower(factor, y) ** 2) / 2 + ops.mean(ops.log(ops.diagonal(factor)))


def counts(ops, w, x):
    return x @ w[0] + w[1], ops.exp(w[2])


def negative_binomial(ops, predicted, y):
    (log_mean, size), k = predicted, ops.floor(y * y * 3)
    ways = ops.lgamma(k + size) - ops.lgamma(size) - ops.lgamma(k + 1)
    log_total = ops.log(size + ops.exp(log_mean))
    return -ops.mean(ways + size * (ops.log(size) - log_total) + k * (log_mean - log_total))


def sines(ops, w, x):
    return through(w, x, lambda z: ops.sin(3 * z))


def messages(ops, w, x):
    """`x` lists the edges, and `w[0]` has the nodes' features."""
    h = w[0]
    for weights in w[1:3]:
        h = ops.tanh(ops.segment_sum(ops.lookup(h @ weights, x[:, 0]), x[:, 1], int(h.shape[0])))
    return h @ w[3]


def passing(nodes, edges, width):
    shapes = (nodes, width), (width, width), (width, width), (width, 1)
    return Case(messages, squared, shapes, (edges, 2), (nodes, 1), whole=(nodes, 0), peers=TWO)


def convolutional(ops, w, x):
    for filters, bias in w[:2], w[2:4]:
        x = ops.pool(ops.relu(ops.conv(x, filters) + bias))
    return ops.reshape(x, (-1, int(w[4].shape[0]))) @ w[4] + w[5]


def images(rows, size, a, b):
    shapes = (size, size, 1, a), (a,), (size, size, a, b), (b,), *layers(49 * b, 10)
    more = {"whole": (0, 10), "peers": EAGER_AND_JAX}
    return Case(convolutional, sparse_labels, shapes, (rows, 28, 28, 1), (rows,), **more)


def lstm(ops, w, x):
    width = int(w[3].shape[0])

    def cell(state, x):
        z = x @ w[0] + state[0] @ w[1] + w[2]
        i, j, f, o = (z[:, at * width : (at + 1) * width] for at in range(4))
        c = state[1] * ops.sigmoid(f) + ops.sigmoid(i) * ops.tanh(j)
        return ops.tanh(c) * ops.sigmoid(o), c

    return ops.scan(cell, x, (ops.constant(np.zeros((int(x.shape[1]), width))),) * 2)[0][-1] @ w[3]


def memory(steps, rows, width):
    shapes = (4, 4 * width), (width, 4 * width), (4 * width,), (width, 1)
    return Case(lstm, squared, shapes, (steps, rows, 4), (rows, 1), peers=TWO)


def normalised(ops, w, x):
    def activation(z):
        centred = z - ops.column_means(z)
        return ops.relu(centred * (ops.column_means(centred**2) + 1e-3) ** -0.5)

    return through(w, x, activation)


def attention(ops, w, x):
    query, key, value = (x @ weights for weights in w[:3])
    return ops.row_sums(ops.softmax(query @ ops.transpose(key) / 4) @ value) @ w[3]


def attending(rows, length, width):
    shapes = *[(width, width)] * 3, (width, 1)
    return Case(attention, squared, shapes, (rows, length, width), (rows, 1), peers=TWO)


def hidden_markov(ops, w, x):
    def step(state, observed):
        moved = ops.logsumexp(w[0] - ops.logsumexp(w[0])[None] + state[0][None])
        return (moved - (observed - w[1]) ** 2,)

    return -ops.scan(step, x, (ops.constant(np.zeros(int(w[1].shape[0]))),))[0][-1] / 100


def all_pairs(ops, w, x):
    """The energy of points that the weights move, under a softened pull between each pair."""
    points = x + w[0]
    squares = sum((points[:, None, at] - points[None, :, at]) ** 2 for at in range(3))
    return -((squares + 0.1) ** -0.5)


def gaussian_mixture(ops, w, x):
    """Minus each row's log-likelihood. `w` has the means, the log-scales and the logits."""
    scaled = (x[:, :, None] - w[0]) * ops.exp(-w[1])
    each = w[2] - ops.logsumexp(w[2]) - ops.row_sums(scaled**2 / 2 + w[1])
    return -ops.logsumexp(each)


TWO = ("JAX", "PyTorch")
PROGRAMS |= {
    **{
        f"Kalman filter, {n:,} steps": Case(
            kalman, mean, ((4, 4), ()), (n, 2), (n,), spread=0.02, peers=("JAX",)
        )
        for n in (100, 1000)
    },
    **{
        f"Gaussian process, {n} points": Case(
            covariance, evidence, ((),) * 3, (n, 2), (n, 1), peers=TWO
        )
        for n in (40, 500)
    },
    **{
        f"negative binomial, {n:,} x 8": Case(
            counts, negative_binomial, ((8,), (), ()), (n, 8), (n,), peers=TWO
        )
        for n in (2000, 50_000)
    },
    "sine network 2-32-32-1, 500 rows": stack_of(sines, squared, 500, 2, 32, 32, 1, peers=TWO),
    "sine network 2-32-32-1, 4,000 rows": stack_of(sines, squared, 4000, 2, 32, 32, 1, peers=TWO),
    "message passing, 1,000 nodes, 5,000 edges": passing(1000, 5000, 16),
    "message passing, 10,000 nodes, 100,000 edges": passing(10_000, 100_000, 32),
    "convolutions 3 x 3, 8 and 16 filters, 64 images": images(64, 3, 8, 16),
    "convolutions 5 x 5, 16 and 32 filters, 128 images": images(128, 5, 16, 32),
    "LSTM, 20 steps of 16 x 32": memory(20, 16, 32),
    "LSTM, 200 steps of 32 x 48": memory(200, 32, 48),
    "batch-normalised 20-64-64-1, 128 rows": stack_of(
        normalised, squared, 128, 20, 64, 64, 1, peers=TWO
    ),
    "batch-normalised 20-128-128-1, 1,024 rows": stack_of(
        normalised, squared, 1024, 20, 128, 128, 1, peers=TWO
    ),
    "attention, 16 sequences of 20 x 16": attending(16, 20, 16),
    "attention, 64 sequences of 50 x 32": attending(64, 50, 32),
    **{
        f"hidden Markov model, {steps} steps of {n} states": Case(
            hidden_markov, mean, ((n, n), (n,)), (steps,), (steps,), peers=("JAX",)
        )
        for steps, n in [(200, 4), (500, 16)]
    },
    **{
        f"all pairs of {n:,} points": Case(all_pairs, mean, ((n, 3),), (n, 3), (n,), peers=TWO)
        for n in (100, 1000)
    },
    **{
        f"Gaussian mixture of 8, {n:,} x 4": Case(
            gaussian_mixture, mean, ((4, 8), (4, 8), (1, 8)), (n, 4), (n,), peers=TWO
        )
        for n in (1000, 20_000)
    },
}
