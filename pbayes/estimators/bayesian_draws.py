"""From the sampler's arrays to a fitted model."""

from dataclasses import replace

import numpy as np

from pbayes.estimators.bayesian_terms import Terms
from pbayes.estimators.training import TrainingSet
from pbayes.model.fitted import PatchModel
from pbayes.model.patches import summarise_draws
from pbayes.sampler import Run


def model_from_run(run: Run, terms: Terms, data: TrainingSet) -> PatchModel:
    """The average of the drawn classifiers, chain after chain.

    An intercept becomes a patch without terms. Conjunctions that no row could ever meet are left
    out; those that merely no training row meets stay, as they are doubt about new rows.
    """
    n_chains, per_chain, n_lists, n_patches, n_places = run.terms.shape
    n_draws = n_chains * per_chain
    one_more = [(0, 0), (0, 0), (0, 0), (0, 1)]
    conjunctions = np.sort(np.pad(run.terms, [*one_more, (0, 0)])).reshape(-1, n_places)
    support = np.pad(run.support, one_more, constant_values=data.weight.sum()).ravel()
    theta = np.concatenate([run.theta, run.intercept[..., None]], axis=-1).ravel()
    draw, target, _ = np.indices((n_draws, n_lists, n_patches + 1)).reshape(3, -1)

    keys = np.ravel_multi_index(tuple(conjunctions.T), (conjunctions.max() + 1,) * n_places)
    _, first, distinct = np.unique(keys, return_index=True, return_inverse=True)
    conditions = [terms.condition(row) for row in conjunctions[first].tolist()]
    can_hold = np.array([condition is not None for condition in conditions])
    kept = can_hold[distinct]

    merged, patches, draws = summarise_draws(
        [condition for condition in conditions if condition is not None],
        support[first][can_hold],
        n_draws,
        draw[kept],
        (np.cumsum(can_hold) - 1)[distinct[kept]],
        target[kept] + len(data.classes) - n_lists,
        theta[kept],
    )
    return replace(data.neutral_model(), conditions=merged, patches=patches, draws=draws)
