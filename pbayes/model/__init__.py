"""The fitted list of patches: predict, explain, save and load. It needs NumPy only.

Each module imports only from the groups before its own:

1. `conditions`, `families` and `matching` say what is true of a row. `schema` and `scores` check
   what a caller passes in.
2. `patches`, `profile` and `contents` hold a model's data.
3. `scorer`, `explanations`, `shapley`, `effects`, `sql`, `scorecard`, `estimator` and `saving` are
   functions of that data.
4. `fitted` is the public `PatchModel`, and `storage` loads one from its file.
"""
