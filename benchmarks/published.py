"""Times ten further kinds of published model as whole scripts, from the start of the process.

python benchmarks/published.py
"""

import importlib.util
import json
import sys

import numpy as np
from cases import Case, logistic, squared
from processes import process_output
from programs import ADAM, deep, layers, mean, stack_of
from runners import RUNNERS


def variational(ops, w, x):
    """The noise is fed with the data, so that every library takes the same steps."""
    data, noise = x[:, :40], x[:, 40:]
    code = deep(ops, w[:4], data)
    centre, log_scale = code[:, :4], code[:, 4:]
    error = deep(ops, w[4:], centre + noise * ops.exp(log_scale)) - data
    return ops.row_sums(error**2) + ops.row_sums(centre**2 + ops.exp(2 * log_scale) - 2 * log_scale)


def flow(ops, w, x):
    a, b, log_volume = x[:, :1], x[:, 1:], 0
    for at in range(0, len(w), 4):
        out = deep(ops, w[at : at + 4], a)
        a, b, log_volume = b * ops.exp(out[:, :1]) + out[:, 1:], a, log_volume + out[:, :1]
    return (a**2 + b**2) / 2 - log_volume


def factorisation_machine(ops, w, x):
    return x @ w[0] + ops.row_sums((x @ w[1]) ** 2 - x**2 @ w[1] ** 2) / 2


def cox(ops, w, x):
    """The rows are in falling order of survival, so those at risk are a running sum."""
    risk = x @ w[0]
    return ops.log(ops.cumsum(ops.exp(risk))) - risk


def garch(ops, w, x):
    def day(state, shock):
        variance = ops.exp(w[0]) + ops.sigmoid(w[1]) * (0.2 * shock**2 + state[0])
        return variance, ops.log(state[0]) + shock**2 / state[0]

    return ops.scan(day, x, (ops.constant(1), ops.constant(0)))[1]


def item_response(ops, w, x):
    ability, item = ops.lookup(w[0], x[:, 0]), ops.lookup(w[1], x[:, 1])
    return ops.exp(item[:, 0]) * (ability[:, 0] - item[:, 1])


def contrastive(ops, w, x):
    a, b = (deep(ops, w, view) for view in (x[:, :16], x[:, 16:]))
    a, b = (z * (ops.row_sums(z**2)[:, None] + 1e-6) ** -0.5 for z in (a, b))
    return ops.logsumexp(5 * a @ ops.transpose(b)) - 5 * ops.row_sums(a * b)


def embedding(ops, w, x):
    """t-SNE, with `x` for the neighbours' affinities."""
    gaps = sum((w[0][:, None, at] - w[0][None, :, at]) ** 2 for at in range(2))
    return ops.mean(x**2 * ops.log(1 + gaps)) + ops.log(ops.mean(1 / (1 + gaps)))


def neural_ode(ops, w, x):
    def midpoint(state, _):
        return (state[0] + 0.1 * deep(ops, w, state[0] + 0.05 * deep(ops, w, state[0])),)

    return ops.scan(midpoint, ops.constant(np.zeros(20)), (x,))[0][-1]


def gradient_penalty(ops, w, x):
    score, slopes, _ = ops.derivatives(lambda x: deep(ops, w, x), x)
    return score[:, 0] + 10 * (ops.row_sums(slopes**2) ** 0.5 - 1) ** 2


def case(model, shapes, x, loss=mean, y=None, **more):
    return Case(model, loss, shapes, x, y or x[:1], **ADAM, **more)


SCRIPTS = {
    "variational autoencoder": (
        5000,
        case(variational, layers(40, 64, 8) + layers(4, 64, 40), (100, 44)),
    ),
    "normalising flow": (5000, case(flow, layers(1, 32, 2) * 6, (256, 2))),
    "factorisation machine": (
        5000,
        case(factorisation_machine, ((60,), (60, 8)), (512, 60), squared),
    ),
    "Cox regression": (2000, case(cox, ((12,),), (20_000, 12))),
    "GARCH": (1000, case(garch, ((), ()), (2500,))),
    "item response": (
        1000,
        case(
            item_response, ((500, 1), (500, 2)), (50_000, 2), logistic, labels=True, whole=(500, 0)
        ),
    ),
    "contrastive learning": (3000, case(contrastive, layers(16, 64, 16), (256, 32))),
    "t-SNE": (1000, case(embedding, ((600, 2),), (600, 600))),
    "neural ODE": (2000, stack_of(neural_ode, squared, 64, 2, 50, 2, **ADAM)),
    "critic with a gradient penalty": (
        3000,
        stack_of(gradient_penalty, mean, 128, 2, 64, 64, 1, **ADAM),
    ),
}


def script(name, runner):
    """The parameters after five steps, which all the libraries must agree on."""
    steps, chosen = SCRIPTS[name]
    step, result = RUNNERS[runner][1](chosen, *chosen.arrays())
    for at in range(steps):
        step()
        if at == 4:
            reached = np.asarray(result()[0]).ravel()[:20].tolist()
    result()
    return reached


if __name__ == "__main__" and sys.argv[1:]:
    print(json.dumps(script(*sys.argv[1:])))
elif __name__ == "__main__":
    peers = [x for x in ("JAX", "PyTorch") if importlib.util.find_spec(RUNNERS[x][0])]
    print(f"| Script | Steps | minigraph, s | {', s | '.join(peers)}, s | Ratio |")
    print("| --- " * (len(peers) + 4) + "|")
    for name, (steps, _) in SCRIPTS.items():
        # PyTorch takes minutes over a loop of thousands of scalar steps.
        runners = [x for x in ("run", *peers) if (name, x) != ("GARCH", "PyTorch")]
        times, said = zip(*(process_output(__file__, name, runner) for runner in runners))
        for other in said[1:]:
            np.testing.assert_allclose(json.loads(other), json.loads(said[0]), 2e-3, 2e-4)
        cells = [f"{x:.2f}" for x in times] + [""] * (len(peers) + 1 - len(times))
        print(
            f"| {name} | {steps:,} | {' | '.join(cells)} | {min(times[1:]) / times[0]:.1f} |",
            flush=True,
        )
