"""Classification scores from one counting pass, and distances and kernels between rows."""

from ._classification import (
    accuracy_score,
    confusion_matrix,
    error_rate,
    f1_score,
    precision_score,
    recall_score,
    specificity_score,
)

__all__ = [
    "accuracy_score",
    "confusion_matrix",
    "error_rate",
    "f1_score",
    "precision_score",
    "recall_score",
    "specificity_score",
]
