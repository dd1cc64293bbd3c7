"""Forests of exact trees, grown and walked on all cores."""

from ._classes import ExtraTreesClassifier, RandomForestClassifier

__all__ = ["ExtraTreesClassifier", "RandomForestClassifier"]
