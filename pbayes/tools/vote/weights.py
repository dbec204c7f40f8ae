"""The weights file, which carries what a vote has learned from one batch to the next."""

import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from pbayes._arrays import Floats
from pbayes._files import atomic_write, read_document
from pbayes._jax import eager_float64
from pbayes.errors import InputError
from pbayes.voting.rules import RULES

_FORMAT = "pbayes-voting-weights"
_VERSION = 1

#: The arrays of each rule's state that are saved, and what their axes run over.
_STATES: dict[str, dict[str, tuple[str, ...]]] = {
    "bounded": {"weights": ("voters",)},
    "paper": {"weights": ("voters",)},
    "weighted-majority": {"log_weights": ("voters",)},
    "hedge": {"log_weights": ("voters",)},
    "beta": {"right": ("voters",), "wrong": ("voters",)},
    "dirichlet": {"targets": ("classes",), "confusion": ("voters", "classes", "classes")},
}
_COUNTING_RULES = ("beta", "dirichlet")


@dataclass(frozen=True)
class SavedWeights:
    """A rule's state, with names for its axes.

    Attributes
    ----------
    examples, batches
        How many examples and batches the state was learned from.
    """

    rule: str
    voters: list[str]
    classes: list[str]
    state: dict[str, Floats]
    examples: int
    batches: int

    def state_for(self, voters: list[str], classes: list[str]) -> dict[str, Floats]:
        """The state, matched by name to more voters and classes. New ones start afresh."""
        fresh = eager_float64(RULES[self.rule].init)(len(voters), len(classes))
        state = {name: np.array(values) for name, values in fresh.items()}
        places = {"voters": _places(self.voters, voters), "classes": _places(self.classes, classes)}
        for name, axes in _STATES[self.rule].items():
            state[name][np.ix_(*(places[axis] for axis in axes))] = self.state[name]
        return state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file atomically. Numbers survive to the last bit."""
        state = {name: self.state[name].tolist() for name in _STATES[self.rule]}
        content = {"format": _FORMAT, "version": _VERSION, **vars(self), "state": state}
        with atomic_write(path) as stream:
            stream.write(json.dumps(content, indent=2, allow_nan=False) + "\n")


def load_weights(path: str | os.PathLike[str]) -> SavedWeights:
    """Read and check a weights file."""
    remedy = "Restore it from a copy, or name a new file to start afresh."
    content = read_document(path, _FORMAT, _VERSION, "a weights file of pbayes vote", remedy)
    try:
        return _parse(content)
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}. {remedy}") from None
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {error}. {remedy}") from None


def _parse(content: dict[str, Any]) -> SavedWeights:
    rule = content["rule"]
    if rule not in _STATES:
        raise ValueError(f"there is no rule {rule!r}")
    for key in ("voters", "classes"):
        names = content[key]
        is_text = isinstance(names, list) and all(isinstance(name, str) for name in names)
        if not is_text or not names or len(set(names)) < len(names):
            raise ValueError(f"{key} must be a list of different names")
    for key in ("examples", "batches"):
        if type(content[key]) is not int or content[key] < 0:
            raise ValueError(f"{key} must be a count")

    state: dict[str, Any] = {
        name: np.array(content["state"][name], np.float64) for name in _STATES[rule]
    }
    for name, values in state.items():
        if values.shape != tuple(len(content[axis]) for axis in _STATES[rule][name]):
            raise ValueError(f"the size of {name} does not match the voters and classes")
        is_usable = np.isfinite(values).all() and (rule not in _COUNTING_RULES or values.min() >= 0)
        if not is_usable or (rule == "bounded" and not RULES[rule].in_range(values)):
            raise ValueError(f"{name} holds a number that the rule cannot give")
    examples, batches = content["examples"], content["batches"]
    return SavedWeights(rule, content["voters"], content["classes"], state, examples, batches)


def _places(names: list[str], among: list[str]) -> list[int]:
    place = {name: position for position, name in enumerate(among)}
    return [place[name] for name in names]
