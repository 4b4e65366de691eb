"""A fast and a slow decay, told apart from noisy measurements, with error bars."""

import numpy as np

import minigraph as mg
from minigraph.models import CurveFit, plots


def two_decays(t, fast, fast_time, slow, slow_time):
    return fast * mg.exp(-t / fast_time) + slow * mg.exp(-t / slow_time)


t = np.linspace(0, 20, 120)
signal = 5 * np.exp(-t / 0.8) + 2 * np.exp(-t / 7) + np.random.default_rng(0).normal(0, 0.05, 120)

model = CurveFit(two_decays, p0=[1, 1, 1, 10]).fit({"t": t}, signal)
print(model.summary())
plots.report(model, t, signal, "decay.png")
print("Wrote decay.png")
