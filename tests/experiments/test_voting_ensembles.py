import numpy as np
import pytest

from pbayes import InputError
from pbayes.experiments.voting_ensembles import prototype_ensembles


def test_voters_name_the_nearest_class_and_never_vote_on_their_own_prototypes():
    y = np.repeat(["a", "b", "c"], 8)
    apart = np.repeat([[0.0], [10], [20]], 8, axis=0) + np.random.default_rng(0).random((24, 1))
    opinions, labels = prototype_ensembles(apart, y, 4, prototypes=(1, 2))
    assert opinions.shape == (4, 15, 2)
    assert (opinions == labels[..., None]).all()

    # All these rows are equally far apart, so only a voter's own prototype could draw its vote.
    opinions, _ = prototype_ensembles(np.eye(24), y, 4, prototypes=(1, 2))
    assert (opinions == 0).all()


def test_a_class_with_too_few_rows_is_refused():
    with pytest.raises(InputError, match="only 2"):
        prototype_ensembles(np.eye(8), [0] * 6 + [1] * 2, 1)
