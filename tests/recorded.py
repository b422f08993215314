"""Four rows with every kind of cell, and their intervals written out by hand."""

import functools

import numpy as np
import pandas as pd
from reference import latent, pooled

import bnp_models as bnp
from bnp_models.data.columns import Recording

INF, DRAWS = np.inf, 200_000
TYPES = {"mark": "real", "dose": "positive"}
DOSE = Recording(0.5, 0.0, 4.0, (0.0,))
DOSES = {0: (-INF, 0.25), 1.5: (1.25, 1.75), "<1": (-INF, 0.75), 4: (3.75, INF), 2: (1.75, 2.25)}
MARKS = {
    "scale": (
        Recording(0.0, 1.0, 3.0, (), (1.0, 2.0, 3.0), (1.5, 2.4)),
        {1: (-INF, 1.5), 2: (1.5, 2.4), 3: (2.4, INF)},
    ),
    "exact": (Recording(0.0, -9.0, 9.0), {each: (each, each) for each in (1, 2, 3)}),
}
FRAME = pd.DataFrame({"mark": [1, np.nan, 2, 3], "dose": [0, 1.5, "<1", 4]})
WARP = {"low": [-INF, -0.25], "high": [INF, INF], "centre": [2.0, 1.5], "spread": [1.0, 1.2]}
COMMON, BENDS = {"mean": [2.0, 1.2], "kappa": 0.5}, (1.5, 0.8)
STUDENT = {"pooling": 2.0, "df": 4.0, "covariance": np.array([[0.5, 0.35], [0.35, 0.6]])}
NORMAL = {"shape": 2.0, "scale": [0.6, 0.7]}


def record_by_hand(monkeypatch, kind="scale"):
    """Make the factories take these recordings, and a flat prior on the spike's share."""
    from bnp_models.families.spikes import Spikes
    from bnp_models.models.mixture import bases

    given = {"mark": MARKS[kind][0], "dose": DOSE}
    monkeypatch.setattr(
        bases, "with_recording", lambda c, *_, **__: c._replace(recording=given[c.name])
    )
    monkeypatch.setattr(Spikes, "defaults_for", lambda *_: {"concentration": 1.0})


def base(correlated, bend=BENDS):
    family = bnp.PooledStudentT(correlated=correlated).for_columns((), np.empty((0, 0)), False)
    return [
        type(family)(
            **COMMON, **(STUDENT if correlated else NORMAL), bend=bend, **WARP, intervals=True
        )
    ]


@functools.cache
def atoms(correlated, draws=DRAWS):
    if correlated:
        return latent.draw_atoms(**COMMON, **STUDENT, draws=draws)
    return latent.draw_independent_atoms(**COMMON, **NORMAL, draws=draws)


def _bent(ends, j, bend):
    warp = [each[j] for each in WARP.values()]
    found = [pooled.transform(end, bend, *warp) if np.isfinite(end) else (end, 1) for end in ends]
    return [value for value, _ in found], found[0][1] if ends[0] == ends[1] else 1.0


def likelihood(drawn, row, mark, dose, kind="scale", bends=BENDS):
    """Return a row's probability under each atom, and the part that is not the spike's."""
    first, slope = (None, 1.0) if pd.isna(mark) else _bent(MARKS[kind][1][mark], 0, bends[0])
    second = None if pd.isna(dose) else _bent(DOSES[dose], 1, bends[1])[0]
    return slope * np.array(latent.likelihood(drawn, row, first, second, dose in (0, "<1")))


@functools.cache
def table(correlated, kind="scale", bends=BENDS, draws=DRAWS):
    """Return `likelihood` of each row of `FRAME`."""
    drawn = atoms(correlated, draws)
    return np.array([likelihood(drawn, *row, kind, bends) for row in FRAME.itertuples()])
