"""Crowds: many voters who each answer a few items, with few or no known labels."""
