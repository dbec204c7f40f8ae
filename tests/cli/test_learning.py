import pytest

from pbayes import BayesianPatchClassifier, PatchClassifier
from pbayes.cli.learning import ModelKind, classifier


@pytest.mark.parametrize(
    ("kind", "others", "expected"),
    [
        (None, {}, BayesianPatchClassifier),
        (None, {"degree": 2}, PatchClassifier),
        (ModelKind.sequential, {}, PatchClassifier),
    ],
)
def test_bins_apply_to_either_model_and_choose_neither(kind, others, expected):
    made = classifier(kind, {"n_bins": 3, **others}, {}, {}, 0, False)
    assert (type(made), made.n_bins) == (expected, 3)
