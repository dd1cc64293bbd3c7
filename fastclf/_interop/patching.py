"""Puts our classifiers behind scikit-learn's public names."""

import sys
from contextlib import ExitStack
from typing import Any

# These keep the classes that they import, and would otherwise keep ours after the patch ends.
import sklearn.calibration
import sklearn.inspection  # noqa: F401

from .twins import TWINS


def _assign(classes: dict[str, Any]) -> None:
    for name, kind in classes.items():
        setattr(sys.modules[f"sklearn.{TWINS[name].family}"], name, kind)


def patch_sklearn() -> ExitStack:
    """Make `from sklearn.svm import SVC`, and the like, give fastclf's classifiers.

    It takes effect at once, for names imported afterwards in this process.

    Returns
    -------
    context manager
        In a `with` statement, it undoes the patch at the end.
    """
    before = {name: getattr(sys.modules[f"sklearn.{t.family}"], name) for name, t in TWINS.items()}
    _assign({name: twins.ours for name, twins in TWINS.items()})
    undo = ExitStack()
    undo.callback(_assign, before)
    return undo


def unpatch_sklearn() -> None:
    """Give scikit-learn's names back to its own classifiers."""
    _assign({name: twins.theirs for name, twins in TWINS.items()})
