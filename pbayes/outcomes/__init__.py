"""Scores into outcomes: what a model's scores say of the thing that it predicts.

`base` defines what every kind of outcome provides, and each kind has a file. `likelihood` holds
what the sampler needs, in JAX. Prediction from a stored model of a built-in kind needs NumPy alone.
"""
