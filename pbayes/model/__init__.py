"""The fitted list of patches: predict, explain, save and load. It needs NumPy only.

Each module imports only from the groups before its own:

1. `conditions`, `families` and `matching` say what is true of a row. `schema` checks a new table.
2. `patches`, `profile` and `contents` hold a model's data. `new_rows` compares a table with it.
3. `scorer`, `shapley`, `effects`, `rules`, `explanations`, `reasons`, `sql`, `points`, `scorecard`,
   `estimator` and `saving` are functions of that data. They ask its outcome what the scores mean.
4. `score_model` puts those together, `fitted` is the public `PatchModel`, and `storage` loads one.
"""
