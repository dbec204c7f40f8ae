"""scikit-learn's own checks. They make many short fits, so their kernels are not optimised."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from pbayes import BayesianPatchClassifier


@parametrize_with_checks(
    [BayesianPatchClassifier(n_patches=8, n_bins=3, n_sweeps=15, n_draws=8, random_state=0)]
)
@pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)
