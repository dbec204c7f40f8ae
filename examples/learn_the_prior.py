"""Learn the strength of the paper's priors by gradient, through the whole fit.

The loss is cross-validated: folds are weights on one design, and vmap fits them all at once.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import pbayes
from pbayes import patches

table = pbayes.read_table("tic-tac-toe")
X, y = table.iloc[:, :-1], (table["Class"] == "positive").to_numpy(int)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=120, random_state=0)

model = pbayes.PatchClassifier().fit(X_train, y_train)
train, test = model.design(X_train, y_train), model.design(X_test)
is_held_out = np.arange(len(y_train)) % 4 == np.arange(4)[:, None]


def fitted(log_strength, weight=None):
    """θ under a Beta(k, k) prior."""
    strength = jnp.exp(log_strength)
    return patches.fit(train, weight, prior=(strength, strength)).theta


@jax.jit
@jax.value_and_grad
def cross_validated_loss(log_strength):
    def loss_of_fold(held_out):
        proba = patches.predict(train, fitted(log_strength, weight=1.0 - held_out))
        return -jnp.sum(held_out * jnp.log(proba[np.arange(len(y_train)), y_train]))

    return jax.vmap(loss_of_fold)(is_held_out).sum() / len(y_train)


optimizer, log_strength = optax.adam(0.3), jnp.zeros(())
state = optimizer.init(log_strength)
for _ in range(15):
    loss, slope = cross_validated_loss(log_strength)
    change, state = optimizer.update(slope, state)
    log_strength += change

before, after = (log_loss(y_test, patches.predict(test, fitted(x))) for x in (0.0, log_strength))
print(f"Learned Beta(k, k) with k = {np.exp(log_strength):.2f}, from k = 1.")
print(f"Log loss on new rows: {before:.3f} before, {after:.3f} after.")
