"""Integrate a patch's posterior over θ.

The posterior can be a narrow peak, or a plateau with a cliff at one end and an exponential tail at
the other, so a few Gauss-Hermite nodes at the mode do not do. This finds the mode, then the two
points beyond which nothing matters, and applies the trapezoidal rule between them. For a smooth
integrand that vanishes at both ends, that rule's error falls exponentially with the spacing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp, sigmoid
from jaxtyping import Array, Float

from pbayes._jax import pytree
from pbayes.patches.likelihood import AtTheta, Likelihood, PerPatch, safe_log
from pbayes.patches.priors import Prior
from pbayes.patches.roots import find_root, value_and_slope

#: The mode in α can be 0 or 1. It is reported as θ = ±20, odds of 500 million to one.
THETA_LIMIT = 20.0

_EVEN_WITHIN = 16.0  # nodes are about evenly spaced this far from the mode, and then spread out
_NODES_AT_ONCE = 8
_NEGLIGIBLE = -1e4  # a log density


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


EXACT = Resolution(depth=32.0, nodes=512, spacing=None, tolerance=1e-5)
FINE = Resolution(depth=24.0, nodes=256, spacing=0.5, tolerance=1e-5)
QUICK = Resolution(depth=12.0, nodes=96, spacing=1.0, tolerance=3e-3)


@pytree
class ThetaPosterior:
    """The posterior of one patch's parameter (equation 2), and the point estimates of it.

    Attributes
    ----------
    theta, mass
        The posterior as a discrete distribution: E[f(θ)] is ``sum(mass * f(theta))`` for a smooth
        f. The nodes ascend.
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


def integrate(
    rows: Likelihood, prior: Prior, resolution: Resolution, interval_mass: float | Array
) -> ThetaPosterior:
    """The posterior of each patch. Under ``jit``, fields that are not used cost nothing."""
    mode = _mode(rows, prior, resolution.tolerance)
    # Where the nodes lie does not change the integrals, so no gradient flows through it.
    fixed_rows, fixed_prior, centre = jax.lax.stop_gradient((rows, prior, mode))
    position, step, count = _place_nodes(fixed_rows, fixed_prior, centre, resolution)
    theta = centre + _EVEN_WITHIN * jnp.sinh(position)

    log_density, log_hits, log_misses = _evaluate(rows, prior, theta, centre, count)
    log_mass = log_density + jnp.log(_EVEN_WITHIN * jnp.cosh(position) * step)
    log_total = logsumexp(log_mass, axis=0)
    log_mass -= log_total

    def log_odds_of_means(log_one: AtTheta, log_other: AtTheta) -> PerPatch:
        return logsumexp(log_mass + log_one, axis=0) - logsumexp(log_mass + log_other, axis=0)

    # The KL objective is convex, and flat where the patch expects as many hits as the average.
    averaged = log_odds_of_means(log_hits, log_misses)
    projected = find_root(
        lambda t: jnp.subtract(*rows.log_expected(t)) - averaged, centre, resolution.tolerance
    )
    mean_logit = log_odds_of_means(jax.nn.log_sigmoid(theta), jax.nn.log_sigmoid(-theta))
    without_patch = rows.log_likelihood(jnp.zeros_like(centre))
    ends = position[0] + step * _central_interval(log_mass, interval_mass)
    return ThetaPosterior(
        theta=jnp.moveaxis(theta, 0, -1),
        mass=jnp.moveaxis(jnp.exp(log_mass), 0, -1),
        density=jnp.moveaxis(jnp.exp(log_density - log_total), 0, -1),
        mean_alpha=sigmoid(mean_logit),
        log_bayes_factor=log_total + _log_joint(rows, prior, centre) - without_patch,
        theta_interval=jnp.moveaxis(centre + _EVEN_WITHIN * jnp.sinh(ends), 0, -1),
        projected_theta=jnp.where(rows.hits + rows.misses > 0, projected, mean_logit),
        mode_theta=mode,
        mode_alpha_theta=_mode_in_alpha(rows, prior, centre, resolution.tolerance),
        mean_alpha_theta=mean_logit,
    )


def _log_joint(rows: Likelihood, prior: Prior, theta: AtTheta) -> AtTheta:
    return rows.log_likelihood(theta) + prior.log_density(theta)


def _pulls(rows: Likelihood, theta: AtTheta) -> tuple[AtTheta, AtTheta]:
    """Two positive terms whose difference is the slope of the log likelihood."""
    log_hits, log_misses = rows.log_expected(theta)
    log_total = safe_log(rows.hits + rows.misses)
    return rows.hits * jnp.exp(log_misses - log_total), rows.misses * jnp.exp(log_hits - log_total)


def _prior_slope(prior: Prior, theta: AtTheta) -> AtTheta:
    return value_and_slope(prior.log_density, theta)[1]


def _imbalance(rows: Likelihood, prior_slope: AtTheta, theta: AtTheta) -> AtTheta:
    """Has the opposite sign to the posterior's slope, but is nearly linear, which suits Newton."""
    up, down = _pulls(rows, theta)
    push = jnp.exp(jnp.arcsinh(prior_slope))  # the prior's slope is (push − 1 / push) / 2
    return jnp.log((down + 0.5 / push) / (up + 0.5 * push))


def _mode(rows: Likelihood, prior: Prior, tolerance: float) -> PerPatch:
    start = jnp.zeros_like(rows.hits)
    return find_root(lambda t: _imbalance(rows, _prior_slope(prior, t), t), start, tolerance)


def _mode_in_alpha(rows: Likelihood, prior: Prior, centre: PerPatch, tolerance: float) -> PerPatch:
    def imbalance(theta: AtTheta) -> AtTheta:
        # The density of α is that of θ over α (1 − α).
        return _imbalance(rows, _prior_slope(prior, theta) + jnp.tanh(theta / 2), theta)

    limit = jnp.full_like(centre, THETA_LIMIT)
    rounding = 16 * jnp.finfo(centre.dtype).eps
    at_zero, at_one = imbalance(-limit) >= -rounding, imbalance(limit) <= rounding
    end = jnp.where(at_one & (~at_zero | (centre > 0)), limit, -limit)
    at_end = at_zero | at_one
    start = jnp.clip(centre, -limit, limit)
    inside = find_root(lambda t: jnp.where(at_end, t, imbalance(t)), start, tolerance, THETA_LIMIT)
    return jnp.where(at_end, end, inside)


def _place_nodes(
    rows: Likelihood, prior: Prior, mode: PerPatch, resolution: Resolution
) -> tuple[AtTheta, PerPatch, int | Array]:
    """Evenly spaced u, for θ = mode + c sinh u; their spacing; and how many are in use."""
    _, bend = value_and_slope(
        lambda t: jnp.subtract(*_pulls(rows, t)) + _prior_slope(prior, t), mode
    )
    deviation = jax.lax.rsqrt(jnp.maximum(-bend, 1 / 16))
    peak = _log_joint(rows, prior, mode)

    # Where the base is nearly sure, the average is decided far out in one tail: the small
    # probabilities grow like exp |θ| there, until they reach 1. The ends allow for that growth.
    log_hits, log_misses = rows.log_expected(mode)
    growth = jnp.logaddexp(log_hits, log_misses) - jnp.stack([log_misses, log_hits])
    side = jnp.stack([-jnp.ones_like(mode), jnp.ones_like(mode)])

    def excess(log_distance: AtTheta) -> AtTheta:
        distance = jnp.exp(log_distance)
        fall = peak - _log_joint(rows, prior, mode + side * distance)
        return jnp.arcsinh(fall - jnp.minimum(distance, growth)) - jnp.arcsinh(resolution.depth)

    if_normal = jnp.log(deviation * (2 * resolution.depth) ** 0.5) + 0 * side
    distance = jnp.exp(find_root(excess, if_normal, tolerance=0.1, limit=20.0))
    first, last = jnp.arcsinh(side * distance / _EVEN_WITHIN)

    count: int | Array = resolution.nodes
    if resolution.spacing is not None:
        # However wide the posterior is, a row's probability turns within a few units of θ.
        spacing = resolution.spacing * jnp.minimum(deviation, 0.7)
        needed = 1 + _EVEN_WITHIN * (last - first) / spacing
        needed = jnp.max(needed, where=rows.hits + rows.misses > 0, initial=1)
        batches = jnp.ceil(jnp.minimum(needed, resolution.nodes) / _NODES_AT_ONCE)
        count = _NODES_AT_ONCE * batches.astype(jnp.int32)
    step = (last - first) / (count - 1)
    index = jnp.minimum(jnp.arange(resolution.nodes), count - 1)
    return first + step * index.reshape(-1, *[1] * mode.ndim), step, count


def _evaluate(
    rows: Likelihood, prior: Prior, theta: AtTheta, mode: PerPatch, count: int | Array
) -> tuple[AtTheta, ...]:
    """The log posterior less its peak, and `log_expected`, at the nodes in use."""
    peak = _log_joint(rows, prior, mode)

    def fill(batch: Array, tables: tuple[AtTheta, ...]) -> tuple[AtTheta, ...]:
        at = jax.lax.dynamic_slice_in_dim(theta, batch * _NODES_AT_ONCE, _NODES_AT_ONCE)
        values = (
            jnp.maximum(_log_joint(rows, prior, at) - peak, _NEGLIGIBLE),
            *rows.log_expected(at),
        )
        return tuple(
            jax.lax.dynamic_update_slice_in_dim(table, value, batch * _NODES_AT_ONCE, 0)
            for table, value in zip(tables, values, strict=True)
        )

    blank = jnp.full_like(theta, _NEGLIGIBLE)
    return jax.lax.fori_loop(0, count // _NODES_AT_ONCE, fill, (blank, blank, blank))


def _central_interval(log_mass: AtTheta, probability: float | Array) -> AtTheta:
    """The ends of the central interval, as fractional node numbers."""
    mass = jnp.exp(log_mass)
    # The trapezoidal sum up to each node, with the Euler-Maclaurin term for stopping there.
    slope = mass * jnp.clip(jnp.asarray(jnp.gradient(log_mass, axis=0)), -6, 6)
    below = jnp.cumsum(mass, axis=0) - mass / 2 - slope / 12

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
