"""Find the training rows that do the most harm, from one gradient over all the rows' weights.

Twenty labels are flipped. The slope of the loss on some trusted rows, with respect to each training
row's weight, says what a little more of that row would cost.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import pbayes
from pbayes import patches

generator = np.random.default_rng(0)
codes = generator.integers(3, size=(800, 6))
X = pd.DataFrame(np.array(["low", "mid", "high"])[codes]).add_prefix("answer ")
y = ((codes - 1) @ np.linspace(1, 3, 6) + generator.logistic(size=800) / 2 > 0).astype(int)
X_train, y_train, X_trusted, y_trusted = X[:400], y[:400].copy(), X[400:], y[400:]
flipped = generator.choice(400, 20, replace=False)
y_train[flipped] = 1 - y_train[flipped]

model = pbayes.PatchClassifier().fit(X_train, y_train)
train, trusted = model.design(X_train, y_train), model.design(X_trusted)


def loss(weight):
    proba = patches.predict(trusted, patches.fit(train, weight).theta)
    return -jnp.log(proba[np.arange(len(y_trusted)), y_trusted]).mean()


weight = np.ones(len(y_train))
influence = jax.grad(loss)(weight)
worst = np.argsort(-influence)[:20]
without = np.where(np.isin(np.arange(len(weight)), worst), 0, weight)

print(f"Flipped labels among the 20 most harmful rows: {np.isin(worst, flipped).sum()}")
print(f"Loss on the trusted rows: {loss(weight):.3f} with them, {loss(without):.3f} without.")
