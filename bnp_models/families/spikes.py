"""Values that a numeric column holds far more often than those beside them, such as a debt of 0.

    shares ~ Dirichlet(concentration, ..., concentration)     for no spike, and for each one
    source ~ Categorical(shares)

A cell is its source's value. With no spike it is the latent value, as the column records it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

from bnp_models.data.columns import Column
from bnp_models.families.dirichlet_categorical import DirichletCategorical
from bnp_models.families.family import Law


@dataclass(frozen=True, eq=False)
class Spikes(DirichletCategorical):
    """The family of the sources. It stands beside that of the columns' latent values."""

    column_type = "spike"
    atoms = {"cluster_spikes": ("level",)}
    beside = True

    @staticmethod
    def columns_at(columns: Sequence[Column], positions: Sequence[int]) -> tuple[Column, ...]:
        return tuple(
            Column(c.name, "categorical", ("other", *(f"{x:.15g}" for x in c.recorded.spikes)))
            for c in (columns[j] for j in positions)
        )

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.categoricals(given.cluster_spikes, [c.cells for c in given.columns])
