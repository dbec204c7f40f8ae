"""The paper's Table 1, run in exact fractions with ordered classes, K = 4 and no labels."""

import numpy as np

# fmt: off
OPINIONS = np.array([
    [6, 12, 2, 8], [2, 3, 8, 1], [5, 7, 9, 12], [12, 13, 7, 4], [7, 3, 12, 13],
    [6, 7, 12, 3], [13, 9, 5, 10], [5, 2, 8, 6], [5, 3, 9, 11], [7, 2, 6, 10],
    [13, 4, 2, 1], [8, 7, 2, 8], [5, 5, 5, 5], [4, 5, 5, 7], [3, 8, 13, 2],
])
DISAGREEMENT = [
    3.605551, 2.692582, 2.58602, 3.674235, 4.023369, 3.24037, 2.861381, 2.165064,
    3.162278, 2.861381, 4.743416, 2.487469, 0.0, 1.089725, 4.387482,
]
# fmt: on
CLUSTER = [1, 3, 3, 1, 1, 2, 2, 3, 2, 2, 0, 3, 3, 3, 0]
DECISIONS = [6, 2, 5, 12, 7, 6, 13, 5, 5, 7, 13, 8, 5, 4, 3]
WEIGHTS = [
    [0.5, 0.5, 0.5, 0.5],
    [0.828125, 0.390625, 0.390625, 0.390625],
    [1.3206329346, 0.3025054932, 0.3025054932, 0.3025054932],
    [1.9840942578, 0.2325984682, 0.2325984682, 0.2325984682],
    [2.4377692656, 0.1900009489, 0.1900009489, 0.2183992951],
]


def ensemble(seed, n_examples=30, n_voters=5, n_classes=3, silence=0.0):
    """Opinions of voters that range from poor to good, and the truth."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=n_examples)
    guesses = rng.integers(n_classes, size=(n_examples, n_voters))
    knows = rng.random(guesses.shape) < np.linspace(0.05, 0.75, n_voters)
    opinions = np.where(knows, labels[:, None], guesses)
    if silence:
        opinions = np.where(rng.random(guesses.shape) < silence, np.nan, opinions)
    return opinions, labels


def as_rows(opinions):
    """Opinions as the plain loop takes them: lists of whole numbers and None."""
    return [[None if np.isnan(x) else int(x) for x in row] for row in opinions]
