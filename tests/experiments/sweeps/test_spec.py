"""A wrong spec is refused, with its key, before anything is compiled or written."""

import re

import jax.numpy as jnp
import numpy as np
import pytest

import pbayes
from pbayes import voting
from pbayes.experiments.sweeps.spec import read_spec
from tests.experiments.sweeps.specs import mixed_table, opinion_table, patch_spec, voting_spec

TABLE = mixed_table()

pytestmark = pytest.mark.filterwarnings("ignore:Left out 'name'|.*'size' is missing")


def with_data(**entry):
    return patch_spec({"table": TABLE, **entry})


def prototypes(**grid):
    return {"method": "voting", "data": TABLE[2:], "grid": grid}


WRONG = [
    ({"data": "tic-tac-toe"}, "method: It is missing"),
    ({"method": "patch"}, "method: Unknown value 'patch'. Did you mean 'patches'?"),
    ({"method": "patches"}, "data: it is missing"),
    (patch_spec() | {"seed": 1}, "seed: there is no such key. Did you mean 'seeds'?"),
    (patch_spec() | {"degree": 1}, "degree: this is a setting, so write it below [grid]"),
    (patch_spec() | {"grid": [1]}, "grid: it must be a table"),
    (patch_spec() | {"seeds": 0}, "seeds: A count must be a whole number, from 1"),
    (patch_spec() | {"seeds": [1, -1]}, "seeds: Each value must be a whole number, from 0"),
    (patch_spec() | {"seeds": [1, 1]}, "seeds: 1 occurs twice"),
    (patch_spec() | {"folds": 1}, "folds: Their number must be a whole number, from 2"),
    (patch_spec() | {"folds": 61}, "folds is 61, but there are only 60 rows"),
    (patch_spec(n_bins=range(2, 1000)) | {"seeds": 200}, "grid: there are 7,185,600 cells"),
    (patch_spec(seeds=3), "grid.seeds: this is not a setting, so write it above [grid]"),
    (patch_spec(priors=1), "grid.priors: there is no such key. Did you mean 'prior'"),
    (patch_spec(rule="hedge"), "grid.rule: the method 'patches' has no such setting"),
    (patch_spec(degree=[]), "grid.degree: The list is empty"),
    (
        patch_spec(degree=[1, True]),
        "grid.degree: Each value must be a whole number",
    ),
    (patch_spec(degree={"one": 1}), "a whole number, from 0 to 2, not {'one': 1}"),
    (patch_spec(estimate="mode"), "grid.estimate: Unknown value 'mode'"),
    (patch_spec(estimate=lambda post: float(post.mode_theta)), "grid.estimate: It fails under"),
    (patch_spec(estimate=lambda post: post.theta), "grid.estimate: It must give an array of shape"),
    (patch_spec(prior=[[1, 0]]), "grid.prior: A prior's parameters must be positive"),
    (patch_spec(prior=[1, 2, 3]), "grid.prior: [1, 2, 3] is not a prior"),
    (patch_spec(prior=["beta(1, 1)", (1, 1)]), "grid.prior: 'beta(1, 1)' occurs twice"),
    (patch_spec(prior="beta(1, 1"), "grid.prior: 'beta(1, 1' cannot be read"),
    (patch_spec(prior="beta(print(1))"), "as in 'beta(a=1, b=1)'"),
    (patch_spec(prior={"=1+1": (1, 1)}), "grid.prior: '=1+1' cannot stand in a table"),
    (patch_spec(prior={"a\x1b[0m": (1, 1)}), "cannot stand in a table"),
    (patch_spec(pair_prior="gamma(2)"), "grid.pair_prior: Unknown value 'gamma'"),
    (patch_spec(order=[["size", "weight"]]), "grid.order: order names 'weight'"),
    (patch_spec(train_size=1), "grid.train_size: 1 is not a size"),
    (patch_spec(train_size=[0.5, 1.5]), "grid.train_size: 1.5 is not a size"),
    (patch_spec(train_size=41), "grid.train_size: 41 is more than the 40 rows"),
    (patch_spec([]), "data: The list is empty"),
    (patch_spec(3), "data: Give the path of a file"),
    (patch_spec([TABLE, "absent.csv"]), "data[2]: "),
    (patch_spec([TABLE, TABLE]), "data: 'table' occurs twice"),
    (patch_spec({"path": "a.csv"}), 'data: no file is named. Write table = "file.csv"'),
    (patch_spec(TABLE[TABLE["class"] == "a"]), "data (table): The target has only one class"),
    (with_data(targets="class"), "data.targets: there is no such key"),
    (with_data(target="color"), "data.target: the table has no column 'color'. Did you mean"),
    (with_data(target="size"), "data (table): Unknown label type"),
    (with_data(ignore="class"), "The last column, 'class', is the target"),
    (with_data(nominal="size", ignore=["size"]), "data.ignore: 'size' has another role"),
    (with_data(numeric="colour"), "Column 'colour' is set to be numeric"),
    (voting_spec() | {"folds": 3}, "folds: A vote has none"),
    (voting_spec(n_clusters=2.5), "grid.n_clusters: Each value must be a whole number"),
    (voting_spec(ordinal="true"), "grid.ordinal: 'true' is not true or false"),
    (voting_spec(rule="hedge(eta=1)"), "as in 'hedge(step=1)'"),
    (voting_spec(rule="bounded(2)"), "grid.rule: 'bounded(step=2)': The rule's step is 2"),
    (voting_spec(rule=voting.Hedge("fast")), "grid.rule: "),
    (voting_spec(rule=voting.Hedge), "grid.rule: <class"),
    (voting_spec(opinion_table().iloc[:, :-1]), "A sweep needs labels"),
    (voting_spec(prototypes=[[1, 1], [2, 2]]), "grid.prototypes: a file of opinions"),
    (prototypes(prototypes=5), "grid.prototypes: 5 is not an ensemble"),
    (prototypes(prototypes=[20, 20]), "grid.prototypes: The voters keep 40 rows of each class"),
    (prototypes(ordinal=True), "their order is unknown"),
]


@pytest.mark.parametrize(("spec", "message"), WRONG, ids=[message[:40] for _, message in WRONG])
def test_a_wrong_spec_is_refused_before_any_work(spec, message, tmp_path, compilations):
    with pytest.raises(pbayes.InputError, match=re.escape(message)):
        pbayes.sweep(spec, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert not [name for name in compilations if "_add" in name or "_vote" in name]


def test_an_ordering_must_be_a_permutation():
    with pytest.raises(pbayes.InputError, match=r"grid\.ordering: .* each index"):
        read_spec(voting_spec(ordering=lambda variance, key: jnp.zeros(len(variance), int)))


@pytest.mark.parametrize("memory", ["4", "lots", 0, "0MB", True])
def test_memory_needs_a_unit(memory):
    with pytest.raises(pbayes.InputError, match="such as 500MB"):
        pbayes.sweep(voting_spec(), memory=memory)


def test_values_get_one_label_however_they_are_written():
    grid = {"prior": ["Beta(b=2)", [0.5, 0.5], "normal"], "pair_prior": [8, 8.0]}
    labels = read_spec(patch_spec(**grid, n_bins=np.arange(2, 4))).manifest.grid
    assert labels["prior"] == ["beta(1, 2)", "beta(0.5, 0.5)", "normal(1)"]
    assert (labels["pair_prior"], labels["n_bins"]) == (["beta(8, 8)"], [2, 3])
    rules = ["hedge(1)", voting.Hedge(2), "bounded(initial=[1, 1, 1, 2])"]
    labels = read_spec(voting_spec(rule=rules)).manifest.grid
    assert labels["rule"] == ["hedge", "hedge(step=2)", "bounded(initial=[1, 1, 1, 2])"]


def test_paths_start_at_the_spec_and_take_reading_options(tmp_path):
    (tmp_path / "tables").mkdir()
    TABLE.iloc[:, ::-1].to_csv(tmp_path / "tables/my.csv", sep="|", na_rep="-", index=False)
    (tmp_path / "spec.toml").write_text(
        'method = "patches"\n'
        'data = { table = "tables/my.csv", sep = "|", missing = "-", target = "Class" }\n',
        encoding="utf-8-sig",
    )
    from_file = read_spec(tmp_path / "spec.toml").manifest
    from_frame = read_spec(patch_spec({"table": TABLE.iloc[:, ::-1], "target": "class"})).manifest
    assert from_file.digests["data"] == {"my": from_frame.digests["data"]["table"]}


def test_rows_without_a_class_are_left_out():
    table = TABLE.assign(**{"class": TABLE["class"].mask(TABLE.index > 49)})
    with (
        pytest.warns(pbayes.PbayesWarning, match="missing in 10 of 60 rows"),
        pytest.raises(pbayes.InputError, match="only 50 rows"),
    ):
        read_spec(patch_spec(table) | {"folds": 51})
