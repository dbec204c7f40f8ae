"""What lets a fitted model stand wherever scikit-learn expects a fitted estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pbayes.errors import InputError
from pbayes.model.contents import ModelContents, SomeOutcome


class FrozenEstimator(ModelContents[SomeOutcome]):
    """Like scikit-learn's class of this name, it is its own clone, and ``fit`` changes nothing.

    Only the fields are frozen, as a pipeline sets attributes of its own on its steps.
    """

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return len(self.columns)

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """Their names, if it had any."""
        if not self.named:
            raise AttributeError("The training table had no column names.")
        return np.array([column.name for column in self.columns], object)

    def fit(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> Self:
        """Do nothing: the model stays as it is."""
        return self

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """A fitted model has no settings."""
        return {}

    def set_params(self, **params: Any) -> Self:
        """Refuse any setting."""
        if params:
            raise InputError("A fitted model has no settings. Change those of its estimator.")
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            input_tags=InputTags(allow_nan=True, categorical=True, string=True),
        )
