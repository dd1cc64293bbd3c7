"""Classification scores from one counting pass, and distances and kernels between rows."""

from . import pairwise
from ._classification import (
    accuracy_score,
    confusion_matrix,
    error_rate,
    f1_score,
    precision_score,
    recall_score,
    specificity_score,
)
from .pairwise import euclidean_distances, pairwise_distances, pairwise_kernels

__all__ = [
    "accuracy_score",
    "confusion_matrix",
    "error_rate",
    "euclidean_distances",
    "f1_score",
    "pairwise",
    "pairwise_distances",
    "pairwise_kernels",
    "precision_score",
    "recall_score",
    "specificity_score",
]
