"""The two papers' experiments, run again, and a computed verdict on each of their claims."""
