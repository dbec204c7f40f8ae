"""What the Bayesian classifier and regressor share: the run of the sampler, and its draws."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from rich.console import Console
from rich.progress import Progress
from sklearn.utils.validation import check_is_fitted

from pbayes._convergence import diagnose
from pbayes._seeds import as_seed
from pbayes.errors import check_integer
from pbayes.estimators.arviz_export import TrainingWeights, draws_to_arviz
from pbayes.estimators.base import PatchEstimator
from pbayes.estimators.bayesian_diagnostics import disagreement, on_watched_rows, warn_of_doubts
from pbayes.estimators.bayesian_draws import model_from_draws, trace_of
from pbayes.estimators.bayesian_posterior import list_kernel, list_posterior
from pbayes.estimators.training import TrainingSet
from pbayes.sampler.chains import Chains
from pbayes.sampler.kernel import Kernel


class BayesianEstimator(PatchEstimator):
    """A subclass says in ``_training_set`` what the outcome is, and names its rows' ``base``."""

    n_patches: int | None
    n_sweeps: int
    n_chains: int
    n_draws: int
    n_bins: int
    column_types: Mapping[str, str] | None
    random_state: Any
    verbose: bool

    def _training_set(self, X: Any, y: Any, sample_weight: Any, base: Any) -> TrainingSet:
        """The checked and encoded rows."""
        raise NotImplementedError

    def _simulated_set(self, X: Any, sample_weight: Any, base: Any) -> TrainingSet:
        """The same for rows whose outcomes are yet to be simulated, with stand-ins for those."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_integer("n_sweeps", self.n_sweeps, 1, 10_000_000)
        check_integer("n_chains", self.n_chains, 1, 64)
        check_integer("n_draws", self.n_draws, 1)
        check_integer("n_bins", self.n_bins, 2, 1000)
        if self.n_patches is not None:
            check_integer("n_patches", self.n_patches, 1, 1000)

    def _fit(self, X: Any, y: Any, sample_weight: Any, base: Any, spread: float = 1.0) -> None:
        whole = self._training_set(X, y, sample_weight, base)
        data = whole.merged()
        posterior = list_posterior(data, vars(self))
        n_warmup = self.n_sweeps // 3
        n_kept = min(math.ceil(self.n_draws / self.n_chains), self.n_sweeps - n_warmup)
        with _progress(self.n_sweeps * self.n_chains, self.verbose) as progress:
            chains = Chains(
                posterior, as_seed(self.random_state), self.n_chains, n_warmup, progress
            )
            draws = chains.run(self.n_sweeps - n_warmup, n_kept)
        self._adopt(replace(model_from_draws(draws, posterior, whole), spread=spread))
        self._trace = trace_of(draws, posterior)
        self._weights = TrainingWeights.of(y, sample_weight)

        expected, watched = on_watched_rows(draws, posterior, data, chains.watched)
        self.diagnostics_ = replace(diagnose(watched), acceptance=chains.acceptance)
        self.disagreement_ = disagreement(data.outcome, expected, data.weight[chains.watched])
        warn_of_doubts(self.diagnostics_, self.disagreement_, self.n_sweeps)

    def _kernel(self, X: Any, y: Any, sample_weight: Any, base: Any) -> Kernel:
        data = self._training_set(X, y, sample_weight, base).merged()
        return list_kernel(data, list_posterior(data, vars(self)), X, base)

    def _to_arviz(self, X: Any, base: Any, y: Any, sample_weight: Any) -> Any:
        check_is_fitted(self)
        rows = (None if X is None else self._aligned(X, y=y), y, sample_weight, base)
        return draws_to_arviz(self.model_, self._trace, rows, self._weights)


@contextmanager
def _progress(n_sweeps: int, verbose: bool) -> Iterator[Callable[[], None]]:
    with Progress(console=Console(stderr=True), disable=not verbose, redirect_stdout=False) as bar:
        task = bar.add_task("Sampling", total=n_sweeps)
        yield lambda: bar.advance(task)
