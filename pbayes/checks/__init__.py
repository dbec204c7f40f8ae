"""Checks that an extension keeps the contract of its protocol. Call them from your own tests.

Each returns None, or raises an ``AssertionError`` that says what is wrong. An error from inside
the extension, such as JAX's refusal to trace it, passes through unchanged.

>>> from pbayes import conditions
>>> check_family(conditions.single_values)
"""

from pbayes.checks.patches import check_estimate, check_family, check_prior
from pbayes.checks.sampler import check_likelihood, check_list_prior
from pbayes.checks.voting import check_disagreement, check_ordering, check_rule

__all__ = [
    "check_disagreement",
    "check_estimate",
    "check_family",
    "check_likelihood",
    "check_list_prior",
    "check_ordering",
    "check_prior",
    "check_rule",
]
