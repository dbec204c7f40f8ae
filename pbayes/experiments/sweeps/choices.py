"""Read the values that a spec gives for a setting, and label them."""

import inspect
import json
import numbers
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from pbayes.errors import InputError, check_choice, check_integer, suggestion
from pbayes.experiments.sweeps.grid import Choice, plain
from pbayes.experiments.sweeps.store import OWN, fingerprint

Reader = Callable[[Any], Choice]

#: An estimator's parameters that say where and how loudly it works, and not what it computes.
_OF_THE_MACHINE = ("device", "n_jobs", "verbose")


class Setting(NamedTuple):
    """A key of a spec's grid.

    Attributes
    ----------
    read
        Checks and labels one value.
    default
        The value where the spec has none.
    takes_names
        Whether the values may come as a table from name to value.
    is_one, is_one_table
        Whether a list, or a table with these values, is one value and not several.
    """

    read: Reader
    default: Any
    takes_names: bool = False
    is_one: Callable[[list[Any]], bool] = lambda values: False
    is_one_table: Callable[[list[Any]], bool] = lambda values: False


@contextmanager
def at_key(key: str) -> Iterator[None]:
    """Begin the message of any `InputError` with the key that caused it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def check_keys(table: Mapping[str, Any], known: Collection[str], prefix: str = "") -> None:
    """Refuse a key that is not known."""
    for key in table:
        if key not in known:
            raise InputError(f"{prefix}{key}: there is no such key. {suggestion(key, known)}")


def is_list(given: Any) -> bool:
    """Whether this is a list of any usual kind. A named tuple is a value, such as a prior."""
    return type(given) in (list, tuple, range) or (isinstance(given, np.ndarray) and given.ndim > 0)


def are_numbers(values: list[Any]) -> bool:
    """Whether there are values, and all are numbers."""
    is_number = (isinstance(x, numbers.Real) and not isinstance(x, bool) for x in values)
    return bool(values) and all(is_number)


def read_axis(given: Any, setting: Setting) -> tuple[Choice, ...]:
    """The choices in one value, a list of values, or a table from name to value."""
    has_names = isinstance(given, Mapping) and setting.takes_names
    if has_names and not setting.is_one_table(list(given.values())):
        choices = [named(name, setting.read(value)) for name, value in given.items()]
    elif is_list(given) and not setting.is_one(list(given)):
        choices = [setting.read(value) for value in given]
    else:
        choices = [setting.read(given)]
    return checked_labels(choices)


def named(name: Any, choice: Choice) -> Choice:
    """A choice under the user's own name."""
    return choice._replace(label=str(name), digest=choice.digest or str(choice.label))


def own(label: str, value: Any) -> Choice:
    """Return the choice of a user's own object. Its digest covers its parameters, and no code."""
    parameters = json.dumps(value, default=_parameters, skipkeys=True)
    return Choice(label, value, OWN + fingerprint(parameters))


def _parameters(value: Any) -> Any:
    """Return an array's numbers, an estimator's or a dataclass's arguments, or a pytree's leaves.

    Defaults are left out, since a new version of a library adds some and respells others.
    """
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist()
    if hasattr(type(value), "get_params"):
        arguments = value.get_params(deep=False)
    elif is_dataclass(type(value)) and isinstance(value, Hashable):  # so it holds no running state
        arguments = {field.name: getattr(value, field.name) for field in fields(value)}  # type: ignore[arg-type]
    else:
        return [leaf for leaf in jax.tree.leaves(value) if leaf is not value]
    defaults = {x.name: repr(x.default) for x in inspect.signature(type(value)).parameters.values()}
    return {
        name: given
        for name, given in arguments.items()
        if name not in _OF_THE_MACHINE and repr(given) != defaults.get(name)
    }


def name_of(value: Any) -> str:
    """Return what the results call a user's function or object, unless it is given a name."""
    return getattr(value, "__name__", type(value).__name__).strip("<>")


def checked_labels(choices: list[Choice]) -> tuple[Choice, ...]:
    """Refuse labels that repeat, or that a spreadsheet or a terminal would not take as text."""
    if not choices:
        raise InputError("The list is empty. Give at least one value.")
    seen = set()
    for label, *_ in choices:
        if label in seen:
            raise InputError(f"{label!r} occurs twice. Leave one out, or give each a name.")
        seen.add(label)
        if isinstance(label, str) and not (re.match(r"[^\s=+@-]", label) and label.isprintable()):
            raise InputError(
                f"{label!r} cannot stand in a table of results. Give it a name of printable "
                "characters that begins with none of = + - @."
            )
    return tuple(choices)


def whole_number(low: int, high: int) -> Reader:
    """A reader of whole numbers in a range."""
    return lambda value: plain(check_integer("Each value", value, low, high))


def one_of(names: Collection[str]) -> Reader:
    """A reader of any one of these names."""
    return lambda value: plain(check_choice("value", value, names))


def true_or_false(value: Any) -> Choice:
    """Read true or false."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{value!r} is not true or false. Write it without quotes.")
    return plain(bool(value))
