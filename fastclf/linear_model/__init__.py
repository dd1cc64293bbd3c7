"""Logistic regression, for unordered and for ordered classes."""

from ._logistic import LogisticRegression
from ._ordinal import OrdinalLogisticRegression
from ._summary import Summary

__all__ = ["LogisticRegression", "OrdinalLogisticRegression", "Summary"]
