"""The average over whole classifiers."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import Progress
from sklearn.utils.validation import check_is_fitted

from pbayes import sampler
from pbayes._seeds import as_seed
from pbayes.errors import InputError, PbayesWarning, check_integer
from pbayes.estimators.base import BasePatchClassifier
from pbayes.estimators.bayesian_draws import model_from_run
from pbayes.estimators.bayesian_terms import Terms
from pbayes.estimators.training import training_set
from pbayes.model.patches import INTERVAL_MASS

#: A chain whose predictions are farther than this from the average of all gets a warning.
_MAX_DISAGREEMENT = 0.1


class BayesianPatchClassifier(BasePatchClassifier):
    """The posterior average over whole lists of patches, their conditions included.

    A patch adds θ to the score of one class on the rows that meet a conjunction of up to three
    conditions. The size of a typical θ, the useful columns and the number of patches in use are
    learned with the patches, so nothing needs tuning. docs/bayesian.md has the model.

    Parameters
    ----------
    n_patches
        The patches of each class in one classifier; two classes share one list. By default, 128
        over the number of classes, and at least 24. Those that the data don't need switch off.
    n_sweeps
        How often each chain visits every patch. The first third is warm-up.
    n_chains
        The number of independent chains.
    n_draws
        How many classifiers to keep, rounded up to the same number from each chain, and at most
        one for each sweep after the warm-up. Model size and prediction time grow with it.
    spread
        From 0 to 1: the share of its distance from the mean score that each draw keeps when
        their probabilities are averaged. With 1, ``predict_proba`` is the plain posterior average,
        which is too timid where classes lie well apart. Intervals and rules do not depend on it.
    classes
        All the classes, where ``y`` may lack some. ``classes_`` holds them sorted.
    n_bins
        A numeric column offers a threshold between each two of this many quantile intervals.
    column_types
        "nominal", "numeric" or "ignore" by column name, in place of the inferred type.
    random_state
        The seed. It fixes the result for a given device and version of JAX.
    verbose
        Whether to show progress, on standard error.

    Attributes
    ----------
    model_ : PatchModel
        The drawn classifiers, with each rule's inclusion probability and effect.
    classes_ : ndarray
        The class labels.
    disagreement_ : float
        How far the chains are from agreeing: the share of probability that the most deviant one
        puts on other classes than their average does, in the mean over the training rows. Above
        0.1, ``fit`` warns.

    Examples
    --------
    >>> X = {"sky": ["sun", "rain"] * 20}
    >>> model = BayesianPatchClassifier(random_state=0).fit(X, ["walk", "bus"] * 20)
    >>> model.predict({"sky": ["sun"]}).tolist()
    ['walk']
    >>> lower, upper = model.predict_interval({"sky": ["sun"]})
    >>> bool(lower[0, 1] > 0.8)
    True
    """

    def __init__(
        self,
        n_patches: int | None = None,
        *,
        n_sweeps: int = 90,
        n_chains: int = 4,
        n_draws: int = 200,
        spread: float = 0.75,
        classes: Sequence[Any] | None = None,
        n_bins: int = 64,
        column_types: Mapping[str, str] | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_patches = n_patches
        self.n_sweeps = n_sweeps
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.spread = spread
        self.classes = classes
        self.n_bins = n_bins
        self.column_types = column_types
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, base_proba: Any = None) -> Self:
        """Draw classifiers from the posterior.

        Parameters
        ----------
        X
            A frame or array, as it is: text, numbers and missing values.
        y
            The class of each row.
        sample_weight
            How often each row counts. These are counts: doubling them doubles the evidence.
        base_proba
            Another classifier's held-out probabilities, one column for each class in sorted order,
            to start from. Predictions then need that classifier's probabilities too.
        """
        self._check_settings()
        n_sweeps, n_chains, n_draws = self.n_sweeps, self.n_chains, self.n_draws
        n_warmup = n_sweeps // 3
        seed = int(np.random.RandomState(as_seed(self.random_state)).randint(2**31 - 1))
        data = training_set(
            X,
            y,
            sample_weight,
            base_proba,
            n_bins=self.n_bins,
            column_types=self.column_types,
            classes=self.classes,
        ).merged()
        n_classes = len(data.classes)
        n_patches = self.n_patches or _default_patches(n_classes)

        terms = Terms(data)
        with _progress(n_sweeps, self.verbose) as progress:
            run = sampler.sample(
                sampler.make_problem(
                    terms.vocabulary, data.labels, n_classes, data.weight, data.start
                ),
                seed,
                n_patches=n_patches,
                n_chains=n_chains,
                n_warmup=n_warmup,
                n_sweeps=n_sweeps - n_warmup,
                n_draws=min(math.ceil(n_draws / n_chains), n_sweeps - n_warmup),
                progress=progress,
            )
        self._adopt(replace(model_from_run(run, terms, data), spread=float(self.spread)))
        self._trace: dict[str, Any] = {
            "scale": run.scale,
            "n_rules": np.count_nonzero(run.support, axis=(2, 3)),
            "training_loss": -run.log_likelihood / data.weight.sum(),
        }
        self.disagreement_ = run.disagreement
        if run.disagreement > _MAX_DISAGREEMENT:
            warnings.warn(
                f"The chains disagree: on a typical training row, one puts {run.disagreement:.0%} "
                "of the probability elsewhere than their average does. That may still predict "
                f"well, but raise n_sweeps from {n_sweeps:,} before trusting rules and intervals.",
                PbayesWarning,
                stacklevel=2,
            )
        return self

    def _check_settings(self) -> None:
        check_integer("n_sweeps", self.n_sweeps, 1, 10_000_000)
        check_integer("n_chains", self.n_chains, 1, 64)
        check_integer("n_draws", self.n_draws, 1)
        check_integer("n_bins", self.n_bins, 2, 1000)
        if self.n_patches is not None:
            check_integer("n_patches", self.n_patches, 1, 1000)
        if not (isinstance(self.spread, Real) and 0 <= float(self.spread) <= 1):
            raise InputError(f"spread must be a number from 0 to 1, not {self.spread!r}.")

    def predict_interval(
        self, X: Any, base_proba: Any = None, mass: float = INTERVAL_MASS
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lower and upper ends of a central credible interval around each probability."""
        frame = self._aligned(X)
        return self.model_.predict_interval(frame, base_proba, mass)

    def to_arviz(self, X: Any = None, base_proba: Any = None) -> Any:
        """The draws as ArviZ's ``InferenceData`` (0.x) or ``DataTree`` (1.x).

        Patches have no fixed identity across draws, so the variables describe whole classifiers:
        the prior ``scale`` of θ, ``n_rules`` (the patches that cover some training row), the
        mean ``training_loss``, and, given ``X``, the ``probability`` of each class on its rows.
        """
        from pbayes._arviz import to_arviz

        check_is_fitted(self)
        if X is None:
            return to_arviz(self._trace)
        frame, start = self.model_._inputs(self._aligned(X), base_proba)
        proba = np.empty((self._trace["scale"].size, *start.shape))
        for rows, part in self.model_._proba_by_draw(frame, start):
            proba[:, rows] = part
        return to_arviz(
            self._trace | {"probability": proba.reshape(*self._trace["scale"].shape, *start.shape)},
            coords={"class": self.classes_},
            dims={"probability": ["row", "class"]},
        )


def _default_patches(n_classes: int) -> int:
    # The rows play no part, so that the time of a fit stays linear in them.
    return max(128 // n_classes, 24)


@contextmanager
def _progress(n_sweeps: int, verbose: bool) -> Iterator[Callable[[int], None]]:
    with Progress(console=Console(stderr=True), disable=not verbose, redirect_stdout=False) as bar:
        task = bar.add_task("Sampling", total=n_sweeps)
        yield lambda done: bar.advance(task, done)
