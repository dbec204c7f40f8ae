"""The reference path: choose nodes for θ, and apply equations 2 and 3 at them.

The posterior can be a narrow peak, or a plateau with a cliff at one end and an exponential tail at
the other, so a few Gauss-Hermite nodes at the mode do not do. This finds the mode, then the two
points beyond which nothing matters, and applies the trapezoidal rule between them. For a smooth
integrand that vanishes at both ends, that rule's error falls exponentially with the spacing.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid, sigmoid
from jaxtyping import Array, Float
from scipy.special import sici

from pbayes.patches import equations, mixtures
from pbayes.patches.estimates import ThetaPosterior
from pbayes.patches.likelihood import AtTheta, PerPatch, Rows, safe_log
from pbayes.patches.modes import mode_in_alpha, mode_in_theta, prior_slope, projection, slope_terms
from pbayes.patches.priors import Prior
from pbayes.patches.roots import Tangent, newton, value_and_slope

_EVEN_WITHIN = 16.0  # Nodes are about evenly spaced this far from the mode, and then spread out.
_NODES_AT_ONCE = 8  # Memory grows with the rows times this number.
_TOLERANCE = 1e-5  # The last Newton step towards a mode or a projection is shorter than this.


class Resolution(NamedTuple):
    """How finely to integrate.

    Attributes
    ----------
    depth
        The ends lie where the log of the integrand has fallen by this much.
    nodes
        The most nodes that are used; a multiple of 8.
    spacing
        The widest spacing, in standard deviations of the posterior; None always uses every node.
        Only None can be differentiated in reverse.
    """

    depth: float
    nodes: int
    spacing: float | None


EXACT = Resolution(depth=32.0, nodes=512, spacing=0.2)
DIFFERENTIABLE = EXACT._replace(spacing=None)
FINE = Resolution(depth=24.0, nodes=256, spacing=0.5)


class _Grid(NamedTuple):
    """The nodes θ = centre + c sinh u, where u starts at ``first`` and grows by ``step``."""

    centre: PerPatch
    first: PerPatch
    step: PerPatch
    n_nodes: int | Array

    def at(self, node: AtTheta) -> tuple[AtTheta, AtTheta]:
        """θ at these node numbers, and the spacing there."""
        u = self.first + self.step * node
        return self.centre + _EVEN_WITHIN * jnp.sinh(u), _EVEN_WITHIN * jnp.cosh(u) * self.step


def integrate(
    rows: Rows, prior: Prior, resolution: Resolution, interval_mass: float | Array
) -> tuple[ThetaPosterior, Float[Array, " rows"]]:
    """The posterior of each patch, and the logit of the exact average on each row.

    Under ``jit``, results that are not used cost nothing.
    """
    if mixtures.is_mixture(prior):
        of_part = partial(integrate, rows, resolution=resolution, interval_mass=interval_mass)
        parts, logits = mixtures.over_parts(of_part, prior)
        log_share = rows.by_row(jax.nn.log_softmax(parts.log_bayes_factor, axis=0))
        whole = mixtures.mix(parts, rows, prior, interval_mass)
        return whole, mixtures.mixed_logit(logits, log_share)

    mode = mode_in_theta(rows, prior, jnp.zeros_like(rows.hits), _TOLERANCE)
    # Where the nodes lie does not change the integrals, so no gradient flows through it.
    fixed_rows, fixed_prior, centre = jax.lax.stop_gradient((rows, prior, mode))
    grid = _place_nodes(fixed_rows, fixed_prior, centre, resolution)
    node = jnp.arange(resolution.nodes, dtype=mode.dtype).reshape(-1, *[1] * mode.ndim)
    theta, spacing = grid.at(jnp.minimum(node, grid.n_nodes - 1))

    log_prior = prior.log_density(theta) + jnp.log(spacing)
    log_product = _log_likelihood(rows, theta, grid.n_nodes)
    log_mass, log_bayes_factor = equations.posterior(log_prior, log_product)
    average_logit = _average_logit(rows, theta, log_mass, grid.n_nodes)
    # From even odds, the average is the mean of α.
    mean_logit = jnp.subtract(*equations.average(jnp.zeros_like(mode), theta, log_mass))

    mass = jnp.exp(log_mass)
    interval, _ = grid.at(_quantile_nodes(mass, interval_mass))
    hits, misses = (rows.log_total(log_sigmoid(sign * average_logit)) for sign in (1, -1))
    projected = projection(rows, hits - misses, centre, _TOLERANCE)
    posterior = ThetaPosterior(
        theta=jnp.moveaxis(theta, 0, -1),
        mass=jnp.moveaxis(mass, 0, -1),
        density=jnp.moveaxis(mass / spacing, 0, -1),
        mean_alpha=sigmoid(mean_logit),
        log_bayes_factor=log_bayes_factor,
        theta_interval=jnp.moveaxis(interval, 0, -1),
        projected_theta=jnp.where(rows.hits + rows.misses > 0, projected, mean_logit),
        mode_theta=mode,
        mode_alpha_theta=mode_in_alpha(rows, prior, centre, _TOLERANCE),
        mean_alpha_theta=mean_logit,
    )
    return posterior, average_logit


def _batch(values: AtTheta, number: Array) -> AtTheta:
    """The values at one batch of the nodes."""
    return jax.lax.dynamic_slice_in_dim(values, number * _NODES_AT_ONCE, _NODES_AT_ONCE)


def _log_likelihood(rows: Rows, theta: AtTheta, n_nodes: int | Array) -> AtTheta:
    """The log of the product in equation 2 at the nodes in use. The others get no mass."""

    def fill(number: Array, table: AtTheta) -> AtTheta:
        values = rows.log_likelihood(_batch(theta, number))
        return jax.lax.dynamic_update_slice_in_dim(table, values, number * _NODES_AT_ONCE, 0)

    return jax.lax.fori_loop(0, n_nodes // _NODES_AT_ONCE, fill, _log_of_zero(theta))


def _average_logit(rows: Rows, theta: AtTheta, log_mass: AtTheta, n_nodes: int | Array) -> Array:
    """Equation 3 on each row, added up over batches of the nodes."""

    def add(number: Array, sums: Array) -> Array:
        nodes, masses = (rows.by_row(_batch(values, number)) for values in (theta, log_mass))
        return jnp.logaddexp(sums, jnp.stack(equations.average(rows.logit, nodes, masses)))

    nothing = _log_of_zero(jnp.stack([rows.logit, rows.logit]))
    of_class, of_rest = jax.lax.fori_loop(0, n_nodes // _NODES_AT_ONCE, add, nothing)
    return of_class - of_rest


def _log_of_zero(like: Array) -> Array:
    """A stand-in for minus infinity that keeps sums and derivatives finite."""
    return jnp.full_like(like, jnp.finfo(like.dtype).min / 2)


def _place_nodes(rows: Rows, prior: Prior, mode: PerPatch, resolution: Resolution) -> _Grid:
    """Nodes from where the integrands have died away below the mode to where they have above it."""

    def log_joint(theta: AtTheta) -> AtTheta:
        return rows.log_likelihood(theta) + prior.log_density(theta)

    def slope(theta: PerPatch) -> PerPatch:
        return jnp.subtract(*slope_terms(rows, theta)) + prior_slope(prior, theta)

    _, curvature = value_and_slope(slope, mode)
    deviation = jax.lax.rsqrt(jnp.maximum(-curvature, 1 / 16))

    # Where the base is nearly sure, the average is decided far out in one tail: the small
    # probabilities grow like exp |θ| there, until they reach 1. The ends allow for that growth.
    log_hits, log_misses = rows.log_expected(mode)
    growth = safe_log(rows.hits + rows.misses) - jnp.stack([log_misses, log_hits])
    side = jnp.array([-1, 1], mode.dtype).reshape(2, *[1] * mode.ndim)
    peak = log_joint(mode)

    def excess_fall(log_distance: AtTheta) -> AtTheta:
        distance = jnp.exp(log_distance)
        fall = peak - log_joint(mode + side * distance) - jnp.minimum(distance, growth)
        return jnp.log(jnp.maximum(fall / resolution.depth, 1e-3))

    def evaluate(log_distance: AtTheta) -> Tangent:
        value, slope = value_and_slope(excess_fall, log_distance)
        # Where the fall has only just begun, its log is so steep that a short step means nothing.
        return Tangent(value, slope, tolerance=jnp.where(jnp.abs(value) < 0.5, 0.1, 1e-6))

    if_normal = jnp.log(deviation * (2 * resolution.depth) ** 0.5)
    log_distance, _ = newton(evaluate, jnp.stack([if_normal, if_normal]), limit=20.0)
    first, last = jnp.arcsinh(side * jnp.exp(log_distance) / _EVEN_WITHIN)

    n_nodes: int | Array = resolution.nodes
    if resolution.spacing is not None:
        # However wide the posterior is, a row's probability turns within a few units of θ.
        spacing = resolution.spacing * jnp.minimum(deviation, 0.7)
        needed = 1 + _EVEN_WITHIN * (last - first) / spacing
        is_padding = rows.hits + rows.misses == 0
        needed = jnp.max(needed, where=~is_padding | is_padding.all(), initial=1)
        batches = jnp.ceil(jnp.minimum(needed, resolution.nodes) / _NODES_AT_ONCE)
        n_nodes = _NODES_AT_ONCE * batches.astype(jnp.int32)
    return _Grid(mode, first, (last - first) / (n_nodes - 1), n_nodes)


def _quantile_nodes(mass: AtTheta, probability: float | Array) -> AtTheta:
    """The fractional node numbers that have this much of the mass between them."""
    # The distribution function at the nodes, as the integral of the masses' sinc interpolant.
    lag = np.subtract.outer(np.arange(len(mass)), np.arange(len(mass)))
    integral = jnp.asarray(0.5 + sici(np.pi * lag)[0] / np.pi, mass.dtype)
    below = jnp.tensordot(integral, mass, 1, precision="highest")

    wanted = (0.5 + probability * jnp.array([-0.5, 0.5], mass.dtype)).reshape(2, *[1] * mass.ndim)
    node = jnp.clip(jnp.sum(below < wanted, axis=1) - 1, 0, len(mass) - 2)
    start, end = (jnp.take_along_axis(below, node + i, 0) for i in (0, 1))
    first_slope, last_slope = (jnp.take_along_axis(mass, node + i, 0) for i in (0, 1))

    # Invert the cubic that has the right values and slopes at the two nodes.
    rise, missing = end - start, wanted[:, 0] - start
    square = 3 * rise - 2 * first_slope - last_slope
    cube = first_slope + last_slope - 2 * rise
    x = jnp.clip(missing / rise, 0, 1)
    for _ in range(2):
        excess = x * (first_slope + x * (square + x * cube)) - missing
        x = jnp.clip(x - excess / (first_slope + x * (2 * square + 3 * x * cube)), 0, 1)
    return node + x
