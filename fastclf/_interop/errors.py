"""Exception types at the border with scikit-learn."""

from sklearn.utils._param_validation import InvalidParameterError

__all__ = ["InexpressibleError", "InvalidParameterError", "SparseTargetError"]


class SparseTargetError(ValueError, TypeError):
    """scikit-learn raises one of these types for a sparse y in some estimators, and one in others."""


class InexpressibleError(ValueError, AttributeError):
    """A model has no equivalent in another library. As an AttributeError, it lets `hasattr` work."""
