"""Values that a numeric column holds far more often than those beside them, such as a debt of 0.

    shares ~ Dirichlet(concentration, ..., concentration)     for no spike, and for each one
    source ~ Categorical(shares)

A cell is its source's value. With no spike it is the latent value, as the column records it.
"""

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
    def as_seen(column: Column) -> Column:
        spikes = (f"{value:.15g}" for value in column.recorded.spikes)
        return Column(column.name, "categorical", ("other", *spikes))

    @staticmethod
    def cell_law(laws: ModuleType, given: SimpleNamespace) -> Law:
        return laws.categoricals(given.cluster_spikes, [c.cells for c in given.columns])
