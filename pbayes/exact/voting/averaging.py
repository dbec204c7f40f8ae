"""The exact average for a crowd: `crowd_model`, sampled with NUTS."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from numpyro import handlers
from numpyro.infer import NUTS, init_to_value

from pbayes._arrays import Floats
from pbayes._arviz import to_arviz
from pbayes._convergence import Diagnostics, Round, sample_until_converged, watched_rows
from pbayes._jax import computing
from pbayes._seeds import as_seed
from pbayes.crowds.answers import Answers
from pbayes.crowds.inference import Inference, check_answers, infer_from_codes
from pbayes.crowds.labels import label_codes
from pbayes.errors import InputError, check_integer
from pbayes.exact.nuts import DRAWS_PER_ROUND, N_CHAINS
from pbayes.exact.voting.crowd import crowd_model
from pbayes.exact.voting.standardising import StandardisedDirichlet
from pbayes.outcomes.classes import Classes
from pbayes.outcomes.distance import Distance, distance, unrounded
from pbayes.tables.frames import as_frame
from pbayes.tables.probabilities import read_probabilities

_WARMUP_ROUNDS, _FEWEST_ROUNDS = 3, 3
_DEEPEST_TREE = 6
_MOST_UNKNOWNS = 200_000
_KEPT_SITES = ("frequencies", "errors", "usual_style", "style_strength", "strength")


@dataclass(frozen=True, eq=False, repr=False)
class CrowdAverage:
    """The result of `average`.

    Attributes
    ----------
    items, classes
        Those of the answers.
    proba
        The posterior probability of each class, for each item.
    confusion
        The posterior mean of each voter's confusion matrix, as true classes by answers.
    model
        `crowd_model` with its data bound. With ``answer=None`` it simulates.
    diagnostics
        R-hat and the effective sample size, on the probabilities of up to 200 items.
    """

    items: NDArray[Any]
    classes: NDArray[Any]
    proba: Floats
    confusion: Floats
    model: Callable[..., None]
    diagnostics: Diagnostics
    _by_chain: Floats
    _draws: dict[str, Any]

    def __repr__(self) -> str:
        return f"<Average over {len(self.items):,} items. {self.diagnostics}>"

    @property
    def converged(self) -> bool:
        """Whether the diagnostics became good within the budget."""
        return self.diagnostics.converged

    @property
    def decisions(self) -> NDArray[Any]:
        """The most probable class of each item."""
        return self.classes[self.proba.argmax(axis=1)]

    def compare(self, proba: Any) -> Distance:
        """How far anyone's probabilities for the `items` are, such as ``voting.shares``."""
        items = as_frame(pd.DataFrame({"item": self.items}, index=self.items))
        proba = unrounded(read_probabilities(proba, items, self.classes, "proba"), self._by_chain)
        return distance(Classes(classes=self.classes), self._by_chain, proba)

    def to_arviz(self) -> Any:
        """The draws of what the voters share, and of each one's ``accuracy``, for ArviZ."""
        return to_arviz(self._draws, dims={"accuracy": ["voter"]})


def average(
    answers: Answers, labels: Any = None, *, random_state: Any = 0, max_draws: int = 8000
) -> CrowdAverage:
    """The posterior of `crowd_model`: the yardstick for `pbayes.voting.infer` and for the rules.

    Chains run until they agree on the items' probabilities. If the budget ends first,
    ``converged`` is false, with a warning. They start with voters who are as often right as `infer`
    finds, and so keep to the naming of the classes under which most voters tend to be right.

    Parameters
    ----------
    answers, labels
        As for `pbayes.voting.infer`.
    random_state
        The seed of the chains.
    max_draws
        The budget, over all chains and after warm-up.
    """
    check_answers(answers)
    round_size = N_CHAINS * DRAWS_PER_ROUND
    check_integer("max_draws", max_draws, round_size)
    _, n_voters, n_classes = answers.shape
    if n_classes < 2 or n_voters * n_classes**2 > _MOST_UNKNOWNS:
        raise InputError(
            f"Sampling needs at least 2 classes, and confusion matrices of at most "
            f"{_MOST_UNKNOWNS:,} cells in all. Here there are {n_classes:,} classes and "
            f"{n_voters:,} voters. Use voting.infer."
        )
    codes = label_codes(answers, labels)
    model = partial(
        crowd_model, answers.item, answers.voter, answers.shape, answer=answers.answer, labels=codes
    )
    with computing(float64=True):
        rounds = _rounds(model, answers, infer_from_codes(answers, codes), as_seed(random_state))
        (draws, means), diagnostics = sample_until_converged(
            rounds, most_rounds=max_draws // round_size, fewest_rounds=_FEWEST_ROUNDS
        )
    by_chain = means["probability"].mean(axis=1)
    return CrowdAverage(
        items=answers.items,
        classes=answers.classes,
        proba=by_chain.mean(axis=0),
        confusion=means["confusion"].mean(axis=(0, 1)),
        model=model,
        diagnostics=diagnostics,
        _by_chain=by_chain,
        _draws=draws,
    )


def _rounds(model: Any, answers: Answers, rough: Inference, seed: int) -> Iterator[Round]:
    """Warm up, and then yield round after round. The rough answer only shapes the coordinates."""
    counts = np.zeros(rough.confusion.shape)
    np.add.at(counts.swapaxes(1, 2), (answers.voter, answers.answer), rough.proba[answers.item])
    standardised = {"confusion": StandardisedDirichlet(counts), "style": StandardisedDirichlet(0.0)}
    usual_style = np.append([9.0, 1.0], np.ones(len(rough.classes)))
    start = {
        "frequencies": rough.frequencies,
        "strength": rough.strength,
        "usual_style": usual_style / usual_style.sum(),
        "confusion_noise": np.zeros(counts.shape),
    }
    kernel = NUTS(
        handlers.reparam(model, standardised),
        init_strategy=init_to_value(values=start),
        max_tree_depth=_DEEPEST_TREE,
        step_size=0.05,
    )
    watched = watched_rows(len(rough.items))

    @jax.jit
    def step(state: Any, means: Any) -> tuple[Any, Any, Any]:
        state = kernel.sample(state, (), {})
        sites = kernel.postprocess_fn((), {})(state.z)
        right = jax.numpy.diagonal(sites["confusion"], axis1=1, axis2=2)
        draw = {name: sites[name] for name in _KEPT_SITES}
        draw["accuracy"] = right @ sites["frequencies"]
        means = {name: mean + sites[name] / DRAWS_PER_ROUND for name, mean in means.items()}
        of_likeliest = sites["probability"][watched, rough.proba[watched].argmax(axis=1)]
        return state, means, (draw, of_likeliest, state.diverging)

    def advance(state: Any) -> tuple[Any, Any]:
        """One round of one chain. The loop is Python's, so that it can be interrupted."""
        means = {"probability": np.zeros((1, *rough.proba.shape)), "confusion": 0 * counts[None]}
        records = []
        for _ in range(DRAWS_PER_ROUND):
            state, means, record = step(state, means)
            records.append(jax.device_get(record))
        draws, of_likeliest, is_divergent = _stacked(records)
        return state, ((draws, means), of_likeliest, is_divergent.sum())

    begin = jax.jit(lambda key: kernel.init(key, _WARMUP_ROUNDS * DRAWS_PER_ROUND, None, (), {}))
    states: Any = [begin(key) for key in jax.random.split(jax.random.key(seed), N_CHAINS)]
    for _ in range(_WARMUP_ROUNDS):
        states = [advance(state)[0] for state in states]
    while True:
        states, results = zip(*map(advance, states), strict=True)
        kept, proba, divergences = _stacked(results)
        yield Round(kept, proba, int(divergences.sum()))


def _stacked(trees: Any) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
