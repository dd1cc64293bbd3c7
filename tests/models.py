"""One of each classifier, for the tests that every classifier must pass."""

import numpy as np
from helpers import clusters

import fastclf

SHARED = [
    fastclf.LogisticRegression(),
    fastclf.LinearSVC(),
    fastclf.SVC(probability=True, random_state=0),
    fastclf.SVC(kernel="linear"),
    fastclf.NuSVC(nu=0.3, kernel="poly", coef0=1),
    fastclf.KNeighborsClassifier(),
    fastclf.GaussianNB(),
    fastclf.MultinomialNB(),
    fastclf.ComplementNB(),
    fastclf.BernoulliNB(binarize=3),
    fastclf.CategoricalNB(),
    fastclf.DecisionTreeClassifier(random_state=0),
    fastclf.ExtraTreeClassifier(random_state=0),
    fastclf.RandomForestClassifier(7, random_state=0),
    fastclf.ExtraTreesClassifier(7, random_state=0),
]
EVERY = [*SHARED, fastclf.OrdinalLogisticRegression(), fastclf.MixedNB(), fastclf.ID3Classifier()]


def name_of(model):
    return type(model).__name__ + "-linear" * (getattr(model, "kernel", None) == "linear")


def table(classes=3, n=150):
    """Return positive rows that every classifier takes, and that float32 holds exactly."""
    X, y = clusters(0, n, 4, classes, gap=2.5)
    return np.round(np.abs(X + 4) * 256) / 256, y


def scores(model, X):
    """Return the most detailed output that the model has."""
    return (model.predict_proba if hasattr(model, "predict_proba") else model.decision_function)(X)
