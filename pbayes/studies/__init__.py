"""Experiments on models and tables: results as data, without printing or plotting."""
