"""Opinions and labels of any type as the floats that the kernels compare. NaN means none."""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from pbayes._jax import is_traced
from pbayes.crowds.answers import Answers, Names
from pbayes.crowds.labels import label_codes
from pbayes.crowds.sparse import SparseOpinions
from pbayes.errors import InputError, listed, warn
from pbayes.tables import frames
from pbayes.tables.classes import class_positions, class_values, named_classes
from pbayes.tables.labels import match_labels
from pbayes.tables.values import factorize

NO_EXAMPLES = "There are no examples to vote on. Give at least one row of opinions."


@dataclass(frozen=True)
class Ballots:
    """Opinions, labels and classes on one numeric scale.

    Attributes
    ----------
    opinions, labels, classes
        Float arrays, but `SparseOpinions` for a crowd's answers. Classes that are numbers stand
        for themselves, others for their position. A label outside the classes is infinite.
        ``classes`` is None if it cannot be known.
    names
        The classes as the caller gave them; None where the data is traced.
    dtype
        The type of the caller's opinions.
    """

    opinions: Any
    labels: Any
    classes: Any
    names: NDArray[Any] | None
    dtype: np.dtype[Any]

    def decode(self, decisions: Any) -> Any:
        """Decisions in the caller's own values. No decision is NaN among numbers, else None.

        JAX arrays cannot hold text, so there each class stays the number that stands for it.
        """
        if isinstance(decisions, jax.Array) or self.names is None:
            dtype = self.dtype if self.dtype.kind in "biuf" else float
            return decisions.astype(jax.dtypes.canonicalize_dtype(dtype))
        order = np.argsort(self.classes)
        place = np.searchsorted(self.classes[order], decisions)  # NaN sorts last
        names = self.names[order]
        if np.isnan(decisions).any():
            names = np.append(names, np.array([np.nan if names.dtype.kind == "f" else None]))
        return names[place]


def read_ballots(opinions: Any, labels: Any, classes: Any, ordinal: bool) -> Ballots:
    """Check and encode a table of opinions, or a crowd's `Answers`.

    Unless they are given, the classes are those that some voter names. Labels never add to
    them, since a decision must not depend on a later label.
    """
    classes = None if classes is None else read_array(classes, "classes")
    if classes is not None and (classes.ndim != 1 or len(classes) == 0):
        raise InputError("classes must list the classes themselves, such as range(3).")
    if isinstance(opinions, Answers):
        return _read_answers(opinions, labels, classes, ordinal)
    is_sparse = isinstance(opinions, SparseOpinions)
    opinions = opinions if is_sparse else read_array(opinions, "opinions")
    labels = None if labels is None else read_array(labels, "labels")
    _check_shapes(opinions, labels)
    if is_sparse:  # encoded by an earlier call
        if classes is None:
            raise InputError("Encoded answers cannot show the classes. Pass classes=.")
        names = None if is_traced(opinions, labels, classes) else classes
        return Ballots(opinions, labels, classes.astype(float), names, np.dtype(float))
    if is_traced(opinions, labels, classes):
        return _read_traced(opinions, labels, classes)

    cells = factorize(opinions.ravel())
    names = named_classes(opinions.ravel(), cells) if classes is None else classes
    if len(names) == 0:
        raise InputError("Every opinion is missing. At least one voter must name a class.")
    positions = class_positions(cells.levels, names, "opinions")
    values = class_values(names, must_be_numbers=ordinal and classes is None)
    said = np.append(values[positions], np.nan)[cells.codes].reshape(opinions.shape)

    encoded = None
    if labels is not None:
        truths = factorize(labels)
        known = np.append(values, np.inf)[match_labels(truths.levels, names)[0]]
        encoded = np.append(known, np.nan)[truths.codes]
        # Labels that were encoded before, and are infinite, have had their warning.
        if set(truths.levels) - {"inf"} and not np.isfinite(encoded).any():
            warn(
                f"No voter names any label: the labels are {listed(truths.levels)}, and the "
                f"classes {listed(names)}. Spell them alike."
            )
    return Ballots(said, encoded, values, names, opinions.dtype)


def _read_answers(answers: Answers, labels: Any, classes: Any, ordinal: bool) -> Ballots:
    if isinstance(classes, jax.core.Tracer):
        raise InputError("The classes of a crowd's answers cannot be traced. List them.")
    names = answers.classes if classes is None else classes
    positions = class_positions(answers.classes, names, "answers")
    values = class_values(names, must_be_numbers=ordinal and classes is None)
    if labels is not None and not isinstance(labels, jax.core.Tracer):
        relisted = replace(answers, _names=Names(answers.items, answers.voters, names))
        labels = np.append(values, np.nan)[label_codes(relisted, labels)]
    if isinstance(answers.item, jax.core.Tracer):
        said, longest = jnp.asarray(values[positions])[answers.answer], len(answers)
    else:
        said, longest = values[positions][answers.answer], int(np.bincount(answers.item).max())
    opinions = SparseOpinions(answers.item, answers.voter, said, answers.shape[:2], longest)
    _check_shapes(opinions, labels)
    return Ballots(opinions, labels, values, names, np.dtype(float))


def read_array(values: Any, name: str) -> Any:
    """An array of the values: numeric if they all are, else each still of its own type."""
    if isinstance(values, np.ma.MaskedArray):
        return frames.as_array(values)
    if isinstance(values, np.ndarray | jax.core.Tracer):
        return values
    try:
        array = np.asarray(values)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(values)
    except ValueError:
        raise InputError(
            f"The rows of {name} differ in length. Mark an abstention with None or NaN."
        ) from None
    return frames.as_array(values) if array.dtype.kind in "US" else array


def _check_shapes(opinions: Any, labels: Any) -> None:
    if opinions.shape[:1] == (0,):
        raise InputError(NO_EXAMPLES)
    if len(opinions.shape) != 2:
        raise InputError(
            f"The opinions have shape {opinions.shape}. Give a row for each example and a column "
            "for each voter, and use jax.vmap for a stack of ensembles."
        )
    if opinions.shape[1] < 2:
        raise InputError(
            f"A vote needs at least 2 voters, and there is {opinions.shape[1] or 'none'}. "
            "Give the opinions of more voters, with a column for each in a table."
        )
    if labels is not None and labels.shape != opinions.shape[:1]:
        raise InputError(
            f"The labels have shape {labels.shape}, but there are {len(opinions)} examples. "
            "Give one label for each, with None or NaN where it is unknown."
        )


def _read_traced(opinions: Any, labels: Any, classes: Any) -> Ballots:
    given = [array for array in (opinions, labels, classes) if array is not None]
    if any(array.dtype.kind not in "biuf" for array in given):
        raise InputError(
            "Under jit, vmap or grad, classes must be numbers. Encode them first, with NaN for "
            "an abstention."
        )
    if classes is None and isinstance(opinions, np.ndarray):
        classes = np.unique(opinions[opinions == opinions])
    dtype = opinions.dtype if classes is None else np.result_type(opinions.dtype, classes.dtype)
    opinions, labels, classes = jax.tree.map(
        lambda array: jnp.asarray(array, float), (opinions, labels, classes)
    )
    return Ballots(opinions, labels, classes, None, dtype)
