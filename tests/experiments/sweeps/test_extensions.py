import pytest

from pbayes import InputError
from pbayes.experiments.sweeps.extensions import read_rule


def test_only_initial_weights_may_be_a_list():
    assert read_rule("bounded(initial=[1, 2])").label == "bounded(initial=[1, 2])"
    with pytest.raises(InputError, match="step must be one number"):
        read_rule("hedge(step=[1, 2])")
