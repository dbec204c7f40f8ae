"""`pbayes.validate`: point estimates beside the exact Bayesian average."""
