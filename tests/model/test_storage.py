import copy
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pbayes
from pbayes import InputError
from pbayes.tables.constraints import Constraints
from tests.model.models import models, tables
from tests.oracles import FIXTURES

#: Files that a release wrote, with what it predicted from them. They must never be edited.
KEPT = FIXTURES / "models-v1"
EXPECTED = json.loads((KEPT / "expected.json").read_text())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


@given(model=models(), table=tables)
def test_a_loaded_model_is_the_one_that_was_saved(path, model, table):
    model.save(path)
    loaded, written = pbayes.load(path), path.read_bytes()
    np.testing.assert_allclose(loaded.predict_proba(table), model.predict_proba(table), rtol=1e-14)
    assert [*map(repr, loaded.classes.tolist())] == [*map(repr, model.classes.tolist())]
    assert loaded.columns == model.columns
    assert [*map(str, loaded.explain())] == [*map(str, model.explain())]
    loaded.save(path)
    assert path.read_bytes() == written


@pytest.mark.parametrize("name", EXPECTED["proba"])
def test_files_of_version_1_predict_as_they_did(name):
    model = pbayes.load(KEPT / f"{name}.json")
    base = EXPECTED["base_proba"] if model.needs_base else None
    found = model.predict_proba(EXPECTED["table"], base)
    np.testing.assert_allclose(found, EXPECTED["proba"][name], rtol=1e-12)
    assert model.explain()


@pytest.mark.parametrize("name", ["bayesian", "compact"])
def test_files_of_version_2_predict_and_explain_as_they_did(name):
    expected = json.loads((FIXTURES / "models-v2/expected.json").read_text())
    model = pbayes.load(FIXTURES / f"models-v2/{name}.json")
    np.testing.assert_allclose(model.predict_proba(expected["table"]), expected[name]["proba"])
    found = model.contributions(expected["table"]).values
    np.testing.assert_allclose(found, expected[name]["contributions"], atol=1e-12)


@pytest.mark.parametrize(
    "name", ["classifier", "amount", "count", "compact-classifier", "compact-count"]
)
@pytest.mark.filterwarnings("ignore:Values not seen")
def test_files_of_version_3_predict_and_explain_as_they_did(name):
    document = json.loads((FIXTURES / "models-v3/expected.json").read_text())
    model = pbayes.load(FIXTURES / f"models-v3/{name}.json")
    table, expected = document["table"], document[name]
    offset = table["years"] if name == "amount" else None  # the counts remember their exposure
    found = model.contributions(table, offset).values
    np.testing.assert_allclose(found, expected["contributions"], atol=1e-12)
    if "proba" in expected:
        np.testing.assert_allclose(model.predict_proba(table), expected["proba"])
    else:
        np.testing.assert_allclose(model.predict(table, offset), expected["mean"])
        found = model.predict_quantiles(table, [0.1, 0.9], offset)  # which are simulated
        np.testing.assert_allclose(found, expected["quantiles"], atol=1)
    if name != "amount":
        assert model.constraints == Constraints({"amount": 1}, (("amount", "colour"),))


def test_numpy_alone_is_enough():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["jax", "sklearn", "scipy", "pandas", "narwhals"]))
import pbayes
model, table = pbayes.load(sys.argv[1]), {EXPECTED["table"]!r}
model.explain(table), model.effects(table), model.contributions(table, background=table)
print(model.predict_proba(table).tolist())
"""
    out = subprocess.check_output([sys.executable, "-c", script, KEPT / "sequential.json"])
    np.testing.assert_allclose(json.loads(out), EXPECTED["proba"]["sequential"], rtol=1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 4', "version 4.*Upgrade"),
        ('"version": 1', '"version": true', "damaged"),
        ('"version": 1', '"version": 1, "spread": 1.5', "spread: .*less than or equal to 1"),
        ('"pbayes-model"', '"other"', "not a model file"),
        ("\n}", "", "cut short"),
        ('"theta":[', '"theta":[NaN,', "patches.theta.0: .*finite"),
        ('"theta":[', '"theta":[1,', "differ in length"),
        ('"target":[', '"target":[99,', "differ in length"),
        ('"target":[0', '"target":[9', "refers to nothing"),
        ('"is":"equals"', '"is":"os.system"', "not a kind of condition"),
        ('"column":"colour"', '"column":"other"', "unknown column"),
    ],
)
def test_damage_is_named(path, old, new, message):
    text = (KEPT / "sequential.json").read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        pbayes.load(path)


DOCUMENTS = [json.loads((KEPT / f"{name}.json").read_text()) for name in EXPECTED["proba"]]
_junk = st.sampled_from([None, True, -1, 0, 3, 10**400, 1e308, np.nan, "", "x", [], {}, [[]], [0]])


@settings(max_examples=400)
@given(document=st.sampled_from(DOCUMENTS), junk=_junk, random=st.randoms())
@pytest.mark.filterwarnings("ignore::pbayes.PbayesWarning")
def test_any_damage_is_refused_or_harmless(path, document, junk, random):
    node = document = copy.deepcopy(document)
    while True:
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and random.random() < 0.8):
            break
        node = node[key]
    if random.random() < 0.3:
        del node[key]
    else:
        node[key] = junk
    path.write_text(json.dumps(document))
    try:
        model = pbayes.load(path)
        base = EXPECTED["base_proba"] if model.needs_base else None
        proba = model.predict_proba(EXPECTED["table"], base)
    except InputError:
        return
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert len(model.explain(top=5)) == min(5, len(model.patches))
