"""Exception types at the border with scikit-learn."""

from sklearn.utils._param_validation import InvalidParameterError

__all__ = ["InexpressibleError", "InvalidParameterError"]


class InexpressibleError(ValueError, AttributeError):
    """A model has no equivalent in another library. As an AttributeError, it lets `hasattr` work."""
