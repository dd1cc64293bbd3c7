"""Support vector classifiers."""

from ._linear_svc import LinearSVC
from ._svc import SVC, NuSVC

__all__ = ["SVC", "LinearSVC", "NuSVC"]
