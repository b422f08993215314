"""Among feature sets that fit equally well, choose the plainest.

"Table with a banknote" and "table without" span the same fits as "table" and "banknote". Two
features that no row holds together, or of which one implies the other, can be rewritten like that
while Z stays binary. Z'Z shows which pairs those are, so a sample of the rows is enough.
"""

import itertools

import numpy as np

from bnp_models.mad_bayes.encoding import encode

TINY = 1e-300  # Keeps a divisor positive.


class _Basis:
    """Features and their Z'Z, under rewritings of Z that leave the product ZA as it is."""

    def __init__(self, features: np.ndarray, gram: np.ndarray) -> None:
        self.features, self.gram = features, gram

    def rewritten(self, j: int, weights: np.ndarray) -> "_Basis":
        """Replace column j of Z by ``Z @ weights``."""
        change = np.eye(len(weights))
        change[:, j] = weights
        gram = np.round(change.T @ self.gram @ change)
        return _Basis(np.linalg.solve(change, self.features), gram)

    def length(self, base: int) -> float:
        """Return the summed length of the features, but for the `base`."""
        return sum(np.linalg.norm(a) for k, a in enumerate(self.features) if k != base)


def plainest(features: np.ndarray, gram: np.ndarray, n_rows: int, x: np.ndarray) -> np.ndarray:
    """Rewrite independent features as a base for all rows, if they imply one, and short others.

    `x` holds some of the `n_rows` rows.
    """
    basis, base, unit = _Basis(features, gram), -1, np.eye(len(features))
    if len(features) == 0:
        return features
    ones = np.linalg.solve(gram, np.diag(gram))
    if abs(ones @ np.diag(gram) - n_rows) < 1e-3:
        base = int(np.argmax(np.abs(ones)))
        basis = basis.rewritten(base, ones)
    shortened = True
    while shortened:
        shortened = False
        for j, k in itertools.permutations(set(range(len(features))) - {base}, 2):
            own, shared, other = basis.gram[j, j], basis.gram[j, k], basis.gram[k, k]
            options = [
                (shared == 0, unit[j] + unit[k]),
                (shared == other, unit[j] - unit[k]),
                (shared == own, unit[k] - unit[j]),
                (base >= 0 and own + other - shared == n_rows, unit[j] + unit[k] - unit[base]),
            ]
            for candidate in (basis.rewritten(j, w) for binary, w in options if binary):
                if candidate.length(base) < (1 - 1e-6) * basis.length(base):
                    basis, shortened = candidate, True
                    break
    if base >= 0:
        for j in _absences(basis, base, x):
            basis = basis.rewritten(j, unit[base] - unit[j])
    return basis.features[np.argsort(-np.diag(basis.gram), kind="stable")]


def _absences(basis: _Basis, base: int, x: np.ndarray) -> list[int]:
    """Guess which features are an object's absence. The fit itself cannot tell.

    The first clear sign decides. An object makes the base less uniform; rows that hold it scatter
    more; it is rarer than its absence; and it points the same way as the other objects.
    """
    features, n_rows = basis.features, basis.gram[base, base]
    z = encode(x, features)
    scatter, signs = ((x - z @ features) ** 2).sum(1), {}
    for j in (j for j in range(len(features)) if j != base):
        unevenness = np.var(features[base] + features[j]) - np.var(features[base])
        deviation = scatter.std() * z[:, j].std() * np.sqrt(len(x))
        signs[j] = [  # Each is scaled so that beyond 1 it is clear.
            2 * unevenness / max(np.var(features[j]), TINY),
            (z[:, j] - z[:, j].mean()) @ scatter / max(3 * deviation, 1e-9 * np.sum(x**2), TINY),
            (0.5 - basis.gram[j, j] / n_rows) * np.sqrt(n_rows),
        ]
    units = features / np.linalg.norm(features, axis=1, keepdims=True).clip(TINY)
    objects = sum(np.sign(_first_clear(own, 0)) * units[j] for j, own in signs.items())
    for j, own in signs.items():
        own.append(20 * np.sum(objects * units[j]))
    return [j for j, own in signs.items() if _first_clear(own, sum(own)) < 0]


def _first_clear(signs: list[float], otherwise: float) -> float:
    return next((sign for sign in signs if abs(sign) > 1), otherwise)
