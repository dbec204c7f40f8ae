import jax
import pytest

from pbayes import InputError
from pbayes.experiments.sweeps.extensions import read_estimate, read_rule


def test_an_edit_through_a_variable_drops_compilations(monkeypatch):
    cleared, settings = [], {"share": 1.0}
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))

    def shrunk(posterior):
        return settings["share"] * posterior.mode_theta

    read_estimate(shrunk)
    read_estimate(shrunk)
    assert cleared == []
    settings["share"] = 0.5
    read_estimate(shrunk)
    assert cleared == [True]


def test_only_initial_weights_may_be_a_list():
    assert read_rule("bounded(initial=[1, 2])").label == "bounded(initial=[1, 2])"
    with pytest.raises(InputError, match="step must be one number"):
        read_rule("hedge(step=[1, 2])")
