"""The one step class that PyMC knows. It looks at the model and returns the steps that fit.

PyMC asks for a step's competence one variable at a time, without the model, so the choice of
kernel has to wait until the step is created.
"""

from collections.abc import Iterator
from typing import Any

import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pymc.util import get_value_vars_from_user_vars

from bnp_models.distributions.crp import CRPRV
from bnp_models.distributions.features import IBPRV, SparseCRPProductRV
from bnp_models.distributions.labels import check_counts_of_labels
from bnp_models.distributions.learned import LearnedRV
from bnp_models.distributions.linear import LinearRV
from bnp_models.distributions.mixture import MixtureRV
from bnp_models.distributions.network import LinksRV
from bnp_models.distributions.recipes import RecipeRV
from bnp_models.distributions.structure import StructureRV
from bnp_models.distributions.views import ViewsTableRV
from bnp_models.inputs.format import FOLLOWS_STATISTIC
from bnp_models.steps.block import BlockStep
from bnp_models.steps.features import FeaturePriorStep
from bnp_models.steps.general.by_slot import follow_labels
from bnp_models.steps.general.claims import claimed, claimed_in_sample, has_own_likelihood
from bnp_models.steps.general.point_masses import has_point_mass, refusal
from bnp_models.steps.general.roles import Roles
from bnp_models.steps.general.step import OwnLikelihoodStep
from bnp_models.steps.linear import LinearStep
from bnp_models.steps.mixture import PartitionStep, mixture_step
from bnp_models.steps.network import NetworkStep
from bnp_models.steps.views import ViewsStep

# The step for each of the factories' likelihoods, and for each prior that has none below it.
LIKELIHOOD_STEPS: dict[type, Any] = {
    MixtureRV: mixture_step,
    LinearRV: LinearStep,
    ViewsTableRV: ViewsStep,
    LinksRV: NetworkStep,
}
PRIOR_STEPS: dict[type, Any] = {
    CRPRV: PartitionStep,
    IBPRV: FeaturePriorStep,
    SparseCRPProductRV: FeaturePriorStep,
}


def is_ours(variable: Any) -> bool:
    """Tell whether a random variable is one that our steps claim."""
    return variable.owner is not None and isinstance(variable.owner.op, StructureRV | RecipeRV)


class Gibbs(BlockedStep):
    """The compiled Gibbs steps for a model's discrete structure.

    ``pm.sample`` chooses this by itself. Create it only to set its options, or pass
    ``bnp={"sweeps": 20}`` to ``pm.sample``.

    Parameters
    ----------
    vars : list of variables, optional
        Default: every variable in the model that comes from this package and, below a
        hand-written prior, the atoms and each variable of up to 8 elements that they or the
        likelihood depend on. Leave a variable out to give it to NUTS.
    sweeps : int, optional
        How many times each move runs between two draws. Default: more for smaller data.
    thin : int, default 1
        A factor on `sweeps`.
    start : {"default", "mad-bayes"}
        See `sample`.
    model : pymc.Model, optional
        Default: the model in context.
    compile_kwargs : dict, optional
        How PyTensor compiles a hand-written likelihood, as in ``pm.sample``.
    """

    name = "bnp"

    def __new__(
        cls,
        vars: Any = None,
        *,
        sweeps: int | None = None,
        thin: int = 1,
        start: str = "default",
        model: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
    ) -> Any:
        """Return one step, or a compound of several."""
        model = pm.modelcontext(model)
        if vars is None:
            offered = {rv for rv in model.free_RVs if is_ours(rv)} | set(claimed(model))
        else:
            offered = {model.values_to_rvs[v] for v in get_value_vars_from_user_vars(vars, model)}
        if not offered:
            raise ValueError("The model has no variable from bnp_models to sample.")
        for rv in model.free_RVs:
            if rv in offered and has_point_mass(model, rv):
                raise refusal(rv.name)
        check_counts_of_labels(model)
        steps = []
        for step in _steps(model, offered, compile_kwargs or {}):
            offered -= {model.values_to_rvs[value] for value in step.vars}
            if isinstance(step, BlockStep):
                step.configure(sweeps, thin, start)
            steps.append(step)
        for step in [step for step in steps if isinstance(step, BlockStep)][:1]:
            for name, follows in follow_labels(model).items():
                step.flag(FOLLOWS_STATISTIC.format(name), follows)
        return steps[0] if len(steps) == 1 else CompoundStep(steps)

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Any:
        """Claim this package's variables, and the parameters of a hand-written likelihood."""
        wanted = is_ours(var) or claimed_in_sample(var)
        return Competence.IDEAL if wanted else Competence.INCOMPATIBLE


def _steps(model: Any, offered: set[Any], compile_kwargs: Any) -> Iterator[Any]:
    """Yield steps until `offered` is empty. The caller removes what each one claims."""
    for rv in model.observed_RVs:
        if type(rv.owner.op) in LIKELIHOOD_STEPS and offered.intersection(rv.owner.inputs):
            yield LIKELIHOOD_STEPS[type(rv.owner.op)](model, offered, rv)
    labels = [rv for rv in model.free_RVs if rv in offered and has_own_likelihood(model, rv)]
    every = [Roles(model, z, offered) for z in labels]
    atoms = {rv for roles in every for rv in roles.atoms}
    for roles in every:
        shared = [rv for rv in roles.parameters() if rv in offered - atoms]
        yield OwnLikelihoodStep(roles, shared, compile_kwargs)
    for rv in model.free_RVs:
        if rv in offered and type(rv.owner.op) in PRIOR_STEPS:
            yield PRIOR_STEPS[type(rv.owner.op)](model, offered, rv)
    for rv in model.free_RVs:
        if rv in offered and isinstance(rv.owner.op, LearnedRV):
            # Something outside its block depends on it, so it needs the whole model's density.
            yield pm.Slice([rv], model=model, compile_kwargs=compile_kwargs)
        elif rv in offered:
            raise ValueError(f"No Gibbs step can update {rv.name!r} as the model defines it.")
