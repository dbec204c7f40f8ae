"""The NumPyro models, and NUTS over them."""
