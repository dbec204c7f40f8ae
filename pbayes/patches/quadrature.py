"""Integrate a patch's posterior over θ.

The posterior can be a narrow peak, or a plateau with a cliff at one end and an exponential tail at
the other, so a few Gauss-Hermite nodes at the mode do not do. This finds the mode, then the two
points beyond which nothing matters, and applies the trapezoidal rule between them. For a smooth
integrand that vanishes at both ends, that rule's error falls exponentially with the spacing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid, sigmoid
from jaxtyping import Array, Float
from scipy.special import sici

from pbayes._jax import pytree
from pbayes.patches.likelihood import AtTheta, Likelihood, PerPatch, safe_log
from pbayes.patches.modes import mode_in_alpha, mode_in_theta, prior_slope, pulls
from pbayes.patches.priors import Prior
from pbayes.patches.roots import find_root, newton, value_and_slope

_EVEN_WITHIN = 16.0  # nodes are about evenly spaced this far from the mode, and then spread out
_NODES_AT_ONCE = 8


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
    tolerance
        The last Newton step towards a mode or a projection.
    """

    depth: float
    nodes: int
    spacing: float | None
    tolerance: float


EXACT = Resolution(depth=32.0, nodes=512, spacing=0.2, tolerance=1e-5)
DIFFERENTIABLE = EXACT._replace(spacing=None)
FINE = Resolution(depth=24.0, nodes=256, spacing=0.5, tolerance=1e-5)


@pytree
class ThetaPosterior:
    """The posterior of one patch's parameter (equation 2), and the point estimates of it.

    Attributes
    ----------
    theta, mass
        The posterior as a discrete distribution: E[f(θ)] is ``sum(mass * f(theta))`` for a smooth
        f. The nodes ascend; spare places repeat an end, with no mass.
    density
        The posterior density of θ at the nodes.
    mean_alpha
        E[α].
    log_bayes_factor
        The log of the marginal likelihood over the likelihood without the patch.
    theta_interval
        The two ends of the central credible interval of θ.
    projected_theta
        The paper's estimate: the θ whose probabilities are nearest, in KL divergence over the
        covered rows, to the exact average.
    mode_theta
        The mode of the density of θ.
    mode_alpha_theta
        The logit of the mode of the density of α, held within ±20.
    mean_alpha_theta
        The logit of E[α].
    """

    theta: Float[Array, "*patches nodes"]
    mass: Float[Array, "*patches nodes"]
    density: Float[Array, "*patches nodes"]
    mean_alpha: PerPatch
    log_bayes_factor: PerPatch
    theta_interval: Float[Array, "*patches 2"]
    projected_theta: PerPatch
    mode_theta: PerPatch
    mode_alpha_theta: PerPatch
    mean_alpha_theta: PerPatch


class _Grid(NamedTuple):
    """Nodes θ = centre + c sinh u, for evenly spaced u."""

    centre: PerPatch
    first: PerPatch
    step: PerPatch
    n_nodes: int | Array

    def at(self, node: AtTheta) -> tuple[AtTheta, AtTheta]:
        """θ at these node numbers, and the spacing there."""
        grown = jnp.exp(self.first + self.step * node)
        sinh, cosh = (grown - 1 / grown) / 2, (grown + 1 / grown) / 2
        return self.centre + _EVEN_WITHIN * sinh, _EVEN_WITHIN * cosh * self.step

    def numbers(self, count: int) -> AtTheta:
        """The first node numbers, along a leading axis."""
        return jnp.arange(count, dtype=self.step.dtype).reshape(-1, *[1] * self.step.ndim)


def integrate(
    rows: Likelihood, prior: Prior, resolution: Resolution, interval_mass: float | Array
) -> ThetaPosterior:
    """The posterior of each patch. Under ``jit``, fields that are not used cost nothing."""
    mode = mode_in_theta(rows, prior, jnp.zeros_like(rows.hits), resolution.tolerance)
    # Where the nodes lie does not change the integrals, so no gradient flows through it.
    fixed_rows, fixed_prior, centre = jax.lax.stop_gradient((rows, prior, mode))
    peak = _log_joint(fixed_rows, fixed_prior, centre)
    grid = _place_nodes(fixed_rows, fixed_prior, centre, peak, resolution)
    mass, (log_alpha, log_beta, log_hits, log_misses) = _sums(rows, prior, grid, peak, resolution)
    log_total = jnp.logaddexp(log_alpha, log_beta)
    mass *= jnp.exp(-log_total)

    # The KL objective is convex, and flat where the patch expects as many hits as the average.
    averaged = log_hits - log_misses
    projected = find_root(
        lambda t: jnp.subtract(*rows.log_expected(t)) - averaged, centre, resolution.tolerance
    )
    mean_logit = log_alpha - log_beta
    theta, spacing = grid.at(jnp.minimum(grid.numbers(resolution.nodes), grid.n_nodes - 1))
    return ThetaPosterior(
        theta=jnp.moveaxis(theta, 0, -1),
        mass=jnp.moveaxis(mass, 0, -1),
        density=jnp.moveaxis(mass / spacing, 0, -1),
        mean_alpha=sigmoid(mean_logit),
        log_bayes_factor=log_total + peak - rows.log_likelihood(jnp.zeros_like(centre)),
        theta_interval=jnp.moveaxis(grid.at(_central_interval(mass, interval_mass))[0], 0, -1),
        projected_theta=jnp.where(rows.hits + rows.misses > 0, projected, mean_logit),
        mode_theta=mode,
        mode_alpha_theta=mode_in_alpha(rows, prior, centre, resolution.tolerance),
        mean_alpha_theta=mean_logit,
    )


def _log_joint(rows: Likelihood, prior: Prior, theta: AtTheta) -> AtTheta:
    return rows.log_likelihood(theta) + prior.log_density(theta)


def _place_nodes(
    rows: Likelihood, prior: Prior, mode: PerPatch, peak: PerPatch, resolution: Resolution
) -> _Grid:
    def slope(theta: AtTheta) -> AtTheta:
        return jnp.subtract(*pulls(rows, theta)) + prior_slope(prior, theta)

    deviation = jax.lax.rsqrt(jnp.maximum(-value_and_slope(slope, mode)[1], 1 / 16))

    # Where the base is nearly sure, the average is decided far out in one tail: the small
    # probabilities grow like exp |θ| there, until they reach 1. The ends allow for that growth.
    log_hits, log_misses = rows.log_expected(mode)
    growth = safe_log(rows.hits + rows.misses) - jnp.stack([log_misses, log_hits])
    side = jnp.array([-1, 1], mode.dtype).reshape(2, *[1] * mode.ndim)

    def excess(log_distance: AtTheta) -> AtTheta:
        distance = jnp.exp(log_distance)
        fall = peak - _log_joint(rows, prior, mode + side * distance)
        fall -= jnp.minimum(distance, growth)
        return jnp.log(jnp.maximum(fall / resolution.depth, 1e-3))

    def evaluate(log_distance: AtTheta) -> tuple[AtTheta, AtTheta, AtTheta, tuple[()]]:
        value, slope = value_and_slope(excess, log_distance)
        # Where the fall has only just begun, its log is so steep that a short step means nothing.
        return value, slope, jnp.where(jnp.abs(value) < 0.5, 0.1, 1e-6), ()

    if_normal = jnp.log(deviation * (2 * resolution.depth) ** 0.5) + 0 * side
    distance = jnp.exp(newton(evaluate, if_normal, limit=20.0)[0])
    first, last = jnp.arcsinh(side * distance / _EVEN_WITHIN)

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


def _sums(
    rows: Likelihood, prior: Prior, grid: _Grid, peak: PerPatch, resolution: Resolution
) -> tuple[AtTheta, Array]:
    """Each node's mass, and the log integrals of α, 1 − α and the expected hits and misses.

    All are relative to the posterior's peak.
    """

    def add_batch(batch: Array, state: tuple[AtTheta, Array, Array]) -> tuple[Array, Array, Array]:
        table, scale, sums = state
        start = batch * _NODES_AT_ONCE
        theta, spacing = grid.at(start + grid.numbers(_NODES_AT_ONCE))
        log_density = _log_joint(rows, prior, theta) - peak
        logs = jnp.stack([log_sigmoid(theta), log_sigmoid(-theta), *rows.log_expected(theta)])
        logs += log_density
        larger = jax.lax.stop_gradient(jnp.maximum(scale, logs.max(axis=1)))
        sums = sums * jnp.exp(scale - larger)
        sums += jnp.sum(spacing * jnp.exp(logs - larger[:, None]), axis=1)
        mass = spacing * jnp.exp(log_density)
        return jax.lax.dynamic_update_slice_in_dim(table, mass, start, 0), larger, sums

    table = jnp.zeros((resolution.nodes, *peak.shape), peak.dtype)
    state = (table, table[:4] + jnp.finfo(peak.dtype).min / 2, table[:4])
    table, scale, sums = jax.lax.fori_loop(0, grid.n_nodes // _NODES_AT_ONCE, add_batch, state)
    return table, scale + jnp.log(sums)


def _central_interval(mass: AtTheta, probability: float | Array) -> AtTheta:
    """The ends of the central interval, as fractional node numbers."""
    # The distribution function at the nodes, as the integral of the masses' sinc interpolant.
    lag = np.subtract.outer(np.arange(len(mass)), np.arange(len(mass)))
    integral = jnp.asarray(0.5 + sici(np.pi * lag)[0] / np.pi, mass.dtype)
    below = jnp.tensordot(integral, mass, 1, precision="highest")

    wanted = (0.5 + probability * jnp.array([-0.5, 0.5], mass.dtype)).reshape(2, *[1] * mass.ndim)
    node = jnp.clip(jnp.sum(below < wanted, axis=1) - 1, 0, len(mass) - 2)
    y0, y1, d0, d1 = (jnp.take_along_axis(a, node + i, 0) for a in (below, mass) for i in (0, 1))

    # Invert the cubic that has the right values and slopes at the two nodes.
    rise, short = y1 - y0, wanted[:, 0] - y0
    square, cube = 3 * rise - 2 * d0 - d1, d0 + d1 - 2 * rise
    x = jnp.clip(short / rise, 0, 1)
    for _ in range(2):
        miss = x * (d0 + x * (square + x * cube)) - short
        x = jnp.clip(x - miss / (d0 + x * (2 * square + 3 * x * cube)), 0, 1)
    return node + x
