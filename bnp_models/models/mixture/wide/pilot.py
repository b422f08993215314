"""A quick factor analysis, which says how many factors a table has and where chains start."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr
from sklearn.utils.extmath import randomized_svd

from bnp_models.models.mixture.wide.cells import Seen, bend_cells, in_chunks, start_cells
from bnp_models.models.mixture.wide.scores import information_of

LOG_BENDS = (0.0, -2.0, -1.0, -0.5, 0.5, 1.0, 2.0, 4.0)  # That are tried.
ROUNDS, ALTERNATIONS = 5, 4
WEAKEST = 1.5  # Of the eigenvalues that count, in the noise's variance.
LEAST_NOISE = 1e-6  # Of a column's variance.
FARTHEST = 6.0  # In standard deviations. A lone cell beyond it must not make a factor.
SMALLEST_SHARE, LEAST_GAIN = 0.08, 0.12  # Of a second group in one column, and its nats a row.


class Pilot(NamedTuple):
    """What was found."""

    scores: np.ndarray  # Factors by rows, with variance 1.
    noise_sd: np.ndarray
    strengths: np.ndarray  # The variance along each factor, over the noise's.


def pilot(
    seen: Seen, warps: np.ndarray, design: np.ndarray, bounds: tuple[int, int], may_bend: bool
) -> Pilot:
    """Find the factors, within `bounds` on their number. It changes the bends if it `may_bend`."""
    start_cells(seen, warps, y := np.empty((len(warps), design.shape[1])))
    if may_bend:  # Groups and batches skew a column too, and must not be taken for a bend.
        _straighten(
            seen, warps, y, np.vstack([design, _analyse(seen, y, design, 1, bounds[1], 2)[0]])
        )
    return _analyse(seen, y, design, *bounds, ROUNDS)


def _straighten(seen: Seen, warps: np.ndarray, y: np.ndarray, regressors: np.ndarray) -> None:
    """Give each column the bend under which its regression fits best, and `y` its values."""
    missing, basis = seen.missing(), np.linalg.qr(regressors.T)[0]
    for columns in in_chunks(np.arange(len(y)), y.shape[1]):
        gaps, fits = missing[columns], []
        for log_bend in LOG_BENDS:
            bent, bends = y[columns], warps[columns, 0] * np.exp(log_bend)
            fit = bend_cells(seen, columns, warps, bends, bent) - 2 * bool(log_bend) - log_bend**2
            squares = (_residuals(bent, gaps, basis) ** 2).sum(1) + LEAST_NOISE * warps[
                columns, 4
            ] ** 2
            fits.append(fit - (~gaps).sum(1) / 2 * np.log(squares))
        warps[columns, 0] *= np.exp(np.array(LOG_BENDS)[np.argmax(fits, axis=0)])
    start_cells(seen, warps, y)


def _residuals(cells: np.ndarray, gaps: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Regress each column on an orthonormal `basis`. A missing cell gets no residual."""
    for _ in range(6 if gaps.any() else 0):
        cells = np.where(gaps, cells @ basis @ basis.T, cells)
    return (cells - cells @ basis @ basis.T) * ~gaps


def _analyse(
    seen: Seen, y: np.ndarray, design: np.ndarray, least: int, most: int, rounds: int
) -> Pilot:
    """Find the factors of `y` that stand above its noise, once the `design` is regressed out.

    Each round divides the columns and the rows by their noise, as the last round left it.
    """
    (n_columns, n_rows), missing = y.shape, seen.missing()
    x, sd = _standardised(y, missing, design)
    free = max(n_rows - len(design), 2)
    edge, rng = max(largest_of_noise(free, n_columns), WEAKEST), np.random.default_rng(0)
    variance, row_noise = np.einsum("jn,jn->j", x, x, dtype=float) / free, np.ones(n_rows)
    noise, ceiling = np.maximum(variance, LEAST_NOISE), np.full(n_columns, np.inf)
    x /= np.sqrt(noise)[:, None]
    for turn in range(rounds):
        axes, sizes, scores = randomized_svd(x, min(most + 5, *x.shape), random_state=0)
        r = int(np.clip(np.sum(sizes**2 / free > edge), least, most))
        axes, sizes, scores = axes[:, :r], sizes[:r], scores[:r]
        if turn == rounds - 1:
            break
        by_column, by_row, loadings = np.zeros(n_columns), np.zeros(n_rows), axes * sizes
        if missing.any():
            loadings, scores = _without_gaps(
                x, missing, design / np.sqrt(row_noise), loadings, scores
            )
        room = np.maximum(1 - (axes**2).sum(1), 0.2) * np.maximum(free - r - missing.sum(1), 1)
        for columns in in_chunks(np.arange(n_columns), n_rows):
            gaps, fitted = missing[columns], loadings[columns] @ scores
            left = np.where(gaps, 0, x[columns] - fitted)
            by_column[columns] = (left**2).sum(1) / room[columns]
            if turn < 2:  # Such a column hides its groups from the correlations.
                whole = np.where(gaps, np.nan, left if turn else x[columns])
                within = _within_two_groups(whole * np.sqrt(row_noise), seen, columns)
                ceiling[columns] = np.minimum(ceiling[columns], within * noise[columns])
            if gaps.any():  # With noise of their own, filled cells add nothing to the spectrum.
                left += gaps * np.sqrt(by_column[columns, None]) * rng.standard_normal(gaps.shape)
                x[columns] = fitted + left
            by_row += (left**2).sum(0)
        new = np.clip(noise * by_column, LEAST_NOISE, np.maximum(ceiling, LEAST_NOISE))
        rows = (by_row / max(by_row.mean(), 1e-300) * (n_columns - r) + 10) / (n_columns - r + 10)
        rows = np.maximum(row_noise * rows, 0.5)
        x *= np.sqrt(noise / new)[:, None]
        x *= np.sqrt(row_noise / rows)
        noise, row_noise = new, rows
    scores = scores * np.sqrt(row_noise)
    scores = (scores - scores.mean(1, keepdims=True)) / (scores.std(1, keepdims=True) + 1e-12)
    noise_sd = sd * np.sqrt(noise)
    return Pilot(scores, noise_sd, np.maximum(sizes.astype(float) ** 2 / free - 1, WEAKEST - 1))


def _without_gaps(
    x: np.ndarray, missing: np.ndarray, design: np.ndarray, loadings: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Refit the factors to the seen cells alone, by alternating ridge regressions.

    The missing cells also biased the `design`'s fit, so what is left of that is taken off.
    """
    n, chunks, scale = len(design), in_chunks(np.arange(len(x)), x.shape[1]), x.shape[1] ** 0.5
    loadings, size = loadings / scale, len(scores)
    for _ in range(ALTERNATIONS):
        information, pull = np.tile(np.eye(size), (x.shape[1], 1, 1)), np.zeros((x.shape[1], size))
        for columns in chunks:
            information += information_of(1.0 * ~missing[columns].T, loadings[columns].T)
            pull += (x[columns] * ~missing[columns]).T @ loadings[columns]
        regressors = np.vstack([design, np.linalg.solve(information, pull[..., None])[..., 0].T])
        ridge = np.diag(1e-6 * (regressors**2).sum(1) + 1e-9)
        for columns in chunks:
            gram = information_of(1.0 * ~missing[columns], regressors) + ridge
            found = np.linalg.solve(
                gram, ((x[columns] * ~missing[columns]) @ regressors.T)[..., None]
            )
            x[columns], loadings[columns] = x[columns] - found[:, :n, 0] @ design, found[:, n:, 0]
    return loadings, regressors[n:]


def largest_of_noise(n_rows: int, n_columns: int) -> float:
    """Return an eigenvalue that independent noise seldom passes (Johnstone, 2001)."""
    root = n_rows**0.5 + n_columns**0.5
    return float(1.02 * root**2 + 2 * root * (n_rows**-0.5 + n_columns**-0.5) ** (1 / 3)) / n_rows


def _standardised(
    y: np.ndarray, missing: np.ndarray, design: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the residuals over their spread, with 0 for missing cells, and that spread."""
    basis, x, sd = np.linalg.qr(design.T)[0], np.empty(y.shape, np.float32), np.empty(len(y))
    for columns in in_chunks(np.arange(len(y)), y.shape[1]):
        gaps, cells = missing[columns], y[columns]
        left = _residuals(cells, gaps, basis)
        sd[columns] = np.sqrt((left**2).sum(1) / np.maximum((~gaps).sum(1), 1))
        sd[columns] *= sd[columns] > 1e-9 * np.abs(cells).max(1)  # A constant leaves only rounding.
        x[columns] = (left / np.where(sd[columns], sd[columns], np.inf)[:, None]).clip(
            -FARTHEST, FARTHEST
        )
    return x, sd


def _within_two_groups(x: np.ndarray, seen: Seen, columns: np.ndarray) -> np.ndarray:
    """Return the variance within the two groups of each column that clearly has two."""
    x, n = np.sort(x - np.nanmean(x, 1, keepdims=True), 1), (~np.isnan(x)).sum(1, keepdims=True)
    share = np.clip(np.arange(1, x.shape[1] + 1) / n, 1e-9, 1 - 1e-9)
    total = np.nanmean(x**2, 1, keepdims=True) + 1e-300
    within = np.maximum(total - (np.nancumsum(x, 1) / n) ** 2 / share / (1 - share), 1e-3 * total)
    gain = np.log(total / within) / 2 - entr(share) - entr(1 - share)
    gain[np.minimum(share, 1 - share) < SMALLEST_SHARE] = -np.inf
    best = np.arange(len(x)), gain.argmax(1)
    is_clear = (gain[best] - LEAST_GAIN) * n[:, 0] > np.log(len(seen.place))
    for at in np.flatnonzero(is_clear & seen.is_latent[columns]):
        codes = seen.codes[seen.place[columns[at]]]  # Tied cells are no group.
        is_clear[at] = np.bincount(codes[codes >= 0]).max() < n[at, 0] * 2 * SMALLEST_SHARE
    return np.where(is_clear, within[best], np.inf)
