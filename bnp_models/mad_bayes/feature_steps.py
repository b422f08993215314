"""The passes of BP-means, which minimises  ||X - ZA||^2 + penalty * K."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from bnp_models.mad_bayes.encoding import encode, solve_independent, take_or_open, totals
from bnp_models.mad_bayes.occ import too_small


class FeaturePass:
    """One pass: a row takes its best features, and opens one if its residual is too large.

    Before it does, it is offered the features that earlier rows opened in this pass, in order.
    """

    def __init__(
        self,
        features: np.ndarray,
        penalty: float,
        most: int,
        may_open: bool = True,
        dtype: DTypeLike = float,
    ) -> None:
        self.components, self.penalty, self.most, self.dtype = features, penalty, most, dtype
        self.reach, self.opened = penalty if may_open else np.inf, 0
        self.gram, self.cross = np.zeros((len(features),) * 2), np.zeros(features.shape)
        self.squares = 0.0

    def work(self, block: int) -> tuple[Any, ...]:
        return self.components, self.opened, self.reach

    @staticmethod
    def assign(x: np.ndarray, *arguments: Any) -> tuple[Any, ...]:
        features, opened, reach = arguments
        n_old = len(features) - opened
        z = np.pad(encode(x, features[:n_old]), [(0, 0), (0, opened)])
        if opened:
            take_or_open(x - z @ features, z, features, n_old, len(features), reach)
        *sums, far = totals(x, z, features, reach)
        return *sums, (x[far], z[far])

    def _add(self, gram: np.ndarray, cross: np.ndarray, squares: float) -> None:
        self.gram += gram
        self.cross += cross
        self.squares += squares

    def accept(self, results: list[tuple[Any, ...]]) -> None:
        for *sums, _ in results:
            self._add(*sums)
        x, z = map(np.concatenate, zip(*(result[-1] for result in results), strict=True))
        if not len(x):
            return
        n_old, residuals = len(self.components), x - z @ self.components
        room = (0, min(len(x), self.most - n_old))
        features, z = np.pad(self.components, [room, (0, 0)]), np.pad(z, [(0, 0), room])
        n = take_or_open(residuals, z, features, n_old, n_old, self.penalty) if room[1] > 0 else -1
        if n < 0:
            raise too_small(self.penalty, self.most, "features")
        self.components, self.opened, new = features[:n], self.opened + n - n_old, (0, n - n_old)
        self.gram, self.cross = np.pad(self.gram, new), np.pad(self.cross, [new, (0, 0)])
        self._add(*totals(x, np.ascontiguousarray(z[:, :n]), self.components, np.inf)[:3])

    def objective(self) -> float:
        return self.squares + self.penalty * np.count_nonzero(np.diag(self.gram))

    def improved(self) -> np.ndarray:
        """Solve for the features, without those that are redundant or not worth their penalty.

        Dropping one of two features that nearly coincide lets the other absorb it: a merge.
        """
        gram, right = self.gram, self.cross + self.gram @ self.components
        kept = solve_independent(gram, right)[0]
        while kept.any():
            inverse = np.linalg.inv(gram[np.ix_(kept, kept)])
            features = inverse @ right[kept]
            worth = (features**2).sum(1) / np.diag(inverse)
            if worth.min() >= self.penalty:
                return features.astype(self.dtype).astype(float)
            kept[np.flatnonzero(kept)[np.argmin(worth)]] = False
        return self.components[:0]
