"""A cell of a sweep is what `voting.run` gives, one call at a time."""

import dataclasses
import itertools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import pbayes
from pbayes import voting
from pbayes.experiments.sweeps import voting_kernels
from pbayes.experiments.sweeps.ensembles import PrototypeVoters
from pbayes.experiments.sweeps.sources import read_source
from pbayes.experiments.voting_ensembles import prototype_ensembles
from tests.experiments.sweeps.specs import assert_memory_is_bounded, opinion_table, voting_spec


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Forgetful(voting.WeightRule):
    keep: float = 0.5

    def init(self, n_voters, n_classes):
        return jnp.ones(n_voters)

    def update(self, state, tally):
        return self.keep * state + 1 - tally.rates

    def weights(self, state):
        return state


def error(decisions, labels):
    return np.mean((decisions != labels)[~pd.isna(labels)])


@pytest.mark.parametrize(
    ("rules", "orderings", "fixed"),
    [
        ({"slow": voting.Bounded(0.5)}, ["descending", "random"], {}),
        (
            {"half": Forgetful(), "none": Forgetful(0.0)},
            [voting.LearnedOrdering(np.array([1.0, 0, 2]))],
            {"feedback": "decisions", "ordinal": True, "cut": "threshold", "ties": "lowest-class"},
        ),
    ],
)
def test_a_file_of_opinions(rules, orderings, fixed):
    table = opinion_table()
    opinions, labels = table.iloc[:, :-1].to_numpy(), table["label"].to_numpy()
    results = pbayes.sweep(voting_spec(rule=rules, ordering=orderings, **fixed)).table

    told = None if fixed.pop("feedback", None) else labels
    runs = [
        voting.run(opinions, k, told, ordering, rule=rule, random_state=seed, **fixed)
        for rule, ordering, k, seed in itertools.product(
            rules.values(), orderings, [2, 7, 100], range(4)
        )
    ]
    np.testing.assert_allclose(results["error"], [error(run.decisions, labels) for run in runs])
    assert results["error"].nunique() > 1

    equal = voting.run(opinions, 1, **fixed).decisions
    baselines = results[["n_test", "equal_vote_error", "best_member_error", "majority_error"]]
    [found] = baselines.drop_duplicates().to_numpy()
    best = min(error(voter, labels) for voter in opinions.T)
    majority = 1 - table["label"].value_counts(normalize=True).max()
    np.testing.assert_allclose(found, [39, error(equal, labels), best, majority])


def test_each_cell_takes_the_default_order_of_its_rule_and_folders_never_mix_orders(tmp_path):
    table = opinion_table()
    opinions, labels = table.iloc[:, :-1].to_numpy(), table["label"].to_numpy()

    def sweep(folder=None, **grid):
        grid = {"feedback": "decisions", "n_clusters": 7, "rule": "dirichlet", **grid}
        spec = {"method": "voting", "data": {"opinions": table}, "grid": grid}
        return pbayes.sweep(spec, folder, extend=True).table

    def expected(rule, ordering):
        return error(voting.run(opinions, 7, None, ordering, rule=rule).decisions, labels)

    assert expected("dirichlet", "ascending") != expected("dirichlet", "descending")
    mixed = sweep(rule=["bounded", "dirichlet"])
    assert mixed["ordering"].tolist() == ["auto", "auto"]
    both = [expected("bounded", "descending"), expected("dirichlet", "ascending")]
    np.testing.assert_allclose(mixed["error"], both)
    assert sweep()["ordering"].tolist() == ["ascending"]
    assert sweep(rule="bounded")["ordering"].tolist() == ["descending"]

    sweep(tmp_path, ordering="descending")  # as version 0.1 stored its default
    with pytest.raises(pbayes.InputError, match="ordering had 'descending'"):
        sweep(tmp_path)


def test_the_bound_on_memory_holds(monkeypatch):
    assert_memory_is_bounded(voting_kernels, voting_spec(), monkeypatch)


def test_each_seed_draws_an_ensemble_of_prototypes():
    X, y = load_wine(return_X_y=True, as_frame=True)
    grid = {
        "rule": "dirichlet(right=3)",
        "ordering": "original",
        "shuffle": [False, True],
        "prototypes": [[1, 1, 2], [2, 1, 1]],
        "scale": [False, True],
    }
    table = X.assign(kind=y.map({0: "a", 1: "b", 2: "c"}))
    results = pbayes.sweep({"method": "voting", "data": table, "seeds": [0, 9], "grid": grid})

    expected = []
    for shuffle, prototypes, scaled, seed in itertools.product(*[*grid.values()][2:], [0, 9]):
        features = scale(X) if scaled else X
        [opinions], [labels] = prototype_ensembles(
            features, y, 1, prototypes=prototypes, random_state=seed
        )
        rows = np.random.default_rng([seed, 1]).permutation(len(labels)) if shuffle else ...
        rule = voting.DirichletConfusion(right=3.0)
        run = voting.run(opinions[rows], 20, labels[rows], "original", rule=rule, classes=range(3))
        expected.append(error(run.decisions, labels[rows]))
    np.testing.assert_allclose(results.table["error"], expected)


def test_nominal_columns_and_gaps_have_distances():
    rng = np.random.default_rng(0)
    word, size, y = rng.choice(list("pqr"), 30), rng.normal(size=30), np.arange(30) % 2 * 10
    table = pd.DataFrame({"word": word, "size": np.append(size[:-1], np.nan), "y": y})
    voters = PrototypeVoters(read_source(table, Path(), {"table": ()}, "data"), ordinal=True)

    X = np.column_stack([pd.get_dummies(word), np.append(size[:-1], np.median(size[:-1]))])
    [opinions], [labels] = prototype_ensembles(X, y, 1, prototypes=(1, 2), random_state=5)
    found = voters.ballots(5, (1, 2), False)
    np.testing.assert_array_equal(found[0], 10 * opinions)
    np.testing.assert_array_equal(found[1], 10 * labels)
