"""What the mixtures' factories share: all but the prior."""

from collections.abc import Callable, Mapping, Sequence

import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models._pymc.builder import Builder
from bnp_models._pymc.counts import count_used
from bnp_models.data.arguments import check_cap
from bnp_models.data.table import Table
from bnp_models.models.mixture.bases import Base, add_bases, atom_names, describe_groups
from bnp_models.models.mixture.variables import AtomRecipe, MixtureRV, TableRecipe

USUAL_SLOTS = 50
MOST_DEFAULT_SLOTS = 500
FEWEST_SLOTS = 24
BYTES_PER_DRAW = 60_000  # For the default's real atoms and their moments: 240 MB in a default run.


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
    table: Table,
    bases: list[Base],
    labels: Callable[[Builder, int, int], TensorVariable],
    max_clusters: int,
    extras: Mapping[str, Callable[[TensorVariable], TensorVariable]] = {},
    keys: Sequence[str] = (),
    details: Mapping[str, object] = {},
) -> pm.Model:
    """Add the prior that `labels` returns for the rows and slots, and the likelihood below it.

    `keys` names any other variables that `labels` adds.
    """
    slots = min(check_cap("max_clusters", max_clusters), len(table.rows))
    builder = Builder(kind, name, ["n_clusters", *extras, *keys, *atom_names(bases)])
    row, cluster = builder.dim("row", table.rows), builder.dim("cluster", range(slots))
    inputs = {"z": builder.add("z", labels(builder, len(table.rows), slots), [row])}
    builder.deterministic("n_clusters", count_used(inputs["z"]))
    for key, given_labels in extras.items():
        builder.summarise(key, given_labels(inputs["z"]))
    groups = add_bases(builder, bases, inputs, AtomRecipe, cluster, slots)
    cells = MixtureRV.create(TableRecipe(groups), inputs)
    builder.observe(cells, [row, builder.dim("column", table.names)], table.values)
    return builder.finish(table, families=describe_groups(groups), slots=[slots], details=details)
