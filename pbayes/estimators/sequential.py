"""The paper's classifier: patches added one after another."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import tee
from math import comb
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pbayes.errors import InputError, check_integer, listed
from pbayes.estimators import candidates
from pbayes.estimators.base import BasePatchClassifier
from pbayes.estimators.candidates import Group
from pbayes.estimators.design import Plan, make_design
from pbayes.estimators.replay import replay
from pbayes.estimators.training import TrainingSet, next_batch, row_labels, training_set
from pbayes.model.conditions import Condition
from pbayes.model.families import Family
from pbayes.model.fitted import PatchModel
from pbayes.model.patches import join_patches, make_patches
from pbayes.outcomes.classes import count_targets
from pbayes.patches._fast.cells import Summary
from pbayes.patches._fast.narrow import is_plainly_weak
from pbayes.patches._fast.sequence import PatchSequence
from pbayes.patches.design import Design
from pbayes.patches.estimates import PointEstimate, as_estimate
from pbayes.patches.priors import Prior, as_pair_prior, as_prior
from pbayes.patches.single import Posterior, posterior
from pbayes.patches.trials import integrable
from pbayes.tables.encoding import Column
from pbayes.tables.labels import as_labels, encode_labels


class PatchClassifier(BasePatchClassifier):
    """Patch learning (section 3 of the paper): PL1 and PL2.

    It starts from even odds and adds a patch for every observed value of every column, and then
    for every observed pair of values. Each patch gets a point estimate from its exact posterior,
    given the patches before it. With more than two classes, a condition gets a patch for each
    class, the most frequent first.

    Parameters
    ----------
    degree
        1 for single values (PL1), 2 for pairs as well (PL2), 0 for only ``conditions``.
    estimate
        "projection" (the paper's KL projection), "mode_theta", "mode_alpha", "mean" (of α), or a
        `pbayes.patches.PointEstimate`.
    prior, pair_prior
        The prior for single values and your own conditions, and that for pairs: ``(a, b)`` for
        α ~ Beta(a, b), a NumPyro distribution, or a `pbayes.patches.Prior`. For pairs, "auto" is
        Beta(k, k) with k an eighth of the number of pairs of columns, and at least 8.
    order
        The order of the columns: "informative" (by descending mutual information with the class),
        "given", "random", or a list of names or positions, which any others follow.
    n_passes
        How often to go through the conditions. A further pass appends new patches, and so uses
        the same rows again: its intervals and Bayes factors count them twice.
    conditions
        Your own conditions from `pbayes.conditions`, added after the others; or a
        `pbayes.conditions.Family` that makes them. Those that cover no row are skipped.
    classes
        All the classes, where ``y`` may lack some. ``classes_`` holds them sorted.
    n_bins
        The number of quantile intervals into which a numeric column is cut.
    column_types
        "nominal", "numeric" or "ignore" by column name, in place of the inferred type.
    random_state
        The seed for ``order="random"``.

    Attributes
    ----------
    model_ : PatchModel
        The fitted patches. ``model_.patches`` summarises the posterior of every one.
    classes_ : ndarray
        The class labels.

    Examples
    --------
    >>> X = {"sky": ["sun", "sun", "rain", "rain"]}
    >>> model = PatchClassifier().fit(X, ["walk", "walk", "bus", "bus"])
    >>> model.predict_proba({"sky": ["sun"]}).round(3)
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        degree: int = 1,
        *,
        estimate: str | PointEstimate = "projection",
        prior: Any = (1, 1),
        pair_prior: Any = "auto",
        order: str | Sequence[str | int] = "informative",
        n_passes: int = 1,
        conditions: Sequence[Condition] | Family | None = None,
        classes: Sequence[Any] | None = None,
        n_bins: int = 4,
        column_types: Mapping[str, str] | None = None,
        random_state: Any = None,
    ) -> None:
        self.degree = degree
        self.estimate = estimate
        self.prior = prior
        self.pair_prior = pair_prior
        self.order = order
        self.n_passes = n_passes
        self.conditions = conditions
        self.classes = classes
        self.n_bins = n_bins
        self.column_types = column_types
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, base_proba: Any = None) -> Self:
        """Learn the patches.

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
        return self._start(X, y, sample_weight, base_proba, self.classes)

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, base_proba: Any = None
    ) -> Self:
        """Append patches learned from a new batch. The earlier ones stay as they are.

        The first batch fixes the classes, the columns' types and the numeric cuts, so declare
        ``classes`` if it may lack some. New levels get patches of their own. Explanations by column
        average over the latest batch.
        """
        if not hasattr(self, "model_"):
            declared = self.classes if classes is None else classes
            return self._start(X, y, sample_weight, base_proba, declared)
        if classes is not None:
            positions = encode_labels(as_labels(classes), self.classes_)
            if len(set(positions)) < len(self.classes_):
                raise InputError(f"classes must stay {listed(self.classes_)}, as at first.")
        data = next_batch(
            self.model_,
            self._aligned(X, y=y, sample_weight=sample_weight),
            y,
            sample_weight,
            base_proba,
            self.n_bins,
            self.column_types,
            self._rare_rows,
        )
        data = replace(data, start=data.scores() + self.model_._scorer(data.frame))
        return self._extend(self.model_, data)

    def posterior(
        self, patch: int, X: Any, y: Any, sample_weight: Any = None, base_proba: Any = None
    ) -> Posterior:
        """The whole posterior of one patch, given its position in ``model_.patches``.

        The model keeps a summary of every posterior, but no training rows. So pass again what
        ``fit`` was given, or the batch of ``partial_fit`` that added this patch.
        """
        check_is_fitted(self)
        patch = check_integer("patch", patch, 0, len(self.model_.patches) - 1)
        data = next_batch(self.model_, X, y, sample_weight, base_proba)
        [rows] = replay(self.model_, data, [patch])
        if not np.isclose(rows.weight.sum(), self.model_.patches.support[patch]):
            raise InputError(f"Patch {patch} was learned from other rows. Pass those.")
        prior = self._priors[patch]
        return posterior(rows.logit, rows.is_class, rows.weight, prior, logits=True)

    def design(self, X: Any, y: Any = None, base_proba: Any = None) -> Design:
        """A table as a pytree of arrays, for `pbayes.patches.fit` and `pbayes.patches.predict`.

        It says which of this model's patches each row meets. A fit needs ``y`` too.
        """
        check_is_fitted(self)
        if self._plan is None:
            raise InputError("A design needs the patches of one fit, and not of several batches.")
        frame, start = self.model_._inputs(self._aligned(X, y=y), base_proba)
        labels = None if y is None else encode_labels(row_labels(y, frame.n_rows), self.classes_)
        return make_design(self.model_, self._plan, frame, start, labels)

    def _start(self, X: Any, y: Any, sample_weight: Any, base_proba: Any, classes: Any) -> Self:
        data = training_set(
            X,
            y,
            sample_weight,
            base_proba,
            n_bins=check_integer("n_bins", self.n_bins, 2, 1000),
            column_types=self.column_types,
            classes=classes,
        )
        self._rare_rows = Counter[int]()
        return self._extend(data.neutral_model(), data)

    def _extend(self, model: PatchModel, data: TrainingSet) -> Self:
        """Adopt ``model`` with patches from ``data`` appended."""
        ranked = candidates.class_order(data)
        pair_prior = integrable(as_pair_prior(self.pair_prior, len(data.codes)))
        plan = Plan(ranked, as_estimate(self.estimate), pair_prior, stages=[])
        numbered = {condition: i for i, condition in enumerate(model.conditions)}
        priors = list(self._priors) if len(model.patches) else []
        condition: list[int] = []
        target: list[int] = []
        tables = [np.empty((len(Summary._fields), 0))]
        for prior, conditions, summary in self._solve(data, plan):
            positions = [numbered.setdefault(c, len(numbered)) for c in conditions]
            for label in ranked[: len(summary.theta)].tolist():
                condition += positions
                target += [label] * len(positions)
            tables.append(np.array(summary).reshape(len(summary), -1))
            priors += [prior] * summary.theta.size
        summaries = Summary(*np.concatenate(tables, axis=1))._asdict()
        patches = join_patches([model.patches, make_patches(condition, target, **summaries)])
        if not np.isfinite(patches.theta).all():
            raise InputError("A patch's θ is not finite. Check the estimate, prior and weights.")

        self._priors: list[Prior] = priors  # one for each patch
        self._plan = None if len(model.patches) else plan
        model = replace(model, columns=data.columns, conditions=(*numbered,), patches=patches)
        self._adopt(replace(model, background=model._background(data.frame, data.weight)))
        return self

    def _own_conditions(self, columns: Sequence[Column]) -> list[Condition]:
        given = self.conditions(columns) if callable(self.conditions) else self.conditions
        if isinstance(given, Condition):
            return [given]
        return [] if given is None else list(given)

    def _solve(
        self, data: TrainingSet, plan: Plan
    ) -> Iterator[tuple[Prior, list[Condition], Summary]]:
        """Each group of conditions in turn, with its prior and patches. It fills in the plan."""
        degree = check_integer("degree", self.degree, 0, 2)
        n_passes = check_integer("n_passes", self.n_passes, 1)
        used, order = data.used, candidates.column_order(data, self.order, self.random_state)
        own = candidates.own_groups(data, self._own_conditions([used[i] for i in order]))
        if degree == 0 and not own:
            raise InputError("With degree=0, give conditions that cover some rows.")
        rows, weight = data.distinct_rows(group.cell for group in own)
        data, own = data.take(rows, weight), [Group(g.conditions, g.cell[rows]) for g in own]

        prior, ranked = integrable(as_prior(self.prior)), plan.ranked
        n_targets = count_targets(len(ranked))
        most_cells = candidates.count_cells(data, degree, n_targets * n_passes)
        most_cells = max([most_cells, *(len(group.conditions) for group in own)])

        labels = np.argsort(ranked)[data.labels]
        shortcut = degree == 2 or not is_plainly_weak(prior)
        scores = data.scores()[:, ranked]
        n_groups = len(own) + sum(comb(len(order), size) for size in range(1, degree + 1))
        sequence = PatchSequence(scores, labels, data.weight, most_cells, n_groups, shortcut)
        for _ in range(n_passes):
            for size in [*range(1, degree + 1), 0]:
                stage = candidates.observed_groups(data, order, size) if size else own
                its_prior = plan.pair_prior if size == 2 else prior
                groups, again = tee(stage)
                found = sequence.add((group.cell for group in again), its_prior, plan.estimate)
                plan.stages.append((size, []))
                for summary, group in zip(found, groups, strict=True):
                    plan.stages[-1][1].append(len(group.conditions))
                    yield its_prior, group.conditions, summary
