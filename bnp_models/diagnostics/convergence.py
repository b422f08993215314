"""ArviZ's convergence diagnostics, on quantities that labels cannot affect."""

import itertools
import json
import warnings
from collections.abc import Sequence

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr

from bnp_models.data.table import quoted
from bnp_models.diagnostics.disagreement import Difference, difference, predictions
from bnp_models.diagnostics.quantities import (
    chosen_components,
    label_free,
    prefix_of,
    spaced_elements,
)
from bnp_models.errors import ConvergenceWarning
from bnp_models.results.component import components
from bnp_models.results.coordinates import SAMPLE_DIMS
from bnp_models.results.format import SETTINGS_ATTRIBUTE
from bnp_models.results.statistics import statistics

R_HAT_LIMIT = 1.01
STUCK_R_HAT = 1.1
APART_R_HAT = 1.5  # One chain in four that never meets the others gives a little more.
ESS_PER_CHAIN = 100
DISAGREE, PARTLY = "The chains disagree on the structure", "The chains disagree in part"
TOO_FEW = "Too few draws to check convergence."


def summary(
    idata: xr.DataTree,
    var_names: Sequence[str] | str | None = None,
    *,
    name: str | None = None,
    ci_prob: float = 0.89,
) -> pd.DataFrame:
    """Summarise a result with R-hat and effective sample sizes that mean something.

    Labels are arbitrary, so diagnostics of ``z``, or of parameters stored by label, are not.
    This table has only what relabelling cannot change.

    Parameters
    ----------
    idata : xarray.DataTree
        The result of `sample` or of ``pm.sample``.
    var_names : str or sequence of str, optional
        Only these, in this order: any of the quantities below, or any variable of the posterior,
        even one that follows the labels.
    name : str, optional
        Limit the table to one component.
    ci_prob : float, default 0.89
        Probability of the equal-tailed interval.

    Returns
    -------
    pandas.DataFrame
        The columns of ``arviz.summary``. The rows are the number of clusters, the largest
        cluster's share of the rows, the entropy of the shares, the hyperparameters, those of
        your own variables that do not follow the labels, and ``partition_distance``. That is
        the variation of information from one chain's last draw, for the chain that gives the
        worst R-hat: a large R-hat there means that chains differ, if only in a few rows. Feature
        models have the number of active features, of those that cover 5% of the rows, the
        features per row, and ``structure_distance`` instead; views add ``grouping_distance``,
        over pairs of columns. Continuous factors add ``factor_strength``, as `factors` defines it,
        and covariates add their effects. A quantity that never varies has R-hat 1.

    References
    ----------
    Vehtari and others (2021). Rank-normalization, folding, and localization: an improved R-hat for
    assessing convergence of MCMC.

    Examples
    --------
    >>> import bnp_models as bnp
    >>> idata = bnp.sample(bnp.dp_mixture(bnp.datasets.faithful()), random_seed=1, quiet=True)
    >>> list(bnp.summary(idata, ["entropy", "concentration"]).index)
    ['entropy', 'concentration']
    """
    chosen = [var_names] if isinstance(var_names, str) else var_names
    return summary_of(label_free(idata, name, chosen), ci_prob)


def summary_of(quantities: xr.Dataset, ci_prob: float = 0.89) -> pd.DataFrame:
    """Return the table of `summary` for some quantities."""
    if not quantities.data_vars:
        return pd.DataFrame(columns=["r_hat", "ess_bulk"], index=pd.Index([], dtype=str))
    # ArviZ takes longer to set up for a variable than to summarise it, so they go in as one.
    arrays = {key: each.transpose(*SAMPLE_DIMS, ...) for key, each in quantities.data_vars.items()}
    flat = [each.values.reshape(*each.shape[:2], -1) for each in arrays.values()]
    joined = xr.DataArray(np.concatenate(flat, 2, dtype=float), dims=[*SAMPLE_DIMS, "i"], name="x")
    rest, tables = summarise(joined, ci_prob), []
    for key, draws in arrays.items():
        places = itertools.product(*(draws[dim].values for dim in draws.dims[2:]))
        names = [f"{key}[{', '.join(map(str, at))}]" if at else str(key) for at in places]
        table, rest = rest[: len(names)].set_axis(names), rest[len(names) :]
        if str(draws.dims[-1]).endswith("anchor"):
            table = table.iloc[[int(np.argmax(table["r_hat"].fillna(0)))]].set_axis([key])
        tables.append(table)
    return pd.concat(tables)


def closing_summary(
    idata: xr.DataTree, name: str | None = None, ci_prob: float = 0.89
) -> pd.DataFrame:
    """Return `summary` for some elements of each variable, which is enough to check a run."""
    return summary_of(spaced_elements(label_free(idata, name)), ci_prob)


def summarise(draws: xr.DataArray, ci_prob: float = 0.89) -> pd.DataFrame:
    """Return ArviZ's summary of one variable, defined also where draws are constant."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        options = {"round_to": "none", "ci_prob": ci_prob, "ci_kind": "eti"}
        table = pd.DataFrame(arviz_stats.summary(draws.to_dataset(), **options))
        if draws.sizes["chain"] > 1 and table["r_hat"].isna().any():
            # Two values equally far from the median fold into a constant.
            unfolded = arviz_stats.rhat(draws, method="z_scale").values.ravel()
            table["r_hat"] = table["r_hat"].where(table["r_hat"].notna(), unfolded)
    constant = (draws.max(SAMPLE_DIMS) == draws.min(SAMPLE_DIMS)).values.ravel()
    frozen = (draws.max("draw") == draws.min("draw")).all("chain").values.ravel()
    table.loc[frozen & ~constant, "r_hat"] = np.inf
    table.loc[constant, ["r_hat", "mcse_mean", "mcse_sd"]] = 1.0, 0.0, 0.0
    table.loc[constant, ["ess_bulk", "ess_tail"]] = draws.sizes["chain"] * draws.sizes["draw"]
    return table


def shortfall(idata: xr.DataTree, table: pd.DataFrame) -> str:
    """Say which check fails, if a longer run could cure that. It cannot join distant modes."""
    sizes, worst, fewest = idata["posterior"].sizes, table["r_hat"].max(), table["ess_bulk"].min()
    if any(each.matters for each in _differences(idata, table, APART_R_HAT).values()):
        return ""
    if worst > R_HAT_LIMIT:
        return f"R-hat is above {R_HAT_LIMIT} for {table['r_hat'].idxmax()!r}"
    is_low = fewest < ESS_PER_CHAIN * sizes["chain"]
    return f"The effective sample size is {fewest:.0f}" if is_low else ""


def convergence_problems(idata: xr.DataTree, table: pd.DataFrame) -> list[Warning]:
    """Return a warning for each way in which a result and its `summary` look unreliable."""
    sizes, stats, messages = idata["posterior"].sizes, statistics(idata), []
    if "diverging" in stats and (n_divergent := int(stats["diverging"].sum())):
        messages.append(
            f"NUTS diverged {n_divergent} times. Raise target_accept or reparameterise."
        )
    if sizes["draw"] < 100:
        return [ConvergenceWarning(m) for m in [*messages, TOO_FEW]]
    differences = _differences(idata, table, STUCK_R_HAT)
    high = table[table["r_hat"] > R_HAT_LIMIT].sort_values("r_hat", ascending=False)
    low = table[table["ess_bulk"] < ESS_PER_CHAIN * sizes["chain"]].sort_values("ess_bulk")
    thin = 4 * json.loads(idata["posterior"].attrs.get(SETTINGS_ATTRIBUTE, "{}")).get("thin", 1)
    advice = f"Run longer with thin={thin} or more; see bnp.summary(idata)."
    remedy = _remedy(idata) if high["r_hat"].max() > STUCK_R_HAT else ""
    if stuck := [key for key, each in differences.items() if each.matters]:
        is_partial = all(differences[key].is_partial for key in stuck)
        parts = {differences[key].part.name: differences[key].part for key in stuck}
        sentences = [
            f"{PARTLY if is_partial else DISAGREE}: R-hat is {table['r_hat'][stuck].max():.2f} for "
            f"{quoted(stuck)}.",
            *(differences[key].text for key in stuck),
            "Use what every chain found, and not the rest."
            if is_partial
            else "Do not trust what only some chains found.",
            *map(predictions, parts.values()),
            remedy or f"A run with thin={thin} or more, and a larger tune, may join the chains.",
            "Or the data have several explanations: look at each, as in idata.sel(chain=[0]).",
        ]
        messages.append(" ".join(filter(None, sentences)))
    elif len(high):
        slight = " ".join(each.text for each in differences.values())
        if slight:
            slight += " So the main structure is shared, and details mix slowly. "
        messages.append(
            f"R-hat is above {R_HAT_LIMIT}, up to {high['r_hat'].max():.3f}, for "
            f"{quoted(list(high.index))}. {slight}{remedy or advice}"
        )
    elif len(low):
        messages.append(
            f"The effective sample size is under {ESS_PER_CHAIN} per chain, down to "
            f"{low['ess_bulk'].min():.0f} in all, for {quoted(list(low.index))}. {advice}"
        )
    return [ConvergenceWarning(message) for message in messages]


def _remedy(idata: xr.DataTree) -> str:
    """Return what the models themselves suggest."""
    advisers = [part.own("advice") for part in components(idata) if part.has("z")]
    return " ".join(filter(None, (advise() for advise in advisers if advise)))


def _differences(idata: xr.DataTree, table: pd.DataFrame, least: float) -> dict[str, Difference]:
    """Say what differs for each distance whose R-hat is above `least`."""
    found = {}
    for part in (part for part in chosen_components(idata, None) if part.has("z")):
        for key in part.distances:
            if table["r_hat"].get(prefix_of(part) + key, 1) > least:
                found[prefix_of(part) + key] = difference(part, key)
    return found
