"""The NumPyro models of voting: the Bayesian rules, and a crowd with its exact average."""

from pbayes.exact.voting.averaging import CrowdAverage, average
from pbayes.exact.voting.crowd import crowd_model
from pbayes.exact.voting.rules import accuracy_model, confusion_model

__all__ = ["CrowdAverage", "accuracy_model", "average", "confusion_model", "crowd_model"]
