"""The primitives from which conditions are built. They are data, so a model can store them.

>>> print(Equals("odor", "none") & Below("age", 30))
odor = none and age < 30
"""

from pbayes.model.conditions import And, AtLeast, Below, Condition, Equals, In, Missing
from pbayes.model.families import Family, single_values, value_pairs
from pbayes.tables.encoding import Column

__all__ = [
    "And",
    "AtLeast",
    "Below",
    "Column",
    "Condition",
    "Equals",
    "Family",
    "In",
    "Missing",
    "single_values",
    "value_pairs",
]
