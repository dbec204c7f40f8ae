"""Check a prior that a user gives, and say what to give instead."""

from dataclasses import fields
from numbers import Real
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution, constraints

from pbayes.errors import InputError
from pbayes.sampler.model import ListPrior

#: For each distribution in a prior, what it is of, and values that it must and must not allow.
_SUPPORTS: dict[str, Any] = {
    "theta": ("any real number", [-50, 50], []),
    "in_use": ("a share", [0.5], [-1, 2]),
}
_POSITIVE = ("any positive number", [1e-3, 1e3], [-1])


@jax.ensure_compile_time_eval()  # NumPyro traces `list_model`, which calls this
def as_list_prior(prior: Any) -> ListPrior:
    """Return a checked prior, from None, a `ListPrior`, or the distribution of θ over its scale."""
    if prior is None:
        prior = ListPrior()
    if isinstance(prior, Distribution):
        prior = ListPrior(theta=prior)
    if not isinstance(prior, ListPrior):
        raise InputError(
            f"prior must be a pbayes.sampler.ListPrior or a NumPyro distribution, not {prior!r}."
        )
    for field in fields(ListPrior):
        check = _check_number if field.type is float else _check_distribution
        check(field.name, getattr(prior, field.name))
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), prior)


def _check_number(name: str, value: Any) -> None:
    limit = 1 if name.endswith("rate") else np.inf
    if not (isinstance(value, Real) and 0 < float(value) < limit):
        raise InputError(f"The prior's {name} must lie between 0 and {limit}, not {value!r}.")


def _check_distribution(name: str, value: Any) -> None:
    what, inside, outside = _SUPPORTS.get(name, _POSITIVE)
    is_one = isinstance(value, Distribution) and not value.shape()
    support = value.support if is_one else constraints.boolean
    is_allowed = np.array([bool(support(np.float32(x))) for x in [*inside, *outside]])
    if support.is_discrete or not np.array_equal(
        is_allowed, np.arange(len(is_allowed)) < len(inside)
    ):
        raise InputError(f"The prior's {name} must be a NumPyro distribution of {what}.")
