"""The one step class that PyMC knows. It imports the dispatcher, and so the models, when asked."""

from collections.abc import Mapping, Sequence

import numpy as np
from pymc import Model, modelcontext
from pymc.step_methods.compound import BlockedStep, Competence, CompoundStep
from pytensor.tensor import TensorVariable

from bnp_models._jit import within_cores
from bnp_models._pymc.pymc_internals import cores_of_the_run, prepare_trace, trace_of_the_run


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

    Examples
    --------
    >>> import bnp_models as bnp
    >>> import pymc as pm
    >>> with bnp.dp_mixture(bnp.datasets.faithful()):
    ...     step = bnp.Gibbs(sweeps=2)
    ...     idata = pm.sample(50, tune=50, step=step, quiet=True, compute_convergence_checks=False)
    >>> idata.posterior["z"].shape[1:]
    (50, 272)
    """

    name = "bnp"

    def __new__(
        cls,
        vars: Sequence[TensorVariable] | None = None,
        *,
        sweeps: int | None = None,
        thin: int = 1,
        start: str = "default",
        model: Model | None = None,
        initial_point: Mapping[str, np.ndarray] | None = None,
        compile_kwargs: Mapping[str, object] | None = None,
    ) -> BlockedStep | CompoundStep:
        """Return one step, or a compound of several."""
        from bnp_models.sampling.dispatch import make_steps

        prepare_trace(trace_of_the_run())  # A plain pm.sample offers no other moment for it.
        with within_cores(cores_of_the_run()):
            steps = make_steps(modelcontext(model), vars, sweeps, thin, start, compile_kwargs or {})
        return steps[0] if len(steps) == 1 else CompoundStep(steps)

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        """Claim this package's variables, and the parameters of a hand-written likelihood."""
        from bnp_models.sampling.dispatch import is_wanted

        return Competence.IDEAL if is_wanted(var) else Competence.INCOMPATIBLE
