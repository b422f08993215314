"""What the mixtures' factories share: all but the prior."""

from collections.abc import Callable, Mapping

import pymc as pm
from pytensor.tensor import TensorVariable

from bnp_models.bridge.builder import Builder
from bnp_models.bridge.counts import count_used
from bnp_models.bridge.recipes import SummedOutRV
from bnp_models.inputs.arguments import check_count
from bnp_models.inputs.table import Table
from bnp_models.models.mixture.bases import Base, add_bases, atom_names, describe_groups
from bnp_models.models.mixture.variables import AtomRecipe, MixtureRV, TableRecipe

USUAL_SLOTS = 50
MOST_DEFAULT_SLOTS = 500


def build(
    kind: str,
    name: str,
    table: Table,
    bases: list[Base],
    labels: Callable[[Builder, int, int], TensorVariable],
    max_clusters: int,
    extras: Mapping[str, Callable[[TensorVariable], TensorVariable]] = {},
) -> pm.Model:
    """Add the prior that `labels` returns for the rows and slots, and the likelihood below it."""
    slots = min(check_count("max_clusters", max_clusters), len(table.rows))
    builder = Builder(kind, name, ["n_clusters", *extras, *atom_names(bases)])
    row, cluster = builder.dim("row", table.rows), builder.dim("cluster", range(slots))
    inputs = {"z": builder.add("z", labels(builder, len(table.rows), slots), [row])}
    builder.deterministic("n_clusters", count_used(inputs["z"]))
    for key, given_labels in extras.items():
        value = given_labels(inputs["z"])
        (builder.add if isinstance(value.owner.op, SummedOutRV) else builder.deterministic)(
            key, value
        )
        builder.spec["hypers"].append(key)
    groups = add_bases(builder, bases, inputs, AtomRecipe, cluster, slots)
    cells = MixtureRV.create(TableRecipe(groups), inputs)
    builder.observe(cells, [row, builder.dim("column", table.names)], table.values)
    return builder.finish(table, groups=describe_groups(groups), slots=[slots])
