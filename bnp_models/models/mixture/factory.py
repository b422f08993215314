"""What the mixtures' factories share: all but the prior."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder
from bnp_models._pymc.counts import count_used
from bnp_models._pymc.terms import add_covariates
from bnp_models.data.arguments import check_cap
from bnp_models.data.covariates import expanded
from bnp_models.models.mixture import bases as measures
from bnp_models.models.mixture.bases import Base, add_bases, atom_names, describe_groups
from bnp_models.models.mixture.reading import Reading
from bnp_models.models.mixture.variables import AtomRecipe, MixtureRV, TableRecipe
from bnp_models.models.mixture.wide.layer import Wide
from bnp_models.models.mixture.wide.priors import KNOWN_SD
from bnp_models.models.mixture.wide.variables import OWNED, WideRecipe, add_columns
from bnp_models.results.component import Arguments, Component

USUAL_SLOTS = 50
MOST_DEFAULT_SLOTS = 500
FEWEST_SLOTS = 24
BYTES_PER_DRAW = 60_000  # For the default's real atoms and their moments: 240 MB in a default run.
BYTES_PER_CHAIN = 100_000_000  # Of a wide table's columns, within these numbers of draws.
FEWEST_DRAWS, MOST_DRAWS = 100, 1000


def usual_slots(bases: list[Base]) -> int:
    """Return the default storage for clusters, which is less if their atoms are large."""
    for group in (base.group for base in bases if base.group.family.warped):
        size = len(group.columns)
        each = 24 * size + (2 * size * (size + 1) if group.family.joint else 8 * size)
        each += 8 * sum(len(column.levels) for column in group.columns)
        return min(max(BYTES_PER_DRAW // each, FEWEST_SLOTS), USUAL_SLOTS)
    return USUAL_SLOTS


def build(
    kind: str,
    name: str,
    reading: Reading,
    labels: Callable[[Builder, int, int], TensorVariable],
    max_clusters: int,
    extras: Mapping[str, Callable[[TensorVariable], TensorVariable]] = {},
    keys: Sequence[str] = (),
    details: Mapping[str, object] = {},
) -> pm.Model:
    """Add the prior that `labels` returns for the rows and slots, and the likelihood below it.

    `keys` names any other variables that `labels` adds.
    """
    table, bases, known = reading[:3]
    wide = next((base.wide for base in bases if base.wide), None)
    keys = [*keys, *OWNED * bool(wide), *["covariates", "covariate_effects"] * bool(known.columns)]
    slots = min(check_cap("max_clusters", max_clusters), len(table.rows))
    builder = Builder(kind, name, ["n_clusters", *extras, *keys, *atom_names(bases)])
    row, cluster = builder.dim("row", table.rows), builder.dim("cluster", range(slots))
    inputs = {"z": builder.add("z", labels(builder, len(table.rows), slots), [row])}
    builder.deterministic("n_clusters", count_used(inputs["z"]))
    for key, given_labels in extras.items():
        builder.summarise(key, given_labels(inputs["z"]))
    recipe = TableRecipe(add_bases(builder, bases, inputs, AtomRecipe, cluster, slots), wide)
    if wide:
        add_columns(builder, wide, recipe.groups[-2], inputs)
    elif known.columns:
        spread = np.array(builder.fixed["real_spread"])
        sd = KNOWN_SD * spread / expanded(known.values, known.columns).std(0)[:, None]
        recipe = recipe._replace(effects_sd=sd)
    if known.columns:
        law = WideRecipe(wide).effects_law if wide else recipe.effects_law
        inputs |= add_covariates(builder, known, law, inputs, "real_column")
        builder.dims["covariates"] = ["row", "covariate"]
        builder.dims["covariate_effects"] = ["covariate", "real_column"]
    builder.observe(
        MixtureRV.create(recipe, inputs), [row, builder.dim("column", table.names)], table.values
    )
    details = {**details, "covariates": known.columns, "n_factors": reading.n_factors}
    families, draws = describe_groups(recipe.groups), _usual_draws(wide) if wide else None
    return builder.finish(table, families=families, slots=[slots], draws=draws, details=details)


def _usual_draws(wide: Wide) -> int | None:
    """Return the length of a default run, if memory makes it shorter than usual."""
    each = len(wide.warps) * (4 * np.size(wide.loading.scale) + 8 * len(wide.known_sd) + 16)
    draws = BYTES_PER_CHAIN // each
    return max(draws, FEWEST_DRAWS) if draws < MOST_DRAWS else None


def arguments(part: Component) -> Arguments:
    """Return what a result's model was built from."""
    data, given = measures.arguments(part)
    given["n_factors"] = part.description.details["n_factors"] if part.n_factors else 0
    if (known := part.covariates).columns:
        given["covariates"] = known.to_frame()
    return data, given
