"""The built-in distributions of amounts and counts, by the names that ``likelihood=`` takes."""

from pbayes.outcomes.family import AmountFamily
from pbayes.outcomes.gamma import Gamma
from pbayes.outcomes.negative_binomial import NegativeBinomial
from pbayes.outcomes.normal import Normal
from pbayes.outcomes.poisson import Poisson
from pbayes.outcomes.student_t import StudentT

FAMILIES: dict[str, type[AmountFamily]] = {
    family.kind: family for family in (Normal, StudentT, Gamma, Poisson, NegativeBinomial)
}
