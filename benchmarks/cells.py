"""The sweep: each cell is one job, which every library that can do it is timed on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numba
import numpy as np
from datasets import FORMS, Spec
from peers import OWN_PEERS, FaissNeighbours
from sklearn.model_selection import GridSearchCV

KNN = "neighbors.KNeighborsClassifier"
FOREST = "ensemble.RandomForestClassifier"
TREE = "tree.DecisionTreeClassifier"
LOGISTIC = "linear_model.LogisticRegression"
INTEL = (KNN, FOREST, LOGISTIC, "svm.SVC", "svm.NuSVC", "ensemble.ExtraTreesClassifier")


@dataclass(frozen=True)
class Cell:
    """`prepare(library, data)` returns the call to time."""

    name: str
    spec: Spec
    libraries: tuple[str, ...]
    prepare: Callable


@dataclass(frozen=True)
class Model:
    """`n` is a large training set that scikit-learn still fits in about a second."""

    name: str
    path: str
    n: int
    params: tuple = ()
    counts: bool = False

    def build(self, library, n):
        params = dict(self.params)
        if library == "faiss":
            return FaissNeighbours()
        module, name = self.path.split(".")
        if library != "fastclf" and module in ("neighbors", "ensemble") and n > 1000:
            params["n_jobs"] = -1  # on small data the peers are faster without
        return getattr(import_module(f"{library}.{module}"), name)(**params)

    def libraries(self, spec, step):
        found = ["fastclf", "sklearn"]
        plain = not self.params or self.path != KNN
        if self.path in INTEL and plain and spec.form != "sparse":
            found.append("sklearnex")
        if self.path == KNN and plain and spec.form == "plain" and step == "fit+predict":
            found.append("faiss")
        return tuple(name for name in found if find_spec(name))


SWEPT = [
    Model("logistic", LOGISTIC, 100_000),
    Model("linear svc", "svm.LinearSVC", 40_000),
    Model("svc rbf", "svm.SVC", 5000),
    Model("svc linear", "svm.SVC", 3000, (("kernel", "linear"),)),
    Model("knn", KNN, 20_000),
    Model("gaussian nb", "naive_bayes.GaussianNB", 200_000),
    Model("multinomial nb", "naive_bayes.MultinomialNB", 200_000, counts=True),
    Model("tree", TREE, 30_000),
    Model("forest", FOREST, 10_000, (("n_estimators", 40),)),
]
OTHERS = [
    Model("logistic l1", LOGISTIC, 10_000, (("l1_ratio", 1), ("solver", "saga"))),
    Model("linear svc hinge", "svm.LinearSVC", 20_000, (("loss", "hinge"),)),
    Model("linear svc l1", "svm.LinearSVC", 20_000, (("penalty", "l1"),)),
    Model("linear svc joint", "svm.LinearSVC", 5000, (("multi_class", "crammer_singer"),)),
    Model("svc poly", "svm.SVC", 5000, (("kernel", "poly"),)),
    Model("svc sigmoid", "svm.SVC", 5000, (("kernel", "sigmoid"),)),
    Model("svc probability", "svm.SVC", 3000, (("probability", True),)),
    Model("nu svc", "svm.NuSVC", 5000),
    Model("bernoulli nb", "naive_bayes.BernoulliNB", 200_000),
    Model("complement nb", "naive_bayes.ComplementNB", 200_000, counts=True),
    Model("categorical nb", "naive_bayes.CategoricalNB", 200_000, counts=True),
    Model("tree entropy", TREE, 30_000, (("criterion", "entropy"),)),
    Model("stump", TREE, 100_000, (("max_depth", 1),)),
    Model("extra tree", "tree.ExtraTreeClassifier", 100_000),
    Model("extra trees", "ensemble.ExtraTreesClassifier", 20_000, (("n_estimators", 40),)),
]


@numba.njit
def lorentzian(x, y):
    total = 0.0
    for j in range(len(x)):
        total += abs(x[j] - y[j]) / (1 + abs(x[j] - y[j]))
    return total


def _estimator_call(model, step, library, data):
    estimator = model.build(library, len(data.y))
    weights = {} if data.weights is None else {"sample_weight": data.weights}
    fit = partial(estimator.fit, data.X, data.y, **weights)
    if step == "fit":
        return fit
    if step == "fit+predict":
        return lambda: fit().predict(data.queries)
    fit()
    if step == "one row":
        return partial(estimator.predict, data.queries[:1])
    if step == "scores":
        step = "predict_proba" if hasattr(estimator, "predict_proba") else "decision_function"
    return partial(getattr(estimator, step), data.queries)


def _cells_for(model, variation, spec, steps):
    for step in steps:
        step = "fit+predict" if step == "fit" and model.path == KNN else step
        name, call = f"{model.name}: {step}, {variation}", partial(_estimator_call, model, step)
        yield Cell(name, spec, model.libraries(spec, step), call)


def _variations(model, base):
    yield "2 classes", replace(base, classes=2)
    yield "100 classes", replace(base, classes=100, n=max(base.n // 10, 3000))
    yield "narrow", replace(base, d=3, classes=2)
    yield "wide", replace(base, n=max(base.n // 100, 500), d=2000)
    for form in FORMS:
        if (form, model.name) not in (("sparse", "gaussian nb"), ("weights", "knn")):
            shrink = 3 if form == "sparse" else 1
            yield form, replace(base, form=form, n=base.n // shrink)


def _neighbour_cells():
    base = Spec(20_000)
    for form in ("duplicates", "outlier", "timestamp", "sorted"):
        for d in (3, 24):
            spec = replace(base, form=form, d=d)
            yield from _cells_for(Model("knn", KNN, 0), f"{form}, {d} columns", spec, ["fit"])
    for k in (1, 100, 1000):
        for d in (3, 24):
            model = Model(f"knn k={k}", KNN, 0, (("n_neighbors", k),))
            yield from _cells_for(model, f"{d} columns", replace(base, d=d), ["fit"])
    for d in (6, 9, 13, 100, 1000):
        spec = Spec(100_000 if d < 10 else 20_000 if d < 1000 else 8000, d)
        yield from _cells_for(Model("knn", KNN, 0), f"{d} columns", spec, ["fit"])
    metrics = ["manhattan", "chebyshev", "cosine", "correlation", "canberra", "braycurtis"]
    choices = [(name, {"metric": name}, Spec(8000)) for name in metrics]
    choices += [
        (name, {"metric": name}, Spec(6000, 1024, form="bits")) for name in ("jaccard", "hamming")
    ]
    choices += [
        ("p=3", {"p": 3}, Spec(4000)),
        (
            "mahalanobis",
            {"metric": "mahalanobis", "metric_params": {"VI": np.eye(24) + 0.1}},
            Spec(3000),
        ),
        ("haversine", {"metric": "haversine"}, Spec(20_000, 2)),
        ("numba", {"metric": lorentzian}, Spec(3000)),
    ]
    for name, params, spec in choices:
        yield from _cells_for(
            Model(f"knn {name}", KNN, 0, tuple(params.items())), "large", spec, ["fit"]
        )


def _grid_search(model, grid, library, data):
    return partial(GridSearchCV(model.build(library, 0), grid).fit, data.X, data.y)


def _mesh(model, library, data):
    mesh = np.stack(np.meshgrid(*[np.linspace(-3, 3, 300)] * 2), axis=2).reshape(-1, 2)
    return lambda: model.build(library, len(mesh)).fit(data.X, data.y).predict(mesh)


def _end_to_end_cells():
    grids = {"svc rbf": {"C": [1, 10], "gamma": [0.01, 0.1]}, "knn": {"n_neighbors": [1, 5, 15]}}
    grids |= {"logistic": {"C": [0.01, 1, 100]}, "forest": {"max_depth": [5, None]}}
    for model in SWEPT:
        spec = Spec(400, 2, 2)
        if not model.counts:
            yield Cell(
                f"{model.name}: mesh", spec, model.libraries(spec, ""), partial(_mesh, model)
            )
        if model.name in grids:
            spec, call = Spec(model.n // 4), partial(_grid_search, model, grids[model.name])
            yield Cell(f"{model.name}: grid search", spec, model.libraries(spec, ""), call)


def all_cells(folder=None):
    for model in SWEPT + OTHERS:
        base = Spec(model.n, counts=model.counts)
        yield from _cells_for(model, "large", base, ["fit", "predict", "scores", "one row"])
        yield from _cells_for(model, "400 rows", replace(base, n=400, d=8), ["fit", "predict"])
        if model in SWEPT:
            for variation, spec in _variations(model, base):
                steps = ["fit"] if variation in ("weights", "unbalanced") else ["fit", "scores"]
                yield from _cells_for(
                    model, variation, spec, steps + ["one row"] * (variation in ("frame", "sparse"))
                )
            for path in sorted(Path(folder).glob("*.npz")) if folder else ():
                with np.load(path) as arrays:
                    cells = base.n * base.d * 4 // arrays["X"].shape[1]
                spec = replace(base, path=str(path), n=min(base.n, max(cells, 2000)))
                yield from _cells_for(model, path.stem, spec, ["fit", "predict"])
    yield from _neighbour_cells()
    yield from _end_to_end_cells()
    for name, spec, calls in OWN_PEERS:
        yield Cell(
            name, spec, tuple(calls), lambda library, data, calls=calls: calls[library](data)
        )
