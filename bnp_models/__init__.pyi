# The public API. lazy_loader reads this file to build __all__, and editors read it too.
from . import datasets as datasets
from . import plots as plots
from . import processes as processes
from .diagnostics.convergence import summary as summary
from .diagnostics.limit import check_sparse_crp_limit as check_sparse_crp_limit
from .diagnostics.recovery import check_recovery as check_recovery
from .distributions.crp import CRP as CRP
from .distributions.features import IBP as IBP
from .distributions.features import SparseCRPProduct as SparseCRPProduct
from .errors import CapWarning as CapWarning
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import DataWarning as DataWarning
from .families import BetaBernoulli as BetaBernoulli
from .families import BetaNegativeBinomial as BetaNegativeBinomial
from .families import DirichletCategorical as DirichletCategorical
from .families import GammaPoisson as GammaPoisson
from .families import NormalInverseGamma as NormalInverseGamma
from .families import NormalInverseWishart as NormalInverseWishart
from .families import NormalKnownVariance as NormalKnownVariance
from .inputs.table import column_types as column_types
from .mad_bayes import BPMeans as BPMeans
from .mad_bayes import DPMeans as DPMeans
from .mad_bayes import HardHDP as HardHDP
from .mad_bayes import penalty_path as penalty_path
from .models.ibp import ibp_linear_gaussian as ibp_linear_gaussian
from .models.mixture import dp_mixture as dp_mixture
from .models.sparse_product import sparse_crp_product as sparse_crp_product
from .posterior.clusters import describe_clusters as describe_clusters
from .posterior.features import features as features
from .posterior.partition import partition as partition
from .posterior.similarity import similarity as similarity
from .processes import expected_restaurants as expected_restaurants
from .processes import log_eppf as log_eppf
from .sampling import sample as sample
from .steps.dispatch import Gibbs as Gibbs

__version__: str
