"""What every exact average of a classifier offers, whichever sampler drew it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes._arviz import to_arviz
from pbayes._convergence import Diagnostics
from pbayes.errors import InputError
from pbayes.exact.distance import Distance, distance
from pbayes.tables.frames import as_frame
from pbayes.tables.probabilities import read_probabilities

if TYPE_CHECKING:
    from pbayes.exact.approximations import Approximation


@dataclass(frozen=True, eq=False, repr=False)
class Average(ABC):
    """The posterior average of a classifier's model, as `average` returns it.

    Its methods take ``base_proba`` if, and only if, `average` was given it.

    Attributes
    ----------
    classes
        The class labels, in the order of the columns of `predict_proba`.
    model
        The NumPyro model with its data bound: a function that needs no arguments. With ``y=None``
        it simulates the training rows' classes.
    diagnostics
        R-hat and the effective sample size, on the predictions for training rows.
    """

    classes: NDArray[Any]
    model: Callable[..., None]
    diagnostics: Diagnostics

    def __repr__(self) -> str:
        return f"<Average over {len(self.classes)} classes. {self.diagnostics}>"

    @property
    def converged(self) -> bool:
        """Whether the diagnostics became good within the budget."""
        return self.diagnostics.converged

    def predict_proba(self, X: Any, base_proba: Any = None) -> Floats:
        """The posterior mean of the probability of each class, for each row."""
        return self._proba_by_chain(X, base_proba).mean(axis=0)

    def compare(
        self, X: Any, proba: Any, *, sample_weight: Any = None, base_proba: Any = None
    ) -> Distance:
        """How far anyone's probabilities for the rows of ``X`` are from the average.

        ``proba`` has a column for each of `classes`, and a frame is matched by its names and index.
        """
        proba = read_probabilities(proba, as_frame(X), self.classes, "proba")
        return distance(self._proba_by_chain(X, base_proba), proba, sample_weight)

    def approximate(
        self,
        method: Any,
        *,
        n_steps: int | None = None,
        optimizer: Any = None,
        random_state: Any = 0,
    ) -> "Approximation":
        """Fit an approximation to the same posterior. It makes no use of the average's draws.

        Parameters
        ----------
        method
            "adf", "laplace", "mean-field", "full-rank", or a NumPyro guide for `model`: a function
            without arguments, an autoguide, or an autoguide's class.
        n_steps, optimizer
            For "mean-field", "full-rank" and guides: how many steps to take on the ELBO, and with
            which optax optimizer. The default is Adam, at a rate that decays to zero.
        random_state
            The seed of those steps, and of the approximation's draws.
        """
        raise InputError(
            "Only the average of a PatchClassifier can be approximated: a list of patches that is "
            "itself unknown has no gradient. To measure other probabilities, use compare."
        )

    def to_arviz(self, X: Any = None, base_proba: Any = None) -> Any:
        """The draws for ArviZ, and with ``X`` each one's ``probability`` by row and class."""
        posterior, sample_stats, dims = self._sites()
        if X is not None:
            blocks = list(self._proba_by_draw(X, base_proba))
            posterior = posterior | {"probability": np.concatenate(blocks, axis=2)}
            dims = dims | {"probability": ["row", "class"]}
        return to_arviz(posterior, sample_stats, coords={"class": self.classes}, dims=dims)

    def _proba_by_chain(self, X: Any, base_proba: Any) -> Floats:
        means = [block.mean(axis=1) for block in self._proba_by_draw(X, base_proba)]
        no_rows = np.empty((self.diagnostics.n_chains, 0, len(self.classes)))
        return np.concatenate([no_rows, *means], axis=1)

    @abstractmethod
    def _proba_by_draw(self, X: Any, base_proba: Any) -> Iterator[Floats]:
        """For one block of rows after another: chains by draws by rows by classes."""

    @abstractmethod
    def _sites(self) -> tuple[dict[str, Any], dict[str, Any], dict[str, list[str]]]:
        """For ArviZ: the posterior's arrays, the sampler's statistics, and the axes' names."""
