"""Try the posterior median of θ, and the mode in α, as stand-ins for the exact average."""

import jax.numpy as jnp

import pbayes


def median(posterior):
    return jnp.interp(0.5, jnp.cumsum(posterior.mass) - posterior.mass / 2, posterior.theta)


table = pbayes.read_table("tic-tac-toe").sample(60, random_state=0)  # few rows: wide posteriors
X, y = table.iloc[:, :-1], table.iloc[:, -1]

for name, estimate in [("The median", median), ("The mode in α", "mode_alpha")]:
    result = pbayes.validate(pbayes.PatchClassifier(estimate=estimate), X, y, n_checks=0)
    print(f"{name}: mean KL {result.estimates.loc['fitted', 'mean_kl']:.1e}\n{result}\n")
