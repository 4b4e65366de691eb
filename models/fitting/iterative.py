"""Solvers that walk to the minimum from zero, for watching how training goes.

Standard errors need the factorisation in `least_squares` anyway, and it says how curved the loss
is and how far any point is from the bottom. So the rate is known to be safe, and "converged" means
near the answer, not merely slow.
"""

from collections.abc import Callable

import numpy as np

import minigraph as mg

from .checks import EPSILON, Array
from .data import Data
from .least_squares import LeastSquares
from .objective import Objective
from .settings import MAX_HISTORY, Settings

_SGD_BATCH = 32
# Progress is judged after each stage of steps, and a stage's results are held in memory.
_FIRST_STAGE, _STEPS_A_CALL = 32, 20_000

# Given a number of epochs and a rate, the parameters after each epoch and the loss that the graph
# computed for them. A search may stop early.
Advance = Callable[[int, float], tuple[Array, Array]]


class Training:
    """Trains at once. `path` and `losses` then hold the start, and the state after each epoch."""

    def __init__(self, data: Data, best: LeastSquares, settings: Settings) -> None:
        self.data, self.best, self.settings, self.rows = data, best, settings, len(data.y)
        basis, searching = best.basis, settings.solver == "coordinate"
        batch = settings.batch_size or (_SGD_BATCH if settings.solver == "sgd" else self.rows)
        self.batch = self.rows if searching else min(batch, self.rows)
        self.batches = -(-self.rows // self.batch)

        # Training sees each term with mean 0 and variance 1. R holds both, for the intercept's
        # column of ones comes first.
        self.means, self.spreads = np.zeros(basis.size), np.ones(basis.size)
        if settings.standardize:
            skip = int(basis.intercept)
            self.means[skip:] = best.triangle[0, skip:] / best.triangle[0, 0] if skip else 0
            norms = np.linalg.norm(best.triangle[skip:, skip:], axis=0)
            self.spreads[skip:] = norms / np.sqrt(self.rows)
            self.spreads[np.linalg.norm(best.inverse, axis=1) * self.spreads < EPSILON] = np.inf
        self.triangle = self._standardized(best.triangle) / np.sqrt(self.rows)
        """R, such that 2 R'R is the Hessian of the loss."""
        self.curvature = 2 * float(np.linalg.norm(self.triangle, 2)) ** 2 or 1.0

        # Training does not change the terms, so they are computed once and then fed.
        self.terms = np.ascontiguousarray(self._standardized(basis.terms(data.X[:])))
        penalty = None if best.penalty is None else self._standardized(best.penalty)
        self.objective = Objective(None, np.zeros(basis.size), data.weights is not None, penalty)
        self.feeds = self.objective.feeds(self.terms, data)
        self._inputs = [self.objective.parameters, *self.feeds]
        with mg.Session(graph=self.objective.graph) as session:
            self._loss = session.make_callable(self.objective.loss, self._inputs)
            self._train(self._search(session) if searching else self._descent(session))

    def _standardized(self, terms: Array) -> Array:
        return np.asarray((terms - terms[:, :1] * self.means) / self.spreads)

    def _losses(self, points: Array) -> Array:
        return np.array([self._loss(point, *self.feeds.values()) for point in points])

    def _train(self, advance: Advance) -> None:
        best, settings, y = self.best, self.settings, self.data.y
        size = float(self.data.mean(y**2)) ** 0.5
        usual = 1e-9 if self.batch == self.rows else 1e-3
        tolerance = usual if isinstance(settings.tol, str | None) else settings.tol
        goal = tolerance * np.std(y) + 64 * EPSILON * size
        path = [np.zeros((1, best.basis.size))]
        distances, losses = [self._distances(path[0])], [self._losses(path[0])]
        affordable = 2e9 / (self.terms.size + 500 * self.batches)
        most = int(np.clip(affordable, 1000, min(100_000, MAX_HISTORY // best.basis.size)))
        left = most if settings.epochs is None else settings.epochs
        rate = settings.learning_rate or self._safe_rate(size)
        steps, longest = _FIRST_STAGE, max(1, _STEPS_A_CALL // self.batches)

        while left and (settings.tol is None or distances[-1][-1] > goal):
            before, wanted = distances[-1][-1], min(-(-steps // self.batches), longest, left)
            try:
                points, new_losses = advance(wanted, rate)
            except mg.DivergenceError:
                raise self._diverged(rate) from None
            if len(points):
                points = points / self.spreads
                points[:, 0] -= points @ self.means
                losses.append(new_losses)
                path.append(points)
                distances.append(self._distances(points))
                left -= len(points)
            # Stable descent on all the rows never goes uphill. Noisy steps may, but not far.
            steady = self.batch == self.rows and settings.solver != "adam"
            if not distances[-1][-1] <= (distances[0][0] + goal) * (1 if steady else 1e4):
                raise self._diverged(rate)

            if len(points) < wanted:  # No move of this length helps.
                if settings.learning_rate or rate < EPSILON * size:
                    break
                rate /= 2
            elif settings.learning_rate or settings.solver == "gd":
                steps = min(2 * steps, _STEPS_A_CALL)
            elif distances[-1][-1] >= before:
                # Shorter steps jitter less, and need a longer stage to show whether they gain.
                rate, steps = rate / 2, 2 * steps

        distance = np.concatenate(distances)
        arrived = np.flatnonzero(distance <= goal)
        end = arrived[0] + 1 if arrived.size and settings.tol is not None else len(distance)
        self.path = best.least_norm(np.concatenate(path)[:end].T).T
        self.losses = np.concatenate(losses)[:end]
        self.mse = max(0.0, float(self.losses[-1] - best.penalty_at(self.path[-1])))
        self.converged = bool(distance[end - 1] <= goal)
        self.warnings = []
        if not self.converged and settings.tol is not None and settings.epochs != 0:
            self.warnings.append(
                f"The solver {settings.solver!r} stopped short after {end - 1:,} epochs: its "
                f"predictions are {distance[-1]:.3g} (RMS) from the best fit's. Use the default "
                "solver, or more epochs or another learning_rate."
            )

    def _distances(self, points: Array) -> Array:
        """The root of each point's excess loss: the RMS distance from the best predictions."""
        offsets = (points - self.best.parameters) @ self.best.triangle.T
        return np.asarray(np.linalg.norm(offsets, axis=1) / np.sqrt(self.rows))

    def _safe_rate(self, size_of_y: float) -> float:
        if self.settings.solver in ("adam", "coordinate"):
            # Their steps are as long as the rate, whatever the gradient.
            return float(0.1 * size_of_y / np.sqrt(self.curvature / 2))
        if self.batch == self.rows:
            return 1 / self.curvature
        # A batch can be more curved than the whole, by as much as its most extreme row.
        squares = np.einsum("i,ij,ij->i", self.data.relative_weights, self.terms, self.terms)
        return float(1 / (self.curvature + 2 * squares.max() / self.batch))

    def _diverged(self, rate: float) -> mg.DivergenceError:
        return mg.DivergenceError(
            f"Training diverged at learning_rate={rate:g}. On these data, gradient descent is "
            f"stable only below {2 / self.curvature:.6g}, and small batches need less. Leave "
            "learning_rate out to have a safe one picked."
        )

    def _descent(self, session: mg.Session) -> Advance:
        objective, settings = self.objective, self.settings
        with objective.graph.as_default():
            rate = mg.placeholder(mg.float64, [], name="rate")
            optimizer: mg.train.Optimizer = mg.train.GradientDescentOptimizer(rate)
            if settings.solver == "adam":
                # Adam's epsilon is in the units of the gradient, which are those of y.
                size = float(abs(self.data.y).max()) or 1.0
                optimizer = mg.train.AdamOptimizer(rate, epsilon=1e-8 * min(size, 1.0))
            train = optimizer.minimize(objective.loss)
            session.run(mg.global_variables_initializer())
        seeds = np.random.default_rng(settings.seed)

        def advance(epochs: int, learning_rate: float) -> tuple[Array, Array]:
            # One epoch may have millions of steps, and only its end is wanted.
            fetches = [train, objective.parameters, objective.loss] if epochs > 1 else [train]
            results = session.run_epochs(
                fetches,
                self.feeds,
                epochs=epochs,
                batch_size=self.batch,
                shuffle=settings.shuffle and self.batches > 1,
                seed=int(seeds.integers(2**63)),
                feed_dict={rate: learning_rate},
                progress=False,
            )
            ends = slice(self.batches - 1, None, self.batches)
            points = results[1][ends] if epochs > 1 else session.run(objective.parameters)[None]
            if epochs > 1 and self.batches == 1:
                # A step on all the rows begins by computing the loss where the last one ended.
                return points, np.append(results[2][1:], self._losses(points[-1:]))
            return points, self._losses(points)

        return advance

    def _search(self, session: mg.Session) -> Advance:
        """Each epoch is one move: a parameter goes up or down by the step, if that lowers the loss.

        A quadratic changes by step * slope + step**2 * curvature, so one gradient rates them all.
        """
        objective, basis = self.objective, self.best.basis
        evaluate = session.make_callable([objective.loss, objective.gradient], self._inputs)
        # The moves in order: each coefficient up and down, and then the intercept.
        axes = np.repeat(np.roll(np.arange(basis.size), -int(basis.intercept)), 2)
        signs = np.tile([1.0, -1.0], basis.size)
        curvatures = np.sum(self.triangle**2, axis=0)[axes]
        point, first = np.zeros(basis.size), self.settings.search == "first"

        def advance(moves: int, step: float) -> tuple[Array, Array]:
            points, losses = np.empty((moves, basis.size)), np.empty(moves)
            _, gradient = evaluate(point, *self.feeds.values())
            for made in range(moves):
                changes = signs * gradient[axes] + step * curvatures
                # A tie, give or take rounding, is no gain: it would be undone by the next move.
                helps = changes < -1e-9 * step * curvatures
                if not helps.any():
                    return points[:made], losses[:made]
                move = helps.argmax() if first else changes.argmin()
                point[axes[move]] += signs[move] * step
                points[made] = point
                losses[made], gradient = evaluate(point, *self.feeds.values())
            return points, losses

        return advance
