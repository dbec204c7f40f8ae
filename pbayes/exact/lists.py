"""The model of the Bayesian estimators in NumPyro. `pbayes.sampler.model` has it in words."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from jaxtyping import Array

from pbayes.errors import InputError
from pbayes.estimators.bayesian_base import BayesianEstimator
from pbayes.estimators.bayesian_posterior import list_posterior
from pbayes.estimators.training import TrainingSet
from pbayes.exact.sites import observe
from pbayes.sampler.model import (
    N_PLACES,
    ListPosterior,
    ListPrior,
    Lists,
    gate_probabilities,
    scores,
    term_probabilities,
)


def list_model(
    estimator: BayesianEstimator,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    base_proba: Any = None,
    offset: Any = None,
) -> None:
    """The NumPyro model that a Bayesian estimator samples, given what its ``fit`` is given.

    With ``y=None`` it simulates the site ``y``, as positions among the estimator's ``classes``, or
    among two if it has none. The site ``probability`` is rows by classes. The rules' ``terms`` and
    ``is_on`` are discrete: to run NUTS, fix them with ``numpyro.handlers.condition``.

    For a regressor, ``y`` and the site ``mean`` are in the outcome's units, and the other sites on
    the standard scale. With ``y=None`` the two are the same.

    Examples
    --------
    >>> import jax, pbayes
    >>> from numpyro.infer import Predictive
    >>> simulate = Predictive(list_model, num_samples=5)
    >>> drawn = simulate(jax.random.key(0), pbayes.BayesianPatchClassifier(), {"x": list("aab")})
    >>> drawn["y"].shape, drawn["probability"].shape
    ((5, 3), (5, 3, 2))
    """
    data, posterior = posterior_of(
        estimator, X, y, sample_weight, base_proba if offset is None else offset
    )
    bound_list_model(posterior, None if y is None else data.labels)


def posterior_of(
    estimator: Any, X: Any, y: Any, sample_weight: Any, base: Any
) -> tuple[TrainingSet, ListPosterior]:
    """Return the rows in their own order, and their posterior under an estimator's settings."""
    if not isinstance(estimator, BayesianEstimator):
        raise InputError(f"Expected a Bayesian patch estimator, not {type(estimator).__name__}.")
    if y is None:
        data = estimator._simulated_set(X, sample_weight, base)
    else:
        data = estimator._training_set(X, y, sample_weight, base)
    return data, list_posterior(data, vars(estimator))


def bound_list_model(posterior: ListPosterior, y: Any) -> None:
    """Make the NumPyro statements of a posterior. The outcomes ``y`` are simulated if None."""
    lists = sample_lists(posterior)
    total = scores(posterior.design, lists) + posterior.start
    observe(posterior.distribution(total, lists.parameters), y, posterior.weight)


def sample_lists(posterior: ListPosterior) -> Lists:
    """Return lists that are drawn from the prior, by NumPyro sites."""
    n_lists, prior = len(posterior.start), posterior.prior
    terms, is_on, theta = _sample_rules(posterior)
    intercept = _each("intercept", dist.Normal(0.0, prior.intercept_scale), n_lists)
    effects, effect_tau, step_log_shares = _sample_effects(posterior)
    return Lists(
        intercept,
        terms,
        is_on,
        theta,
        effects,
        effect_tau,
        *_sample_pairs(posterior),
        _each("parameters", dist.Normal(), posterior.n_parameters),
        step_log_shares=step_log_shares,
    )


def _each(name: str, distribution: dist.Distribution, *shape: int) -> Array:
    """Return independent draws, as one site. With none to draw, there is no site."""
    if 0 in shape:
        return jnp.zeros(shape, int if distribution.support.is_discrete else float)
    return numpyro.sample(name, distribution.expand(shape).to_event(len(shape)))


def _sample_rules(posterior: ListPosterior) -> tuple[Array, Array, Array]:
    prior, design = posterior.prior, posterior.design
    shape, log_shares = (len(posterior.start), posterior.n_rules), jnp.zeros(len(design.codes))
    concentration = numpyro.sample("concentration", prior.concentration)
    if (n_columns := design.has_terms.sum()) > 1:
        drawn = numpyro.sample("shares", dist.Dirichlet(jnp.full(n_columns, concentration)))
        log_shares = log_shares.at[np.flatnonzero(design.has_terms)].set(jnp.log(drawn))
    of_terms = term_probabilities(design.terms, log_shares, prior.empty_rate)
    numpyro.deterministic("term_probability", of_terms)
    terms = _each("terms", dist.Categorical(of_terms), *shape, N_PLACES)
    in_use = numpyro.sample("in_use", prior.in_use)
    is_on = _each("is_on", dist.Bernoulli(in_use * posterior.has_room), *shape)
    scale = numpyro.sample("scale", prior.scale)
    return terms, is_on > 0, scale * _each("theta_over_scale", prior.theta, *shape)


def _sample_effects(posterior: ListPosterior) -> tuple[Array, Array, Array | None]:
    prior, effects, n_lists = posterior.prior, posterior.design.effects, len(posterior.start)
    effect_scale = numpyro.sample("effect_scale", prior.effect_scale)
    tau = effect_scale * _each("column_scale", prior.column_scale, n_lists, len(effects.column))
    normal = _each("effect_steps", dist.Normal(), n_lists, int(effects.n_cells.sum()))
    tables, log_shares = [normal[:, :0]], jnp.zeros_like(normal)
    directions = posterior.design.walk_directions
    for effect, (first, n_cells, n_linked) in enumerate(
        zip(effects.first_cell, effects.n_cells, effects.n_linked, strict=True)
    ):
        cells = normal[:, first : first + n_cells]
        if n_linked:
            steps = cells[:, :n_linked].at[:, 1:].divide(np.sqrt(n_linked - 1))
            # In a monotone walk these take the place of the normal steps, which then go unused.
            for index in np.flatnonzero(directions[:, effect]):
                rise, shares = _sample_rise(prior, n_linked - 1, f"{index}_{effect}")
                steps = steps.at[index, 1:].set(directions[index, effect] * rise * shares)
                log_shares = log_shares.at[index, first + 1 : first + n_linked].set(jnp.log(shares))
            cells = cells.at[:, :n_linked].set(steps.cumsum(axis=1))
        tables.append(tau[:, effect, None] * cells)
    return jnp.hstack(tables), tau, log_shares if directions.any() else None


def _sample_rise(prior: ListPrior, n_steps: int, name: str) -> tuple[Array, Array]:
    """Return a monotone walk's rise divided by its τ, and the share of that in each step."""
    rise, concentration = numpyro.sample(f"rise_{name}", dist.HalfNormal()), jnp.ones(n_steps)
    if n_steps == 1:
        return rise, concentration
    concentration *= prior.step_concentration / n_steps
    return rise, numpyro.sample(f"step_shares_{name}", dist.Dirichlet(concentration))


def _sample_pairs(posterior: ListPosterior) -> tuple[Array, Array, Array, Array, Array]:
    prior, effects = posterior.prior, posterior.design.effects
    shape = (len(posterior.start), posterior.n_pairs)
    if not posterior.n_pairs:
        none = jnp.zeros(shape, int)
        return none, none, none > 0, jnp.zeros((*shape, 1)), jnp.ones(shape)
    effect = _each(
        "pair_effect", dist.Categorical(effects.can_pair / effects.can_pair.sum()), *shape
    )
    of_gates = gate_probabilities(posterior.design, effect)
    gate = _each("pair_gate", dist.Categorical(of_gates), *shape)
    is_on = _each("pair_is_on", dist.Bernoulli(prior.pair_rate), *shape)
    tau = _each("pair_scale", prior.pair_scale, *shape)
    normal = _each(
        "pair_levels", dist.Normal(), *shape, int(effects.n_cells[effects.can_pair].max())
    )
    return gate, effect, is_on > 0, tau[..., None] * normal, tau
