"""How far point estimates are from the exact average, for very many patches at once."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import sigmoid
from jaxtyping import Array, Float

from pbayes._arrays import bucket
from pbayes.patches.blocks import Layout, pack
from pbayes.patches.estimates import ESTIMATES
from pbayes.patches.likelihood import BlockRows, Rows, safe_log, sum_by_patch
from pbayes.patches.priors import Prior
from pbayes.patches.projection import bernoulli_kl
from pbayes.patches.quadrature import FINE, integrate

_LARGEST_LOGIT = 600.0


class Gaps(NamedTuple):
    """Estimates by patches: first the θ that was given, then those of `ESTIMATES` in turn.

    Attributes
    ----------
    theta
        The estimate.
    kl
        The weighted mean over covered rows of KL(exact average ‖ estimate), in nats.
    gap
        The largest difference in the class's probability on a covered row.
    """

    theta: Any
    kl: Any
    gap: Any


def measure_gaps(patches: Iterable[tuple[Rows, float]], prior: Prior, most_rows: int) -> Gaps:
    """Compare with the exact average. Each patch comes with its θ, and one shape serves all."""
    layout = Layout(rows=bucket(most_rows + 1, 16_384), cells=512, depth=8)
    found = [np.empty((len(Gaps._fields), 1 + len(ESTIMATES), 0))]
    for batch in _batches(patches, layout):
        sizes = [len(rows.logit) for rows, _ in batch]
        row, patch = pack(np.repeat(np.arange(len(batch)), sizes), layout)
        spare = np.zeros(layout.rows - sum(sizes))
        logit, is_class, weight = (
            np.concatenate([*(getattr(rows, name) for rows, _ in batch), spare])[row]
            for name in ("logit", "is_class", "weight")
        )
        theta = np.pad([theta for _, theta in batch], (0, layout.cells - len(batch)))
        with jax.enable_x64(True):
            gaps = np.asarray(_gaps(logit, is_class, weight, patch, theta, prior))
        found.append(gaps[..., : len(batch)])
    return Gaps(*np.concatenate(found, axis=-1))


def _batches(
    patches: Iterable[tuple[Rows, float]], layout: Layout
) -> Iterator[list[tuple[Rows, float]]]:
    batch: list[tuple[Rows, float]] = []
    n_rows = 0
    for rows, theta in patches:
        if n_rows + len(rows.logit) >= layout.rows or len(batch) + 1 >= layout.cells:
            yield batch
            batch, n_rows = [], 0
        batch.append((rows, theta))
        n_rows += len(rows.logit)
    if batch:
        yield batch


@jax.jit
def _gaps(
    logit: Float[Array, "depth blocks"],
    is_class: Float[Array, "depth blocks"],
    weight: Float[Array, "depth blocks"],
    patch: Array,
    given: Float[Array, " patches"],
    prior: Prior,
) -> Float[Array, "3 estimates patches"]:
    logit = jnp.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT)
    hits, misses = sum_by_patch(weight * jnp.stack([is_class, 1 - is_class]), patch, len(given))
    rows = BlockRows(sigmoid(logit), sigmoid(-logit), weight, patch, hits, misses)
    found = integrate(rows, prior, FINE, 0.9)

    def add_node(node: Array, sums: Array) -> Array:
        own, rest = rows.patched(found.theta[:, node])
        return sums + jnp.stack([own, rest]) * (found.mass[patch, node] / (own + rest))

    in_use = found.theta.argmax(axis=1).max() + 1
    own, rest = jax.lax.fori_loop(0, in_use, add_node, jnp.zeros((2, *logit.shape)))
    exact = safe_log(own) - safe_log(rest)

    theta = jnp.stack([given, *(estimate(found) for estimate in ESTIMATES.values())])
    patched = logit + theta[:, None, patch]
    kl = jnp.maximum(rows.total(bernoulli_kl(exact, patched)) / (hits + misses), 0)
    gap = jnp.max(jnp.abs(sigmoid(exact) - sigmoid(patched)), axis=1, where=weight > 0, initial=0)
    return jnp.stack([theta, kl, jax.ops.segment_max(gap.T, patch, len(given)).T])
