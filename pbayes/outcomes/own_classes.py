"""Classes under a likelihood of the user's own.

Nothing is assumed of what its scores mean. They are credited to classes only if they behave like
the scores of classes, and are spoken of as odds only if the likelihood is the softmax.

Another classifier's probabilities cannot be added to such scores. They are multiplied by the
evidence of the patches instead::

    P(class) ∝ base(class) · likelihood(class | scores) / likelihood(class | no patch)

So a model without patches gives its base, under any likelihood and any parameters. For the softmax
this is the same as adding the logarithm of the base to the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from pbayes._arrays import Floats, bucket, padded
from pbayes._jax import computing
from pbayes.errors import InputError
from pbayes.outcomes.base import Outcome, Scale
from pbayes.outcomes.classes import Classes, count_targets, softmax
from pbayes.outcomes.likelihood import Likelihood, log_probabilities, score_names
from pbayes.outcomes.likelihood_checks import as_likelihood

_N_PROBES = 64


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnClasses(Classes):
    """Classes whose probabilities come from ``likelihood``.

    Attributes
    ----------
    ranks
        The number by which the likelihood knows each class.
    """

    likelihood: Likelihood
    ranks: tuple[int, ...]

    @classmethod
    def of(cls, plain: Classes, likelihood: Any, ranks: Sequence[int]) -> "OwnClasses":
        """The same classes under a likelihood, which is checked."""
        checked = as_likelihood(likelihood, len(plain.classes))
        return cls(**vars(plain), likelihood=checked, ranks=tuple(ranks))

    @property
    def n_lists(self) -> int:
        """As many as the likelihood reads scores."""
        return self.likelihood.sizes(len(self.classes))[0]

    @property
    def n_parameters(self) -> int:
        """As many as the likelihood learns."""
        return self.likelihood.sizes(len(self.classes))[1]

    @cached_property
    def is_by_class(self) -> bool:
        """Whether each score favours one class, and only the differences between them matter."""
        n_classes = len(self.classes)
        if self.n_lists not in (n_classes, count_targets(n_classes)):
            return False
        scores, proba = self._probes()
        if self.n_lists == n_classes and not np.allclose(self._probes(1.0)[1], proba):
            return False
        raised = np.arange(_N_PROBES) % self.n_lists
        favoured = np.arange(_N_PROBES), raised + n_classes - self.n_lists
        after = self._probes(np.eye(scores.shape[1])[raised])[1]
        return bool((after[favoured] >= proba[favoured]).all())

    @cached_property
    def is_softmax(self) -> bool:
        """Whether the likelihood gives the probabilities of the default one."""
        scores, proba = self._probes()
        return self.is_by_class and np.allclose(proba, softmax(self.scores_of(scores)), atol=0)

    def _probes(self, shift: Any = 0.0) -> tuple[Floats, Floats]:
        """Some fixed scores from small to large, and the probabilities once they are shifted."""
        counter = np.arange(1, _N_PROBES * self.n_lists + 1).reshape(_N_PROBES, -1)
        scores = np.sin(counter**2) * np.geomspace(0.3, 12, _N_PROBES)[:, None]
        parameters = np.cos(np.arange(1, self.n_parameters + 1))
        start = np.zeros((_N_PROBES, len(self.classes)))
        return scores, self._proba(start, scores + shift, parameters, on_base=False)

    @property
    def names(self) -> NDArray[Any]:
        """The classes if the scores are theirs, or else what the likelihood calls its scores."""
        return super().names if self.is_by_class else score_names(self.likelihood, self.n_lists)

    def offset(self, start: Floats) -> Floats:
        """The start is on the scale of the scores only under the softmax."""
        return start if self.is_softmax else np.zeros((len(start), len(self.names)))

    def expected(self, start: Floats, scores: Floats, parameters: Floats) -> Floats:
        """The probability of each class."""
        own = scores[..., -self.n_lists :]
        if self.n_lists < len(self.names):
            own = own - scores[..., :1]
        return self._proba(start, own, parameters, self.needs_base)

    def _proba(self, start: Floats, scores: Floats, parameters: Floats, on_base: bool) -> Floats:
        n_rows = scores.shape[-2]
        n_padded = bucket(n_rows, _N_PROBES, steps=1)
        by_draw = np.moveaxis(scores.reshape(-1, n_rows, self.n_lists), -1, 1)
        by_draw = padded(by_draw, *by_draw.shape[:2], n_padded)
        parameters = np.asarray(parameters, float).reshape(len(by_draw), self.n_parameters)
        with computing(float64=True):
            evidence = np.asarray(_by_draw(self._ranked(on_base), by_draw, parameters))
        return softmax(start + evidence[:, :n_rows].reshape(*scores.shape[:-1], -1))

    def _ranked(self, on_base: bool) -> "_Ranked":
        return _Ranked(self.likelihood, self.ranks, on_base)

    def observed(self, y: NDArray[Any], start: Floats) -> tuple[Any, NDArray[Any], Floats]:
        """The likelihood and the ranks. A base that is not added goes along with each class."""
        if self.needs_base and not self.is_softmax:
            with_base = np.column_stack([y, self._log_base(start)]).astype(np.float32)
            return self._ranked(on_base=True), with_base, self.start_of_lists(start)
        return self.likelihood, np.array(self.ranks, np.int32)[y], self.start_of_lists(start)

    def start_of_lists(self, start: Floats) -> Floats:
        """Zeros, except under the softmax."""
        zeros = np.zeros((self.n_lists, len(start)))
        return super().start_of_lists(start) if self.is_softmax else zeros

    def _logits(self, start: Floats, sampled: Any, parameters: Any) -> Any:
        on_base = self.needs_base and not self.is_softmax
        evidence = self._ranked(on_base).evidence(sampled, parameters)
        return evidence + self._log_base(start) if on_base else evidence

    @property
    def has_plain_link(self) -> bool:
        """Only under the softmax."""
        return self.is_softmax

    def scale(self, score: int) -> Scale:
        """Odds under the softmax, and otherwise the bare score."""
        if self.is_by_class:
            return (
                super().scale(score) if self.is_softmax else Scale("score", str(self.names[score]))
            )
        return Scale(str(self.names[score]))

    def contrast(self, scores: Floats) -> Floats:
        """Scores of classes count against each other, and other scores as they are."""
        return super().contrast(scores) if self.is_by_class else Outcome.contrast(self, scores)

    def opposite(self, score: int) -> int | None:
        """Of two classes' scores, the other."""
        return super().opposite(score) if self.is_by_class else None

    def sql_link(self, scores: Sequence[str], greatest: str) -> list[list[str]]:
        """That of the softmax. Any other likelihood is refused."""
        if not self.is_softmax:
            raise InputError(
                "This model needs your own likelihood, which a query cannot compute. "
                "pbayes.compact(model, X).model imitates it, and runs as SQL."
            )
        return super().sql_link(scores, greatest)

    def record(self) -> dict[str, Any]:
        """The likelihood is code, so a file keeps only its name and some of its values."""
        return super().record() | {
            "ranks": self.ranks,
            "likelihood": {"name": type(self.likelihood).__name__, "values": self.fingerprint()},
        }

    def fingerprint(self) -> list[float]:
        """Probabilities at fixed scores and parameters, by which to recognise the likelihood."""
        return self._probes()[1][::8].ravel().round(9).tolist()


@dataclass(frozen=True)
class _Ranked:
    """A likelihood, with the classes in their sorted order.

    As a likelihood itself, it is that of the module's formula. A row's y is then its class's
    position, followed by the logarithms of its base.
    """

    likelihood: Likelihood
    ranks: tuple[int, ...]
    on_base: bool

    def evidence(self, scores: Array, parameters: Array) -> Array:
        """What the scores add to the log probability of each class, on the last axis."""
        found = log_probabilities(self.likelihood, scores, parameters, len(self.ranks))
        if self.on_base:
            no_patch = jnp.zeros((len(scores), 1), scores.dtype)
            found -= log_probabilities(self.likelihood, no_patch, parameters, len(self.ranks))[0]
        return found[..., np.array(self.ranks)]

    def log_density(self, scores: Array, y: Array, parameters: Array) -> Array:
        """The log probability of each row's class, given its base."""
        log_proba = jax.nn.log_softmax(y[..., 1:] + self.evidence(scores, parameters))
        return jnp.where(y[..., :1] == jnp.arange(len(self.ranks)), log_proba, 0).sum(axis=-1)


@partial(jax.jit, static_argnames="ranked")
def _by_draw(ranked: _Ranked, scores: Array, parameters: Array) -> Array:
    return jax.vmap(ranked.evidence)(scores, parameters)
