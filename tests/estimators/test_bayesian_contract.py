"""scikit-learn's own checks. They make many short fits, so their kernels are not optimised."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbayes import BayesianPatchClassifier, BayesianPatchRegressor

SHORT = {"n_patches": 8, "n_bins": 3, "n_sweeps": 15, "n_draws": 8, "random_state": 0}


@parametrize_with_checks([BayesianPatchClassifier(**SHORT), BayesianPatchRegressor(**SHORT)])
@pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)
