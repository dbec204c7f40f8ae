"""The moves of a sweep. Each leaves the posterior invariant, and knows nothing of the outcome.

Most return what they changed together with their `MoveCounts`.
"""
