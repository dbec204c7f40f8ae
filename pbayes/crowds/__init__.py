"""Sparse answers and their model: many voters who each answer a few items, with few labels or none.

The public names, `answers` and `infer`, are in `pbayes.voting`.
"""
