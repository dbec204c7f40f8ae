"""Ordered, clustered voting, after Puuronen, Terziyan and Omelayenko.

`run` orders a batch of examples by how much an ensemble's voters disagree on them, cuts it into
clusters, and reweights the voters after each. `relax` is its differentiable twin, and `learn`
descends through that. To read the method, start with `steps.clustered_voting`. For the sparse
`answers` of a crowd, `infer` finds the classes without labels; these two live in `pbayes.crowds`.
"""

from pbayes.crowds.answers import Answers, answers
from pbayes.crowds.inference import Inference, infer
from pbayes.voting.learning import Learned, LearnedOrdering, learn
from pbayes.voting.prediction import shares
from pbayes.voting.protocol import Disagreement, Ordering, Tally, WeightRule
from pbayes.voting.relaxation import RelaxedRun, rank_scores, relax
from pbayes.voting.rules import (
    BetaAccuracy,
    DirichletConfusion,
    Hedge,
    Paper,
    WeightedMajority,
)
from pbayes.voting.sequence import Run, run
from pbayes.voting.settings import clusters_for_budget
from pbayes.voting.steps import Bounded

__all__ = [
    "Answers",
    "BetaAccuracy",
    "Bounded",
    "DirichletConfusion",
    "Disagreement",
    "Hedge",
    "Inference",
    "Learned",
    "LearnedOrdering",
    "Ordering",
    "Paper",
    "RelaxedRun",
    "Run",
    "Tally",
    "WeightRule",
    "WeightedMajority",
    "answers",
    "clusters_for_budget",
    "infer",
    "learn",
    "rank_scores",
    "relax",
    "run",
    "shares",
]
