"""Load a model from the file that `saving` wrote. pydantic checks it against the records below."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr

from pbayes._files import read_document
from pbayes.errors import InputError
from pbayes.model.conditions import Term, conjunction
from pbayes.model.fitted import PatchModel
from pbayes.model.offsets import OffsetColumn
from pbayes.model.patches import Draws, make_patches
from pbayes.model.profile import Histogram, Profile
from pbayes.model.regression import RegressionModel, model_of
from pbayes.model.saving import FORMAT, TERM_KINDS, VERSION
from pbayes.outcomes.base import Outcome
from pbayes.outcomes.classes import Classes
from pbayes.outcomes.families import FAMILIES
from pbayes.tables import limits
from pbayes.tables.constraints import Constraints
from pbayes.tables.encoding import Column
from pbayes.tables.times import Unit
from pbayes.tables.values import spell

_Number = Annotated[float, Field(ge=-1e100, le=1e100)]  # any sum of such numbers is still finite
_Share = Annotated[float, Field(ge=0, le=1)]
_Position = Annotated[int, Field(ge=0, lt=2**31)]


def load(path: str | os.PathLike[str], *, likelihood: Any = None) -> PatchModel | RegressionModel:
    """Return the model that ``save`` wrote. It runs no code from the file, and needs no JAX.

    That is a `PatchModel` for classes, and a `RegressionModel` for an amount or a count.

    Parameters
    ----------
    likelihood
        For a model that was fitted with a likelihood of your own, that likelihood.

    Raises
    ------
    InputError
        If the file is not a model, is damaged, has a newer format than this release knows, or
        needs another likelihood than the one given.
    """
    remedy = "Restore it, or make one with 'pbayes fit' or save()."
    document = read_document(path, FORMAT, VERSION, "a model file", remedy)
    if document["version"] < 3:  # which knew no other outcome
        document["outcome"] = {key: document.get(key) for key in ("classes", "needs_base")}
        document["outcome"]["kind"] = "classes"
    try:
        return _File.model_validate(document).model(likelihood)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except _DamageError as error:
        problem = str(error)
    raise InputError(f"{path} is damaged: {problem.rstrip('.')}. {remedy}")


class _DamageError(ValueError):
    """The parts of a file do not fit together."""


def _require(holds: Any, problem: str) -> None:
    if not holds:
        raise _DamageError(problem)


def _positions(positions: list[int], count: int, name: str) -> Any:
    """The positions as an array, which must lie among ``count`` things."""
    _require(max(positions, default=-1) < count, f"{name!r} refers to nothing")
    return np.array(positions, np.intp)


class _Record(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(allow_inf_nan=False)


class _Likelihood(_Record):
    name: str
    values: list[float]

    def require(self, likelihood: Any) -> None:
        """Refuse to go on without a likelihood."""
        if likelihood is None:
            raise InputError(
                f"This model was fitted with a likelihood of your own, {self.name!r}, and a file "
                "holds no code. In Python, pass it: pbayes.load(path, likelihood=...)."
            )

    def recognise(self, values: list[float]) -> None:
        """Refuse a likelihood whose fingerprint is not the saved one."""
        if len(values) != len(self.values) or not np.allclose(values, self.values, 1e-5, 1e-6):
            raise InputError(
                f"The likelihood gives other values than {self.name!r} gave when this model was "
                "fitted with it. Pass that one, with the same settings."
            )


class _Classes(_Record):
    kind: Literal["classes"]
    needs_base: bool
    classes: list[StrictStr | StrictBool | StrictInt | StrictFloat] = Field(
        min_length=2, max_length=limits.MAX_CLASSES
    )
    log_class_weight: tuple[_Number, ...] = ()
    ranks: tuple[int, ...] = ()
    likelihood: _Likelihood | None = None

    def outcome(self, likelihood: Any) -> Classes:
        """The classes, under the softmax or else under the caller's likelihood."""
        labels = self.classes
        _require(
            len(set(map(spell, labels)) - {None}) == len(labels), "a class is repeated or empty"
        )
        _require(len(self.log_class_weight) in (0, len(labels)), "a class lacks its weight")
        is_plain = len(set(map(type, labels))) == 1 and not isinstance(labels[0], str)
        plain = Classes(
            classes=np.array(labels, None if is_plain else object),
            needs_base=self.needs_base,
            log_class_weight=self.log_class_weight,
        )
        if self.likelihood is None:
            return plain
        _require(sorted(self.ranks) == list(range(len(labels))), "a class lacks its rank")
        self.likelihood.require(likelihood)
        from pbayes.outcomes.own_classes import OwnClasses

        own = OwnClasses.of(plain, likelihood, self.ranks)
        self.likelihood.recognise(own.fingerprint())
        return own


class _Family(_Record):
    kind: Literal["normal", "student-t", "gamma", "poisson", "negative-binomial"]
    needs_base: bool
    origin: _Number
    unit: _Number = Field(gt=0)
    heteroscedastic: bool

    def outcome(self, likelihood: Any) -> Outcome:
        """The built-in distribution."""
        family = FAMILIES[self.kind]
        _require(family.spread_can_vary or not self.heteroscedastic, "a count has a second score")
        return family(**self.model_dump(exclude={"kind"}))


class _OwnAmounts(_Record):
    kind: Literal["own amounts"]
    needs_base: bool
    likelihood: _Likelihood

    def outcome(self, likelihood: Any) -> Outcome:
        """The caller's distribution."""
        self.likelihood.require(likelihood)
        from pbayes.outcomes.own_amounts import OwnAmounts

        own = OwnAmounts(likelihood=likelihood, needs_base=self.needs_base)
        self.likelihood.recognise(own.fingerprint())
        return own


class _Term(_Record):
    kind: str = Field(alias="is")
    column: str
    value: str = ""
    values: list[str] = []
    threshold: float = 0.0
    unit: Unit = ""

    def term(self, usable: set[str]) -> Term:
        """The condition on one column."""
        _require(self.column in usable, f"a condition needs the unknown column {self.column!r}")
        _require(self.kind in TERM_KINDS, f"{self.kind!r} is not a kind of condition")
        try:
            return TERM_KINDS[self.kind](**self.model_dump(exclude={"kind"}, exclude_unset=True))
        except (TypeError, InputError):
            raise _DamageError(f"a condition on {self.column!r} has the wrong fields") from None


class _Patches(_Record):
    condition: list[_Position]
    target: list[_Position]
    theta: list[_Number]
    support: list[Annotated[_Number, Field(ge=0)]]
    lower: list[_Number] | None
    upper: list[_Number] | None
    mean_alpha: list[_Number] | None
    log_bayes_factor: list[_Number] | None
    inclusion: list[Annotated[float, Field(ge=1e-12, le=1)]] | None


class _Draws(_Record):
    start: list[_Position] = Field(min_length=2)
    patch: list[_Position]
    theta: list[_Number]

    def draws(self, n_patches: int) -> Draws:
        """The lists as arrays."""
        _require(len(self.patch) == len(self.theta), "the lists in 'draws' differ in length")
        is_whole = self.start[0] == 0 and self.start[-1] == len(self.patch)
        _require(is_whole and self.start == sorted(self.start), "'start' does not divide the draws")
        patch = _positions(self.patch, n_patches, "patch")
        return Draws(start=np.array(self.start, np.intp), patch=patch, theta=np.array(self.theta))


class _Histogram(_Record):
    cuts: tuple[float, ...]
    counts: list[list[Annotated[_Number, Field(ge=0)]]] = Field(min_length=1)

    def histogram(self) -> Histogram:
        """The lists as arrays."""
        _require(len(set(map(len, self.counts))) == 1, "the lists in 'counts' differ in length")
        _require(list(self.cuts) == sorted(self.cuts), "the cuts of a histogram do not ascend")
        return Histogram(self.cuts, np.array(self.counts))


class _Profile(_Record):
    frequencies: list[_Share]
    shares: list[list[_Share]]
    centres: list[list[float]]
    importance: list[_Number]
    pairs: list[_Position]
    pair_strength: list[_Number]
    histograms: list[_Histogram] | None = None

    def profile(self, columns: Sequence[Column], n_rows: float) -> Profile:
        """The lists as arrays. Version 2 has no histograms, so its shares of the rows stand in."""
        histograms = self.histograms or [
            _Histogram(cuts=column.cuts, counts=[[n_rows * share for share in shares]])
            for column, shares in zip(columns, self.shares, strict=False)
        ]
        _require(len(self.pairs) == 2 * len(self.pair_strength), "a pair lacks its strength")
        return Profile(
            frequencies=np.array(self.frequencies),
            shares=list(map(np.array, self.shares)),
            centres=list(map(np.array, self.centres)),
            importance=np.array(self.importance),
            pairs=_positions(self.pairs, len(columns), "pairs").reshape(-1, 2),
            pair_strength=np.array(self.pair_strength),
            histograms=[record.histogram() for record in histograms],
        )


class _File(_Record):
    """What an earlier version lacks has a default here, or in `Column`."""

    outcome: _Classes | _Family | _OwnAmounts = Field(discriminator="kind")
    target: str | None
    missing: tuple[str, ...] | None
    offset_column: OffsetColumn | None = None
    named: bool
    columns: tuple[Column, ...] = Field(min_length=1)
    constraints: Constraints = Field(default_factory=Constraints)
    terms: list[_Term]
    conditions: list[list[_Position]]
    patches: _Patches
    draws: _Draws | None
    parameters: list[list[_Number]] | None = None
    spread: _Share = 1.0
    profile: _Profile | None = None

    def model(self, likelihood: Any) -> Any:
        """The model, once its parts are seen to refer to each other rightly."""
        _require(len({c.name for c in self.columns}) == len(self.columns), "a column is repeated")
        for column in self.columns:
            is_distinct = len(set(column.levels)) == len(column.levels)
            _require(is_distinct, f"a level of {column.name!r} is repeated")
            is_ascending = all(low < high for low, high in pairwise(column.cuts))
            _require(is_ascending, f"the cuts of {column.name!r} do not ascend")
        constrained = set(self.constraints.monotone).union(*self.constraints.groups)
        _require(constrained <= {c.name for c in self.columns}, "a constraint names no column")
        usable = {column.name for column in self.columns if column.kind != "ignore"}
        terms = [record.term(usable) for record in self.terms]
        used = [position for parts in self.conditions for position in parts]
        _positions(used, len(terms), "conditions")

        outcome = self.outcome.outcome(likelihood)
        takes_offset = outcome.needs_base and not isinstance(outcome, Classes)
        _require(takes_offset or not self.offset_column, "the outcome takes no offset")
        lists = {name: values for name, values in self.patches if values is not None}
        _require(len(set(map(len, lists.values()))) == 1, "the lists in 'patches' differ in length")
        _positions(self.patches.condition, len(self.conditions), "condition")
        _positions(self.patches.target, len(outcome.names), "target")
        draws = None if self.draws is None else self.draws.draws(len(self.patches.theta))
        n_draws = 1 if draws is None else len(draws)
        parameters = self.parameters or [[]] * n_draws
        sizes = [len(each) for each in parameters]
        _require(sizes == [outcome.n_parameters] * n_draws, "a draw lacks its parameters")

        model = model_of(
            outcome,
            columns=self.columns,
            constraints=self.constraints,
            target=self.target,
            missing=self.missing,
            offset_column=self.offset_column,
            named=self.named,
            conditions=tuple(conjunction(terms[i] for i in parts) for parts in self.conditions),
            patches=make_patches(**lists),
            draws=draws,
            parameters=np.array(parameters, float),
            spread=self.spread,
        )
        if self.profile is None:
            return model
        profile = self.profile.profile(
            model._explainer.columns, max(self.patches.support, default=0)
        )
        _require(model._explainer.fits(profile), "the profile does not fit the model")
        return replace(model, background=profile)
