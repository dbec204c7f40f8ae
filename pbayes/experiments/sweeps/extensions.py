"""Read the values that researchers extend: priors, estimates, weight rules and orderings.

Built-in ones with parameters are written like calls, as in ``"hedge(step=2)"``. A user's own
object is traced once here, so that it fails before any work.
"""

import ast
import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from pbayes import voting
from pbayes.errors import InputError, check_choice
from pbayes.exact.sites import is_hierarchical, sample_thetas
from pbayes.experiments.sweeps.choices import are_numbers, name_of, one_of, own
from pbayes.experiments.sweeps.grid import Choice
from pbayes.patches import BetaPrior, NormalPrior, ThetaPosterior
from pbayes.patches.estimates import ESTIMATES
from pbayes.patches.priors import as_prior
from pbayes.patches.trials import integrable
from pbayes.tables.values import spell
from pbayes.voting.ordering import AUTO, ORDERINGS
from pbayes.voting.rules import RULES, find_rule
from pbayes.voting.settings import check_order

_PRIORS: dict[str, type] = {"beta": BetaPrior, "normal": NormalPrior}
_RULES: dict[str, type] = {name: type(rule) for name, rule in RULES.items()}
_POSTERIOR_ARRAYS = {"theta": 64, "mass": 64, "density": 64, "theta_interval": 2}


def read_prior(given: Any) -> Choice:
    """``"beta(a, b)"``, ``"normal(scale)"``, or whatever `PatchClassifier` takes."""
    prior = as_prior(_called(given, _PRIORS) if isinstance(given, str) else given)
    if name := _name_among(prior, _PRIORS):
        return Choice(f"{name}({', '.join(map(_written, vars(prior).values()))})", prior)
    _check_traceable(lambda prior, x: prior.log_density(x), (3,), prior, np.zeros(3))
    return own(name_of(given), integrable(prior))


def read_joint_prior(given: Any) -> Choice:
    """Any prior that `read_prior` takes, or a hierarchical one, as `exact.joint_model` does."""
    if not is_hierarchical(given):
        return read_prior(given)
    _check_traceable(lambda: handlers.seed(sample_thetas, 0)(given, 3), (3,))
    return own(name_of(given), given)


def read_estimate(given: Any) -> Choice:
    """The name of a point estimate, or a function."""
    if not callable(given):
        return one_of(ESTIMATES)(given)._replace(value=ESTIMATES[given])
    names = [field.name for field in dataclasses.fields(ThetaPosterior)]
    arrays: list[Any] = [np.zeros(_POSTERIOR_ARRAYS.get(name, ())) for name in names]
    return _own_function(given, (), ThetaPosterior(*arrays))


def read_rule(given: Any) -> Choice:
    """The name of a weight rule, with any parameters, or a `WeightRule`."""
    rule = find_rule(_called(given, _RULES) if isinstance(given, str) else given)
    if name := _name_among(rule, _RULES):
        rule = type(rule)(*map(_parameter, vars(rule), vars(rule).values()))
        changed = [
            f"{key}={_written(value)}"
            for key, value in vars(rule).items()
            if not np.array_equal(value, getattr(RULES[name], key))
        ]
        return Choice(f"{name}({', '.join(changed)})" if changed else name, rule)
    return own(name_of(given), rule)  # `check_rule_fits` needs the voters


def check_rule_fits(rule: voting.WeightRule, n_voters: int, classes: Any) -> None:
    """Refuse a rule that cannot weigh an ensemble of this size."""
    rule.init(n_voters, len(classes) if rule.needs_classes else None)
    if _name_among(rule, _RULES):
        return

    def one_round(rule: voting.WeightRule, tally: voting.Tally, opinions: Any) -> Any:
        state = rule.init(n_voters, len(classes) if rule.needs_classes else None)
        state = rule.update(state, tally)
        weights = rule.weights(state)
        return weights * rule.support(state, opinions, classes).sum() * rule.in_range(weights)

    shapes: list[tuple[int, ...]] = [(), (n_voters,), (n_voters,)]
    shapes += [(len(classes),), (n_voters, len(classes), len(classes))] * rule.needs_classes
    tally = voting.Tally(*map(np.zeros, shapes))  # type: ignore[arg-type]
    _check_traceable(one_round, (n_voters,), rule, tally, np.zeros(n_voters))


def read_ordering(given: Any) -> Choice:
    """The name of an ordering, or an `Ordering`."""
    if not callable(given):
        return one_of([*ORDERINGS, AUTO])(given)
    variance, key = np.array([0.5, 0, 0.25, 0.5, 0.125]), jax.random.key(0)
    choice = _own_function(given, variance.shape, variance, key)
    check_order(given(jax.numpy.asarray(variance), key), len(variance))
    return choice


def _called(text: str, makers: Mapping[str, type]) -> Any:
    """The object that ``name`` or ``name(arguments)`` stands for. Nothing is executed."""
    name, bracket, rest = (part.strip() for part in text.partition("("))
    maker = makers[check_choice("value", name.lower(), makers)]
    try:
        call: Any = ast.parse(f"f({rest}" if bracket else "f()", mode="eval").body
        ordered = [ast.literal_eval(argument) for argument in call.args]
        by_name = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        values = [*ordered, *by_name.values()]
        if isinstance(call.func, ast.Name) and all(
            are_numbers(value if isinstance(value, list) else [value]) for value in values
        ):
            return maker(*ordered, **by_name)
    except (SyntaxError, ValueError, TypeError, AttributeError):
        pass
    form = ", ".join(f"{field.name}={field.default:g}" for field in dataclasses.fields(maker))
    raise InputError(f"{text!r} cannot be read. Give numbers, as in '{name.lower()}({form})'.")


def _parameter(name: str, value: Any) -> Any:
    """As floats, so that rules which differ only in their numbers can be stacked."""
    if name != "initial" and np.ndim(value):
        raise InputError(f"{name} must be one number. To try several, list a rule for each.")
    try:
        return np.asarray(value, float).tolist() if np.ndim(value) == 0 else np.array(value, float)
    except (TypeError, ValueError):
        raise InputError(f"A rule's parameters must be numbers, not {value!r}.") from None


def _name_among(value: Any, makers: Mapping[str, type]) -> str | None:
    return next((name for name, maker in makers.items() if type(value) is maker), None)


def _written(value: Any) -> str:
    return f"[{', '.join(map(_written, value))}]" if np.ndim(value) else str(spell(float(value)))


def _own_function(given: Callable[..., Any], shape: tuple[int, ...], *arguments: Any) -> Choice:
    """Read a user's function, which must give an array of this shape for these arguments."""
    _check_traceable(given, shape, *arguments)
    # A compiled kernel is looked up by the hash of its functions, which a callable object may lack.
    return own(name_of(given), given)._replace(value=partial(given))


def _check_traceable(function: Callable[..., Any], shape: tuple[int, ...], *arguments: Any) -> None:
    """Refuse a function that fails under ``jit``, or whose result has another shape."""
    try:
        with jax.enable_x64(True):
            result = jax.eval_shape(partial(function), *arguments)
    except Exception as error:  # the user's code can raise anything
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"It fails under jax.jit ({reason}). Write it in JAX.") from error
    if (found := getattr(result, "shape", None)) != shape:
        raise InputError(f"It must give an array of shape {shape}, but gives {found}.")
