import json

import numpy as np
from scipy.special import expit, logit

from tests.cli.helpers import Page, read_csv


def test_audit_then_predict_with_the_repair(cli, table, model, tmp_path):
    wrong = expit(logit(model.predict_proba(table)[:, 1]) - 3 * (table["c"] == "red"))
    table.assign(prediction=np.where(wrong > 0.5, "yes", "no"), p_yes=wrong).to_csv(
        "scored.csv", index=False
    )
    outputs = ("-o", "repair.json", "--json", "--report", "a.html")
    done = cli("audit", "scored.csv", "--ignore", "prediction", *outputs)
    [finding] = json.loads(done.out)["findings"]
    assert (finding["condition"], finding["class"]) == ("c = red", "yes")
    assert "c = red" in Page(tmp_path / "a.html").text

    repaired = read_csv(cli("predict", "repair.json", "scored.csv").out)["p_yes"]
    shift = np.where(table["c"] == "red", np.log(finding["multiplier"]), 0)
    np.testing.assert_allclose(logit(repaired) - logit(wrong), shift, atol=1e-8)

    table.assign(score=wrong).to_csv("other.csv", index=False)
    assert "c = red" in cli("audit", "other.csv", "--proba", "yes=score").out
    assert "Say which" in cli("audit", "other.csv", "--proba", "score").err
    cli("predict", "model.json", "data.csv", "-o", "own.csv")
    assert "No subgroup" in cli("audit", "data.csv", "--proba-file", "own.csv").out


def test_a_bad_command_is_refused_and_the_output_kept(refuses):
    refuses("audit data.csv -o out", "No column holds")
