"""The sticky HDP-HMM's factory."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bnp_models._pymc.builder import Builder, check_hyper
from bnp_models._pymc.counts import count_used
from bnp_models._pymc.labels import label_dtype
from bnp_models._pymc.remaking import remakeable
from bnp_models.data.arguments import ColumnTypes, Hyper, MissingCodes, TableLike, check_cap
from bnp_models.families.family import shape_of
from bnp_models.models.hmm.reading import read
from bnp_models.models.hmm.result import SequenceResult
from bnp_models.models.hmm.variables import SeriesRecipe, SeriesRV
from bnp_models.models.mixture import bases as measures
from bnp_models.models.mixture.bases import Base, Measures, add_bases, atom_names, describe_groups
from bnp_models.models.mixture.factory import BYTES_PER_DRAW, FEWEST_SLOTS, usual_slots
from bnp_models.models.mixture.variables import AtomRecipe
from bnp_models.moves.hyperpriors import GammaPrior, LogNormalPrior
from bnp_models.priors.sticky import SticksRV, StickyRV, sticks_law
from bnp_models.processes.sticky import in_order
from bnp_models.results.component import Arguments

PRIORS = {
    "concentration": GammaPrior(1, 1),
    "transition_concentration": LogNormalPrior(1.0, 2.0),
    "stickiness": LogNormalPrior(10.0, 3.0),
}
MOST_SLOTS = 1000  # The transition counts grow with their square.
LABELS_PER_CHAIN, FEWEST_DRAWS = 100_000_000, 100  # A long series gets fewer draws by default.


@remakeable
def hdp_hmm(
    data: TableLike,
    sequences: TableLike = None,
    *,
    concentration: Hyper = None,
    transition_concentration: Hyper = None,
    stickiness: Hyper = None,
    lags: int = 0,
    time: TableLike = None,
    base: Measures = None,
    max_clusters: int | None = None,
    types: ColumnTypes = None,
    missing: MissingCodes = None,
    name: str = "",
) -> pm.Model:
    """Build a hidden Markov model with no bound on its states, for rows that come in order.

    Each row is in one state, and the next row's state depends on it. Hyperparameters take a number,
    which fixes them, or a PyMC variable or ``.dist()``, which is then their prior.

    Parameters
    ----------
    data : array, pandas or polars frame, or xarray object
        As in `dp_mixture`, with a row for each step. Cells and whole rows may be missing.
    sequences : str, or a label for each row, optional
        The name of a column of `data`, which is then not modelled, or the labels themselves. Up to
        10,000 sequences share their states. They may differ in length, and their rows may be
        interleaved. Default: the rows are one sequence.
    concentration : optional
        Larger values favour more states. Default: learned under Gamma(1, 1).
    transition_concentration : optional
        Larger values make the next state depend less on the present one. Default: learned under
        a log-normal prior with median 1 and sigma 2.
    stickiness : optional
        The prior's extra weight on staying in a state, as a number of steps. It may be 0.
        Default: learned under a log-normal prior with median 10 and sigma 3.
    lags : int, default 0
        In each state, the numeric and ordered columns are a regression on this many earlier rows
        of them. There may be up to 40 such columns, and up to 120 columns times lags.
    time : str, or a number or date for each row, optional
        It is not modelled. It must rise within each sequence, and uneven steps get a warning.
        Default: the index, or any column of dates or with a name such as "year" or "step" that
        has no type in `types`.
    base, max_clusters, types, missing, name
        As in `dp_mixture`. With `lags`, the numeric columns' base is a `PooledStudentT`.

    Returns
    -------
    pymc.Model
        As from `dp_mixture`, with the states in ``z`` and their number in ``n_clusters``.
        `transitions` describes how they follow each other.

    References
    ----------
    Fox, Sudderth, Jordan and Willsky (2011). A sticky HDP-HMM with application to speaker
    diarization.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> [variable.name for variable in bnp.hdp_hmm(bnp.datasets.nile()).free_RVs][:5]
    ['concentration', 'transition_concentration', 'stickiness', 'sticks', 'z']
    """
    given = zip(PRIORS, (concentration, transition_concentration, stickiness), strict=True)
    hypers = {key: check_hyper(key, value, StickyRV.domains[key]) for key, value in given}
    table, bases, order = read(data, sequences, time, lags, base, types, missing)
    n_rows, cap = len(table.rows), _usual_slots(bases) if max_clusters is None else max_clusters
    if (slots := min(check_cap("max_clusters", cap), n_rows)) > MOST_SLOTS:
        raise ValueError(f"max_clusters is {cap:,}, and the limit for states is {MOST_SLOTS:,}.")
    keys = ["n_clusters", "sticks", "sequences", "time", *atom_names(bases)]
    builder = Builder("hdp_hmm", name, keys)
    row, cluster = builder.dim("row", table.rows), builder.dim("cluster", range(slots))
    parameters = [builder.hyper(key, PRIORS[key] if x is None else x) for key, x in hypers.items()]
    builder.constant("time", order.times.values, [row])
    inputs = {"sequences": builder.constant("sequences", order.codes.astype("int32"), [row])}
    sticks = SticksRV.create(sticks_law, {"rate": pt.constant(np.ones(slots))})
    parameters.insert(0, builder.add("sticks", sticks, [cluster]))
    op = StickyRV(n=n_rows, slots=slots, dtype=label_dtype(slots))
    inputs["z"] = builder.add("z", StickyRV.apply(inputs["sequences"], *parameters, op=op), [row])
    builder.deterministic("n_clusters", count_used(inputs["z"]))
    groups = add_bases(builder, bases, inputs, AtomRecipe, cluster, slots)
    series = SeriesRV.create(SeriesRecipe(groups, table.values), inputs)
    builder.observe(series, [row, builder.dim("column", table.names)], table.values)
    details = {
        "sequence_column": [order.column] if order.column else [],
        "time": order.times[1:],
    }
    draws = max(LABELS_PER_CHAIN // n_rows, FEWEST_DRAWS)
    return builder.finish(
        table,
        families=describe_groups(groups),
        slots=[slots],
        draws=draws if draws < 1000 else None,
        details=details,
    )


def _usual_slots(bases: list[Base]) -> int:
    size, n_lags = shape_of(("column", "lag"), bases[-1].group.columns)
    if not n_lags:
        return usual_slots(bases)
    return min(max(BYTES_PER_DRAW // (4 * size * (size // 2 + n_lags)), FEWEST_SLOTS), 50)


def arguments(part: SequenceResult) -> Arguments:
    """Return what a result's model was built from."""
    (data, given), order = measures.arguments(part), part.sequences
    rows = np.empty(len(data), int)  # Its rows may have been sorted since.
    rows[in_order(order.codes)[0]] = part.order[0]
    given["lags"] = part.lags
    given["time"] = order.times.shown()[rows]
    if order.column:
        labels = np.array(order.column.levels, object)[order.codes]
        given["sequences"] = pd.Series(labels, data.index, name=order.column.name).iloc[rows]
    return data.iloc[rows], given
