"""Exact k-nearest-neighbour classification."""

from ._classifier import KNeighborsClassifier

__all__ = ["KNeighborsClassifier"]
