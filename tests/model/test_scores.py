import numpy as np
import pandas as pd
import polars as pl
import pytest

from pbayes.model.scores import base_scores

P = np.array([0.2, 0.9])


@pytest.mark.parametrize(
    "given",
    [
        P,
        np.column_stack([1 - P, P]),
        pd.Series(P, name="score"),
        pd.Series(1 - P, name="p_0"),
        pd.DataFrame({1: P, 0: 1 - P}),
        pd.DataFrame({"P(1)": P, "P(0)": 1 - P}),
        pl.DataFrame({"p_1": P, "p_0": 1 - P}),
        pl.DataFrame({"p_1": P, "p_0": 1 - P}).to_arrow(),
    ],
)
def test_another_models_probabilities_are_matched_to_the_classes(given):
    np.testing.assert_allclose(
        np.exp(base_scores(given, 2, np.array([0, 1]))), [[0.8, 0.2], [0.1, 0.9]]
    )
