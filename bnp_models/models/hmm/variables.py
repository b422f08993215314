"""The table of some sequences, as a random variable."""

from typing import NamedTuple

import numpy as np
from pytensor.tensor import TensorVariable

from bnp_models._pymc.recipes import RecipeRV
from bnp_models.families.family import Law
from bnp_models.families.likelihood import Group
from bnp_models.models.hmm.lags.law import lagged_law
from bnp_models.models.mixture.variables import join_groups, with_atoms


class SeriesRV(RecipeRV):
    """The table, given the path and the atoms. Its log density has one entry per row."""

    _print_name = ("StateLikelihood", "\\operatorname{StateLikelihood}")


class SeriesRecipe(NamedTuple):
    """Its law, given "z", the atoms and the hyperparameters. Any group with lags comes last."""

    groups: tuple[Group, ...]
    fitted: np.ndarray

    def __call__(self, inputs: dict[str, TensorVariable]) -> Law:
        """Return the law."""
        n_rows, last = len(self.fitted), self.groups[-1]
        plain = [group for group in self.groups if not group.family.serial]
        given = [with_atoms(group, inputs, inputs["z"], n_rows) for group in plain]
        if not last.family.serial:
            return join_groups(self.groups, given, n_rows)
        law = lagged_law(last, self.fitted[:, last.positions], inputs)
        return join_groups(self.groups, given, n_rows, law)
