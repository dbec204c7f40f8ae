"""Bayesian patch learning and ordered, clustered voting.

Names are imported on first use, so that loading a model and predicting never start JAX.

Public are the names in ``__all__`` here and in `checks`, `conditions`, `patches`, `voting`,
`exact` and `exact.voting`. Every other module is internal, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pbayes.errors import InputError as InputError
    from pbayes.errors import PbayesWarning as PbayesWarning
    from pbayes.estimators.bayesian import BayesianPatchClassifier as BayesianPatchClassifier
    from pbayes.estimators.sequential import PatchClassifier as PatchClassifier
    from pbayes.estimators.voting import ClusteredVotingClassifier as ClusteredVotingClassifier
    from pbayes.experiments.sweeps.results import SweepResults as SweepResults
    from pbayes.experiments.sweeps.store import load_sweep as load_sweep
    from pbayes.experiments.voting_ensembles import prototype_ensembles as prototype_ensembles
    from pbayes.io.read import read_table as read_table
    from pbayes.model.explanations import RowExplanation as RowExplanation
    from pbayes.model.explanations import Rule as Rule
    from pbayes.model.fitted import PatchModel as PatchModel
    from pbayes.model.storage import load as load
    from pbayes.report.sweep import sweep as sweep
    from pbayes.tools.auditing import audit as audit
    from pbayes.tools.compaction import compact as compact
    from pbayes.tools.evaluation import evaluate as evaluate
    from pbayes.tools.validation.compare import validate as validate

_HOMES = {
    "BayesianPatchClassifier": "estimators.bayesian",
    "ClusteredVotingClassifier": "estimators.voting",
    "InputError": "errors",
    "PatchClassifier": "estimators.sequential",
    "PatchModel": "model.fitted",
    "PbayesWarning": "errors",
    "RowExplanation": "model.explanations",
    "Rule": "model.explanations",
    "SweepResults": "experiments.sweeps.results",
    "audit": "tools.auditing",
    "compact": "tools.compaction",
    "evaluate": "tools.evaluation",
    "load": "model.storage",
    "load_sweep": "experiments.sweeps.store",
    "prototype_ensembles": "experiments.voting_ensembles",
    "read_table": "io.read",
    "sweep": "report.sweep",
    "validate": "tools.validation.compare",
}
_MODULES = ("checks", "conditions", "exact", "patches", "voting")

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
