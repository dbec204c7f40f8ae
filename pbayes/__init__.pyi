"""The public names, which `lazy_loader` and type checkers both read from here."""

from . import checks as checks
from . import conditions as conditions
from . import exact as exact
from . import patches as patches
from . import sampler as sampler
from . import voting as voting
from .errors import InputError as InputError
from .errors import PbayesWarning as PbayesWarning
from .estimators.bayesian import BayesianPatchClassifier as BayesianPatchClassifier
from .estimators.regressor import BayesianPatchRegressor as BayesianPatchRegressor
from .estimators.sequential import PatchClassifier as PatchClassifier
from .estimators.voting import ClusteredVotingClassifier as ClusteredVotingClassifier
from .experiments.sweeps.results import SweepResults as SweepResults
from .experiments.sweeps.store import load_sweep as load_sweep
from .experiments.voting_ensembles import prototype_ensembles as prototype_ensembles
from .io.read import read_table as read_table
from .model.effects import Contributions as Contributions
from .model.effects import Effect as Effect
from .model.effects import Interaction as Interaction
from .model.explanations import RowExplanation as RowExplanation
from .model.fitted import PatchModel as PatchModel
from .model.regression import RegressionModel as RegressionModel
from .model.rules import Rule as Rule
from .model.scorecard import Scorecard as Scorecard
from .model.storage import load as load
from .report.sweep import sweep as sweep
from .tools.auditing import audit as audit
from .tools.compaction import compact as compact
from .tools.evaluation import evaluate as evaluate
from .tools.validation.compare import validate as validate

__version__: str
