"""What the built-in distributions share: a mean that the first score sets, and a spread around it.

The sampler's prior is on a standard scale, so that one prior suits every table. A score is
``origin + unit × (the sampler's score)``, with an origin and a unit that the training outcomes
give. Hence no result depends on the units in which those were measured.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pbayes._arrays import Floats
from pbayes.errors import InputError
from pbayes.outcomes.amounts import Amounts
from pbayes.outcomes.base import LARGEST_EXPONENT, Scale
from pbayes.tables.labels import as_numbers

#: The spread stays above this many units, or rows that can be fitted exactly would shrink it to 0.
SMALLEST_SPREAD = 1e-3
#: Beyond this, squares overflow, and a model file would not hold the θ.
_LARGEST_AMOUNT = 1e90
#: The unit of the score of the spread, and that of a spread that all rows share, as logarithms.
_UNIT_OF_SPREADS, _UNIT_OF_ONE_SPREAD = 0.5, 2.0


@dataclass(frozen=True, eq=False, kw_only=True)
class AmountFamily(Amounts):
    """A built-in distribution of amounts or counts.

    Attributes
    ----------
    origin, unit
        The first score is ``origin + unit × (the sampler's score)``.
    heteroscedastic
        Whether the logarithm of the spread is a second score. If not, it is the first parameter.
    """

    #: The name by which ``likelihood=`` asks for it.
    kind: ClassVar[str]
    #: What the first score changes, and whether it is that thing's logarithm.
    mean_scale: ClassVar[Scale]
    #: What its spread is called, or None if the mean fixes it.
    spread_name: ClassVar[str | None]
    #: Whether rows may differ in their spread.
    spread_can_vary: ClassVar[bool] = True
    #: The parameters that it has beside the spread.
    n_shapes: ClassVar[int] = 0
    #: In the generalised linear model that matches it, the variance is this power of the mean.
    variance_power: ClassVar[int] = 0

    origin: float = 0.0
    unit: float = 1.0
    heteroscedastic: bool = False

    @classmethod
    def learn(cls, y: Any, weight: Floats, offset: Floats | None, heteroscedastic: bool) -> Self:
        """The family at the origin and the unit that suit some training outcomes."""
        varies = heteroscedastic and cls.spread_can_vary
        standard = cls(needs_base=offset is not None, heteroscedastic=varies)
        y = standard.encode(y)
        origin, unit = standard._origin_and_unit(y, 0 * y if offset is None else offset, weight)
        return replace(standard, origin=float(origin), unit=float(unit))

    def __str__(self) -> str:
        return f"an amount ({self.kind})"

    @property
    def names(self) -> NDArray[Any]:
        """The mean or the rate, and any spread."""
        return np.array([self.mean_scale.noun, *[self.spread_name] * self.heteroscedastic], object)

    @property
    def n_main_scores(self) -> int:
        """The spread does not move the mean."""
        return 1

    @property
    def n_parameters(self) -> int:
        """A spread that all rows share, and the shapes."""
        return (self.spread_name is not None and not self.heteroscedastic) + self.n_shapes

    @property
    def origins(self) -> Floats:
        """A spread starts at one unit."""
        return np.array([self.origin, np.log(self.unit)])[: len(self.names)]

    @property
    def units(self) -> Floats:
        """Those of the mean and of the spread's logarithm."""
        return np.array([self.unit, _UNIT_OF_SPREADS])[: len(self.names)]

    def encode(self, y: Any) -> Floats:
        """The outcomes as finite numbers."""
        numbers = as_numbers(y, "The target", "Drop those rows, or give them a value.")
        if numbers.ndim != 1:
            raise InputError(f"y should be a 1d array of numbers, but has shape {numbers.shape}.")
        self._refuse(numbers, np.abs(numbers) > _LARGEST_AMOUNT, "smaller numbers; rescale them.")
        return numbers

    def _refuse(self, y: Floats, is_wrong: Any, allowed: str) -> None:
        if is_wrong.any():
            row = int(np.argmax(is_wrong))
            raise InputError(
                f"The likelihood {self.kind!r} needs {allowed} But the target is {y[row]:g} in row "
                f"{row + 1}, and {is_wrong.sum():,} of its {len(y):,} values are like that."
            )

    def expected(self, start: Floats, scores: Floats, parameters: Floats) -> Floats:
        """The first score, or its exponential."""
        total = start + scores[..., :1]
        return np.exp(np.minimum(total, LARGEST_EXPONENT)) if self.mean_scale.multiplies else total

    def spread(self, xp: Any, scores: Any, parameters: Any) -> Any:
        """The spread, with ``xp`` NumPy or JAX's, and scores and parameters on the first axis."""
        if self.heteroscedastic:
            return xp.exp(scores[1]) + SMALLEST_SPREAD * self.unit
        return (xp.exp(_UNIT_OF_ONE_SPREAD * parameters[0]) + SMALLEST_SPREAD) * self.unit

    def simulate(
        self, start: Floats, scores: Floats, parameters: Floats, generator: np.random.Generator
    ) -> NDArray[Any]:
        """New outcomes."""
        return self._draw(generator, *self._first_axes(start, scores, parameters))

    def _first_axes(self, start: Floats, scores: Floats, parameters: Floats) -> tuple[Floats, ...]:
        """The means; and the scores and the parameters on a first axis, to go with those."""
        mean = self.expected(start, scores, parameters)[..., 0]
        return mean, np.moveaxis(scores, -1, 0), np.moveaxis(parameters, -1, 0)[..., None]

    def observed(self, y: NDArray[Any], start: Floats) -> tuple[Any, NDArray[Any], Floats]:
        """The outcomes on the standard scale, with the origin and the offset taken out."""
        likelihood = _Standard(type(self), self.heteroscedastic)
        standard = self._standardised(y, self.origin + start[:, 0])
        # On a grid, the same outcomes in other units are the same to the last bit.
        standard = np.round(standard * 2**16) / 2**16
        return likelihood, standard.astype(np.float32), np.zeros((len(self.names), len(y)))

    @property
    def built_in(self) -> type[Self]:
        """Its own class. A user's likelihood names the family that is most like it."""
        return type(self)

    def plain(self, expected: Floats) -> Self:
        """The same family, with one spread for all rows."""
        return replace(self, heteroscedastic=False)

    def scale(self, score: int) -> Scale:
        """The mean's own, and a factor on the spread."""
        return Scale(self.names[1], multiplies=True) if score else self.mean_scale

    def sql_link(self, scores: Sequence[str], greatest: str) -> list[list[str]]:
        """The first score, or its exponential."""
        if self.needs_base:
            raise InputError(
                "This model needs an offset. Name the column that holds it: to_sql(..., offset=), "
                "or exposure= if the offset is that column's logarithm."
            )
        return [[f"exp({greatest}({scores[0]}, -700))"]] if self.mean_scale.multiplies else []

    def sql_offset(self, value: str, is_exposure: bool) -> str:
        """A factor, or a term."""
        if not self.needs_base:
            raise InputError("This model was fitted without an offset, so it must not get one.")
        if is_exposure:
            self.check_exposure()
            return f"* CASE WHEN {value} >= 0 THEN {value} END"
        return f"* exp({value})" if self.mean_scale.multiplies else f"+ {value}"

    def check_exposure(self) -> None:
        """Refuse an exposure, unless the first score is the logarithm of the mean."""
        if not self.mean_scale.multiplies:
            raise InputError(
                f"An exposure multiplies the mean, but the likelihood {self.kind!r} can only add "
                "an offset to it. 'gamma', 'poisson' and 'negative-binomial' take an exposure."
            )

    def record(self) -> dict[str, Any]:
        """Its name and its fields."""
        return {"kind": self.kind, **vars(self)}

    def _origin_and_unit(self, y: Floats, offset: Floats, weight: Floats) -> tuple[float, float]:
        """Under a logarithm, the overall rate. The unit is then 1, as a ratio has none."""
        total = weight @ y or 0.5  # of counts that are all zero
        top = offset.max()
        return np.log(total) - top - np.log(weight @ np.exp(offset - top)), 1.0

    @abstractmethod
    def _standardised(self, y: Floats, start: Floats) -> Floats:
        """What `standard_log_density` is given of each row, whose first score starts there."""

    @abstractmethod
    def standard_log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """The log density in JAX, but for `log_constant`, at origin 0 and unit 1."""

    def of_first_score(self, y: Any, parameters: Any) -> Callable[[Any], Any]:
        """`standard_log_density` as a function of the only score, up to a constant for each row."""
        return lambda score: self.standard_log_density([score], y, parameters)

    @abstractmethod
    def _draw(
        self, generator: np.random.Generator, mean: Floats, scores: Floats, parameters: Floats
    ) -> NDArray[Any]:
        """An outcome for each mean."""


def log_gamma(values: Floats) -> Floats:
    """The logarithm of the gamma function, for values that recur. NumPy has none."""
    distinct, position = np.unique(values, return_inverse=True)
    return np.array(list(map(math.lgamma, distinct)))[position].reshape(values.shape)


@dataclass(frozen=True)
class _Standard:
    """A family as the sampler's likelihood. It holds no data, so that fits share a compilation."""

    family: type[AmountFamily]
    heteroscedastic: bool

    def log_density(self, scores: Any, y: Any, parameters: Any) -> Any:
        """See `AmountFamily.standard_log_density`."""
        standard = self.family(heteroscedastic=self.heteroscedastic)
        in_units = [float(unit) * score for unit, score in zip(standard.units, scores, strict=True)]
        return standard.standard_log_density(in_units, y, parameters)

    def conditional(self, scores: Any, y: Any, parameters: Any, index: Any) -> Callable[[Any], Any]:
        """The log density as a function of one score, up to a constant for each row."""
        from pbayes.outcomes.likelihood import of_one_score

        if self.heteroscedastic:
            return of_one_score(self, scores, y, parameters, index)
        return self.family().of_first_score(y, parameters)
