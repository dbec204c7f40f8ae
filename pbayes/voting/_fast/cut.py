"""Cut a sequence of examples into clusters of about equal total disagreement (step 3).

Disagreement is summed in 32-bit fixed point. Such sums are exact, so the cut does not depend on
the precision, or on the order in which a device adds.
"""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from pbayes.voting._fast.loops import varying_with

#: Up to here, `_scaled_floor` is exact.
MOST_CLUSTERS = 2**21

_BITS_PER_EXAMPLE = 21  # fewer than float32 has, so that rounding absorbs a square root's error
_BITS_IN_TOTAL = 29


def loads(
    variance: Float[Array, " examples"],
    answered: Bool[Array, " examples"],
    n_clusters: Array | int,
    n_voters: int,
) -> tuple[Int[Array, " examples"], Bool[Array, ""]]:
    """What each example adds to its cluster's sum, and whether that is simply 1 for each.

    The load is the disagreement in fixed point. It is 1 where there are enough clusters for all
    examples or no disagreement at all, and 0 for an example that nobody answered.
    """
    # Scaled by the number of voters, rational disagreements are integers and round exactly.
    root = jnp.where(answered, jnp.sqrt(variance.astype(jnp.float32)) * n_voters, 0)
    count = answered.sum(dtype=jnp.int32)
    bits = jnp.minimum(_BITS_PER_EXAMPLE, _BITS_IN_TOTAL - (32 - lax.clz(count)))
    shift = bits - jnp.frexp(root.max())[1]
    fixed = jnp.round(root * jnp.ldexp(jnp.float32(1), shift)).astype(jnp.int32)
    is_even = (n_clusters >= count) | (root.max() == 0)
    return jnp.where(is_even, answered, fixed), is_even


def cut_in_order(
    load: Int[Array, " examples"], is_even: Array, n_clusters: Array, cut: str
) -> Int[Array, " examples"]:
    """The cluster of each example in a sequence, given its `loads` in that sequence.

    ``"midpoint"`` is `steps.cut`. ``"threshold"`` fills a cluster until its sum passes total / K.
    """
    before = lax.platform_dependent(load, cpu=_sums_before, default=lambda x: jnp.cumsum(x) - x)
    total = jnp.maximum(before[-1] + load[-1], 1)
    count = jnp.where(is_even, jnp.minimum(n_clusters, total), n_clusters)
    cluster = _scaled_floor(count, 2 * before + load, 2 * total)
    if cut == "threshold":
        cluster = jnp.where(is_even, cluster, _fill_to_threshold(load, total // count))
    return jnp.minimum(cluster, count - 1)


def _sums_before(load: Array) -> Array:
    """On a CPU, a plain loop is several times faster than XLA's ``cumsum``."""
    return lax.scan(lambda total, x: (total + x, total), varying_with(jnp.int32(0), load), load)[1]


def _scaled_floor(scale: Array, part: Array, whole: Array) -> Array:
    """⌊scale · part / whole⌋ exactly, though the product overflows.

    The nearest integer to a float estimate is right or one too high. The remainder tells which,
    and it is small, so it survives wrapping arithmetic.
    """
    estimate = part.astype(jnp.float32) * (scale.astype(jnp.float32) / whole.astype(jnp.float32))
    nearest = (estimate + 0.5).astype(jnp.int32)
    return nearest - (scale * part - nearest * whole < 0)


def _fill_to_threshold(load: Array, threshold: Array) -> Array:
    def add(carry: tuple[Array, Array], amount: Array) -> tuple[tuple[Array, Array], Array]:
        cluster, total = carry
        is_full = total + amount > threshold
        return (cluster + is_full, jnp.where(is_full, 0, total + amount)), cluster

    return lax.scan(add, varying_with((jnp.int32(0), jnp.int32(0)), load, threshold), load)[1]
