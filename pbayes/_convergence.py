"""Judge Markov chains by their predictions, and run them until those have settled.

Parameters may wander along directions that no prediction depends on, and equivalent rules may swap
places between chains. So R-hat and the effective sample size are taken on predicted probabilities.

Both are ArviZ's, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization,
folding, and localization", https://arxiv.org/abs/1903.08008.
"""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from arviz_stats.base import array_stats  # ArviZ's statistics, without its slow plotting imports
from numpy.typing import ArrayLike

from pbayes._arrays import Integers
from pbayes.errors import counted, warn

#: Chains have converged if R-hat is at most this, and the next two limits hold as well.
LARGEST_R_HAT = 1.02
SMALLEST_ESS = 400
LARGEST_DIVERGENT_SHARE = 0.01

_MOST_ROWS_WATCHED = 200
#: A probability whose draws have a smaller standard deviation cannot move the average.
_SETTLED = 1e-3


@dataclass(frozen=True)
class Diagnostics:
    """How well Markov chains agree on their predictions. It prints as a sentence.

    Attributes
    ----------
    r_hat
        The largest R-hat among the watched probabilities: split, rank-normalised and folded.
    ess
        Their smallest bulk effective sample size, over all chains together.
    divergences
        How many of the draws ended a divergent trajectory.
    n_chains, n_draws
        The number of chains, and of draws in each.
    acceptance
        For each move of the sampler over lists, the share of its tries that changed the state.
    """

    r_hat: float
    ess: float
    divergences: int
    n_chains: int
    n_draws: int
    acceptance: dict[str, float] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.02, the ESS at least 400, and at most 1% of draws diverged."""
        return not self._faults()

    def __str__(self) -> str:
        run = f"{counted(self.n_chains, 'chain')} of {counted(self.n_draws, 'draw')}"
        if faults := self._faults():
            return f"NOT CONVERGED after {run}: {'; '.join(faults)}."
        return (
            f"Converged after {run}: R-hat is {self.r_hat:.3f} and the effective sample size "
            f"{self.ess:,.0f}, with {counted(self.divergences, 'divergence')}."
        )

    def _faults(self) -> list[str]:
        faults = []
        if not self.r_hat <= LARGEST_R_HAT:
            faults.append(f"R-hat is {self.r_hat:.3f}, above {LARGEST_R_HAT}")
        if not self.ess >= SMALLEST_ESS:
            faults.append(f"the effective sample size is {self.ess:,.0f}, below {SMALLEST_ESS}")
        if self.divergences > LARGEST_DIVERGENT_SHARE * self.n_chains * self.n_draws:
            faults.append(f"{counted(self.divergences, 'draw')} diverged")
        return faults


def watched_rows(n_rows: int) -> Integers:
    """Return the rows whose predictions are diagnosed: all of a few, or 200 evenly spread."""
    return np.linspace(0, n_rows - 1, min(n_rows, _MOST_ROWS_WATCHED)).astype(np.intp)


def diagnose(watched: ArrayLike, divergences: int = 0) -> Diagnostics:
    """Return the diagnostics of probabilities that are given as chains by draws by anything.

    Probabilities that hardly vary are left out, and a lone chain is judged by its two halves. With
    too few draws, or any that is not finite, R-hat and the effective sample size are NaN.

    >>> draws = np.random.default_rng(0).random((4, 500))
    >>> diagnose(draws).converged, diagnose(draws / [[1], [1], [1], [3]]).converged
    (True, False)
    """
    draws = np.asarray(watched, np.float64)
    n_chains, n_draws = draws.shape[:2]
    draws = draws.reshape(n_chains, n_draws, -1)
    if n_chains == 1:
        draws = np.stack(np.split(draws[0, n_draws % 2 :], 2))
    if draws.shape[1] < 4 or not np.isfinite(draws).all():
        r_hat = ess = np.nan
    elif not np.ptp(draws, axis=(0, 1)).any():  # every draw predicts the same
        r_hat, ess = 1.0, n_chains * n_draws
    else:
        spread = draws.std(axis=(0, 1))
        draws = draws[..., spread >= min(_SETTLED, spread.max())]
        with np.errstate(divide="ignore", invalid="ignore"):  # Frozen chains have no variance.
            r_hat = array_stats.rhat(draws, chain_axis=0, draw_axis=1, method="rank").max()
            ess = array_stats.ess(draws, chain_axis=0, draw_axis=1, method="bulk").min()
    return Diagnostics(float(r_hat), float(ess), int(divergences), n_chains, n_draws)


class Round(NamedTuple):
    """Some further draws of every chain, after warm-up.

    Attributes
    ----------
    draws
        Whatever is to be kept: a pytree of arrays that are chains by draws by anything.
    watched
        The probabilities to diagnose, likewise.
    divergences
        How many of these draws diverged.
    """

    draws: Any
    watched: ArrayLike
    divergences: int = 0


def sample_until_converged(
    rounds: Iterable[Round], *, most_rounds: int, fewest_rounds: int = 1
) -> tuple[Any, Diagnostics]:
    """Take rounds until the chains have converged, and return their joined draws and diagnostics.

    If the budget is spent first, a `PbayesWarning` says why.
    """
    taken: list[Round] = []
    next_check = float(fewest_rounds)
    for latest in itertools.islice(rounds, most_rounds):
        taken.append(latest)
        if len(taken) >= min(next_check, most_rounds):
            watched = _joined(*(each.watched for each in taken))
            diagnostics = diagnose(watched, sum(each.divergences for each in taken))
            if diagnostics.converged:
                break
            next_check = 1.25 * len(taken)  # a check costs in proportion to all the draws so far

    if not diagnostics.converged:
        warn(f"{diagnostics} The budget is spent, so take this average as rough.")
    return jax.tree.map(_joined, *(each.draws for each in taken)), diagnostics


def _joined(*parts: ArrayLike) -> Any:
    return np.concatenate(parts, axis=1)
