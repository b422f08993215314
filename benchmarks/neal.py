"""A plain Algorithm 8 (Neal 2000) for the Student-t case, sharing no code with the package.

It settles which of ours and NIMBLE's has the right posterior. With `keep` false it redraws the atom
of a row that sits alone, as NIMBLE 1.4.1 does.
"""

import common  # isort: skip

import math

import numba
import numpy as np
from own_likelihood import SEEDS, student

SLOTS = 24


@numba.njit
def log_t(r, nu):
    constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu) / 2
    return constant * len(r) - (nu + 1) / 2 * np.log1p(r**2 / nu).sum()


@numba.njit
def accept(rng, log_ratio):
    return log_ratio > -rng.standard_exponential()


@numba.njit
def reseat(rng, y, z, sizes, centre, scale, nu, c, keep):
    weights = np.empty(SLOTS)
    for i in range(len(y)):
        sizes[z[i]] -= 1
        new = z[i] if sizes[z[i]] == 0 else sizes.argmin()
        if sizes[new] == 0 and not (keep and new == z[i]):
            centre[new], scale[new] = rng.normal(0, 10), rng.lognormal(0, 0.5)
        total = 0.0
        for k in range(SLOTS):
            if sizes[k] or k == new:
                fit = (1 + ((y[i] - centre[k]) / scale[k]) ** 2 / nu) ** (-(nu + 1) / 2)
                total += (sizes[k] or c) * fit / scale[k]
            weights[k] = total
        z[i] = np.searchsorted(weights, rng.random() * total, side="right")
        sizes[z[i]] += 1


@numba.njit
def update_atom(rng, y, centre, scale, nu):
    """Given each row's gamma weight, the centre is conjugate and the scale is cheap."""
    u = np.array([rng.gamma((nu + 1) / 2, 2 / (nu + ((v - centre) / scale) ** 2)) for v in y])
    precision = u.sum() / scale**2 + 0.01
    centre = rng.normal((u * y).sum() / scale**2 / precision, precision**-0.5)
    squares = (u * (y - centre) ** 2).sum()
    for _ in range(4):
        other = scale * math.exp(rng.normal(0, 1.5 / math.sqrt(2 * len(y) + 4)))
        ratio = len(y) * math.log(scale / other) + squares / 2 * (scale**-2 - other**-2)
        ratio += 2 * (math.log(scale) ** 2 - math.log(other) ** 2)
        scale = other if accept(rng, ratio) else scale
    return centre, scale


@numba.njit
def run(rng, y, z, keep, n_draws):
    centre, scale, sizes = np.zeros(SLOTS), np.ones(SLOTS), np.bincount(z, minlength=SLOTS)
    centre[0], centre[2], nu, c, counts = -8.0, 9.0, 4.0, 1.0, np.empty(n_draws)
    for draw in range(n_draws):
        reseat(rng, y, z, sizes, centre, scale, nu, c, keep)
        for k in np.flatnonzero(sizes):
            centre[k], scale[k] = update_atom(rng, y[z == k], centre[k], scale[k], nu)
        counts[draw], r = np.count_nonzero(sizes), (y - centre[z]) / scale[z]
        for _ in range(3):
            other = nu * rng.lognormal(0, 0.4)
            ratio = 2 * math.log(other / nu) - 0.2 * (other - nu) + log_t(r, other) - log_t(r, nu)
            nu = other if accept(rng, ratio) else nu
            other = c * rng.lognormal(0, 0.8)
            ratio = (counts[draw] + 1) * math.log(other / c) - other + c - math.lgamma(c)
            ratio += math.lgamma(other) - math.lgamma(other + len(y)) + math.lgamma(c + len(y))
            c = other if accept(rng, ratio) else c
    return counts


if __name__ == "__main__":
    model, truth, _ = student(np.random.default_rng(SEEDS[0]))
    y = model.rvs_to_values[model["y"]].eval()
    for keep in (True, False):
        means = (
            run(np.random.default_rng(1), y, truth.copy(), keep, 200_000).reshape(20, -1).mean(1)
        )
        error = means.std() / len(means) ** 0.5
        common.report(f"Clusters, with keep={keep}", f"{means.mean():.2f} ± {error:.2f}")
