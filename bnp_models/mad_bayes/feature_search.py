"""Good starts for BP-means, found on rows that fit in memory.

Features are added one at a time, each from a row chosen as k-means++ would choose it, in
proportion to its squared residual. Each such run is followed by a few that start from that many
random features, which reach optima that no greedy order does. The best runs are then polished.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from bnp_models._jit import compiled
from bnp_models._jit.vector_math import add_multiple, dot
from bnp_models.mad_bayes.encoding import encode, solve_independent, totals
from bnp_models.mad_bayes.occ import too_small
from bnp_models.mad_bayes.rows import thread_map

MOST_ALTERNATIONS = 30
PATIENCE = 10  # A new feature is given up once it would not pay after this many like alternations.
RUNS_PER_TASK = 5
POLISH_CELLS = 150_000  # Shared out as rounds per feature, between 3 and 15.
LONGEST_PATH = 16


@compiled
def _alternate(x: np.ndarray, features: np.ndarray, goal: float) -> tuple[np.ndarray, float]:
    """Alternate rows and least squares. Return independent features and their sum of squares.

    It stops early if that sum falls too slowly to reach the `goal`.
    """
    best, least = features, np.inf
    for _ in range(MOST_ALTERNATIONS if len(features) <= LONGEST_PATH else 4):
        gram, cross, squares, _ = totals(x, encode(x, features), features, np.inf)
        for j in range(len(gram)):
            for k in range(len(gram)):
                add_multiple(cross[j], gram[j, k], features[k])
        kept, solved = solve_independent(gram, cross)
        following = _select(solved, kept)
        if squares < least or len(features) < len(best):
            stalled = squares > (1 - 1e-6) * least or squares - goal > PATIENCE * (least - squares)
            best, least = features, squares
            if not stalled or len(following) < len(features):
                features = following
                continue
        break
    return best, least


@compiled
def _select(features: np.ndarray, kept: np.ndarray) -> np.ndarray:
    chosen, n = np.zeros(features.shape), 0
    for k in range(len(kept)):
        if kept[k]:
            add_multiple(chosen[n], 1.0, features[k])
            n += 1
    return chosen[:n]


@compiled
def _grow(
    rng: np.random.Generator, x: np.ndarray, features: np.ndarray, goal: float
) -> tuple[np.ndarray, float]:
    """Add one feature, from a row's residual, and alternate."""
    z, longer = encode(x, features), np.zeros((len(features) + 1, x.shape[1]))
    for k in range(len(features)):
        add_multiple(longer[k], 1.0, features[k])
    residual, total = np.empty(x.shape[1]), 0.0
    for row in range(len(x)):
        for j in range(len(residual)):
            residual[j] = x[row, j]
        for k in range(len(features)):
            add_multiple(residual, -z[row, k], features[k])
        weight = dot(residual, residual)
        total += weight
        if rng.random() * total < weight:  # Reservoir sampling.
            for j in range(len(residual)):
                longer[-1, j] = residual[j]
    return _alternate(x, longer, goal)


@compiled
def _build(
    rng: np.random.Generator, x: np.ndarray, features: np.ndarray, penalty: float, most: int
) -> tuple[np.ndarray, float]:
    """Add features, up to `most`, until two tries in a row fail to lower the objective."""
    (features, squares), failures = _alternate(x, features, np.inf), 0
    while len(features) < most and failures < 2:
        longer, fewer = _grow(rng, x, features, squares - penalty)
        if fewer + penalty * len(longer) < (1 - 1e-12) * (squares + penalty * len(features)):
            features, squares, failures = longer, fewer, 0
        else:
            failures += 1
    return features, squares + penalty * len(features)


def _polish(
    rng: np.random.Generator,
    x: np.ndarray,
    run: tuple[np.ndarray, float],
    penalty: float,
    most: int,
    effort: int,
) -> tuple[np.ndarray, float]:
    """Delete a few features, or fold one into another, and build again. Keep what helps."""
    for _ in range(effort * len(run[0]) if len(run[0]) <= LONGEST_PATH else 4):
        if not len(run[0]):
            break
        start, (j, k, *others) = run[0].copy(), rng.integers(len(run[0]), size=4)
        if rng.random() < 0.3:
            start[j] += rng.choice((-1, 1)) * start[k]
        start = np.delete(start, [k, *others][: 1 + rng.integers(3)], axis=0)
        run = min(run, _build(rng, x, start, penalty, most), key=lambda each: each[1])
    return run


class Sample:
    """Rows in as few columns as hold them exactly, which makes wide data cheap."""

    def __init__(self, x: np.ndarray) -> None:
        x, self.basis = x.astype(float), None
        if x.shape[1] > len(x):
            self.basis, triangle = np.linalg.qr(x.T)
            x = triangle.T
        self.x, self.empty = np.ascontiguousarray(x), np.empty((0, x.shape[1]))

    def _random_start(self, rng: np.random.Generator, n_features: int) -> np.ndarray:
        z = rng.integers(2, size=(len(self.x), n_features)).astype(float)
        return solve_independent(z.T @ z, z.T @ self.x)[1]

    def search(
        self,
        rng: np.random.Generator,
        penalty: float,
        most: int,
        n_init: int,
        n_threads: int | None,
    ) -> np.ndarray:
        """Return the best features found. With no penalty there are `most`, if the data allow."""

        def runs(task: tuple[np.random.Generator, int]) -> tuple[np.ndarray, float]:
            found: list[tuple[np.ndarray, float]] = []
            for _ in range(task[1]):
                start = self._random_start(task[0], len(found[0][0])) if found else self.empty
                found.append(_build(task[0], self.x, start, penalty, most + (penalty > 0)))
                if len(found[-1][0]) > most:
                    raise too_small(penalty, most, "features")
                if len(found[-1][0]) > LONGEST_PATH:  # Such runs are slow, and differ little.
                    break
            return min(found, key=lambda run: run[1])

        counts = np.diff([*range(0, n_init, RUNS_PER_TASK), n_init])
        tasks = list(zip(rng.spawn(len(counts)), counts, strict=True))
        best = sorted(thread_map(runs, tasks, n_threads), key=lambda run: run[1])[:4]
        effort = int(np.clip(min(POLISH_CELLS // self.x.size, 2 * n_init), 3, 15))
        tasks = list(zip(rng.spawn(len(best)), best, strict=True))
        best = thread_map(
            lambda t: _polish(t[0], self.x, t[1], penalty, most, effort), tasks, n_threads
        )
        features = min(best, key=lambda run: run[1])[0]
        return features if self.basis is None else features @ self.basis.T

    def choose_penalty(
        self, rng: np.random.Generator, longest: int = LONGEST_PATH
    ) -> tuple[float, float]:
        """Return a penalty in the widest gap between features' gains, and what noise would gain.

        The second is somewhat more than one feature gains from noise as large as the residuals.
        """
        x, longest = self.x, min(longest, max(len(self.x) // 4, 2), self.x.shape[1] + 3)
        features, squares = self.empty, [float(np.sum(x**2))]
        for n in range(1, longest + 1):
            runs = [_build(rng, x, start, 0.0, n) for start in 3 * [features, self.empty]]
            features, least = min(runs, key=lambda run: run[1])
            if n <= 8:
                features, least = _polish(rng, x, (features, least), 0.0, n, 5)
            squares.append(min(least, squares[-1]))
        floor = 1e-9 * len(x) * x.var(0).sum() + 1e-20 * squares[0] or 1.0
        # The gains that some penalty would choose between: slopes of the lower convex hull.
        gains = np.maximum(isotonic_regression(-np.diff(squares), increasing=False).x, floor)
        gaps = gains[:-1] / gains[1:]
        # The first feature often just carries the mean, so its gap counts only if no other does.
        k = 1 + np.argmax(gaps[1:]) if gaps[1:].max(initial=0) > 2 else np.argmax(gaps)
        noise = squares[k + 1] / x.shape[1] * (1 + np.sqrt(x.shape[1] / len(x))) ** 2
        return float(np.sqrt(gains[k] * gains[k + 1])), float(noise)
