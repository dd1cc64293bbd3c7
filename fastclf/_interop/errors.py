"""Exception types that scikit-learn raises but does not export."""

from sklearn.utils._param_validation import InvalidParameterError

__all__ = ["InvalidParameterError"]
