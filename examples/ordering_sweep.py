"""Does the order of the examples matter? Orderings, K and ensembles in one compiled call.

The voters are nearest-neighbour classifiers with one random prototype of each class, as in the
voting paper, here on scikit-learn's wine data.
"""

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from pbayes import prototype_ensembles, voting

CLUSTERS = np.array([1, 5, 10, 20, 80])
N_ENSEMBLES, N_SHUFFLES = 200, 10


def accuracy(opinions, labels, order, n_clusters):
    run = voting.run(opinions, n_clusters, labels, order, max_clusters=CLUSTERS.max())
    return jnp.mean(run.decisions == labels)


def one_ensemble(opinions, labels, key):
    """Accuracy by K and ordering: descending, ascending, then the shuffles."""
    rows = jnp.tile(jnp.arange(len(labels)), (N_SHUFFLES, 1))
    shuffles = jax.random.permutation(key, rows, axis=1, independent=True)
    # The wine table is sorted by class, so ties in disagreement are broken by a shuffle.
    by_disagreement = jnp.argsort(voting.run(opinions, 1).disagreement[shuffles[0]])
    ascending = shuffles[0][by_disagreement]
    orders = jnp.vstack([ascending[::-1], ascending, shuffles])
    over_orders = jax.vmap(accuracy, (None, None, 0, None))
    return jax.vmap(over_orders, (None, None, None, 0))(opinions, labels, orders, CLUSTERS)


def main():
    X, y = load_wine(return_X_y=True)
    opinions, labels = prototype_ensembles(scale(X), y, N_ENSEMBLES)
    keys = jax.random.split(jax.random.key(0), N_ENSEMBLES)
    percent = 100 * np.asarray(jax.jit(jax.vmap(one_ensemble))(opinions, labels, keys))

    print(f"{percent.size:,} runs. Accuracy in percent; K = 1 is the equal vote.")
    print(f"{'K':>3}{'descending':>12}{'ascending':>11}{'random':>8}{'descending - random':>21}")
    for k, runs in zip(CLUSTERS, percent.swapaxes(0, 1), strict=True):
        descending, ascending, shuffled = runs[:, 0], runs[:, 1], runs[:, 2:].mean(axis=1)
        gain = descending - shuffled
        print(
            f"{k:3}{descending.mean():12.2f}{ascending.mean():11.2f}{shuffled.mean():8.2f}"
            f"{gain.mean():+14.2f} ± {gain.std(ddof=1) / np.sqrt(len(gain)):.2f}"
        )


if __name__ == "__main__":
    main()
