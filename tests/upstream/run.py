"""Runs the test modules that ship with scikit-learn against our classifiers.

    python tests/upstream/run.py [pytest options]

Every test must pass, or stand in expected_failures.txt and fail. The list is for scikit-learn 1.9.
"""

import os
import sys
from pathlib import Path

import pytest
import sklearn

MODULES = [
    "ensemble/tests/test_forest.py",
    "linear_model/tests/test_logistic.py",
    "neighbors/tests/test_neighbors.py",
    "neighbors/tests/test_neighbors_pipeline.py",
    "svm/tests/test_bounds.py",
    "svm/tests/test_sparse.py",
    "svm/tests/test_svm.py",
    "tests/test_naive_bayes.py",
    "tree/tests/test_export.py",
    "tree/tests/test_monotonic_tree.py",
    "tree/tests/test_split.py",
    "tree/tests/test_tree.py",
]

if __name__ == "__main__":
    root = Path(sklearn.__file__).parent
    os.environ["PYTHONPATH"] = os.pathsep.join(
        [str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")]
    )
    options = ["-c", os.devnull, "--rootdir", str(root), "-p", "no:cacheprovider", "-p", "patched"]
    options += ["--import-mode=importlib", "-W", "ignore", "-q"]
    sys.exit(pytest.main([*options, *(str(root / module) for module in MODULES), *sys.argv[1:]]))
