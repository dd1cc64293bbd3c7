"""The jobs whose peers are not the same estimator in another package."""

from functools import partial

import numpy as np
import sklearn.metrics
from datasets import Spec
from scipy.spatial.distance import cdist
from sklearn import naive_bayes, tree
from sklearn.preprocessing import OneHotEncoder
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fastclf
import fastclf.metrics

METRICS = {"fastclf": fastclf.metrics, "sklearn": sklearn.metrics}


class FaissNeighbours:
    """A vote of the five neighbours that faiss finds in float32."""

    def fit(self, X, y):
        import faiss

        self.index, self.y = faiss.IndexFlatL2(X.shape[1]), y
        self.index.add(X.astype(np.float32))
        return self

    def predict(self, X):
        labels = self.y[self.index.search(X.astype(np.float32), 5)[1]]
        agreeing = (labels[:, :, None] == labels[:, None, :]).sum(axis=2)
        return labels[np.arange(len(X)), agreeing.argmax(axis=1)]


def _score(module, name, options, data):
    predicted = np.where(data.X[:, 0] > 0, data.y, np.roll(data.y, 1))
    return partial(getattr(module, name), data.y, predicted, **options)


def _pairwise(function, metric, data):
    return partial(function, data.queries, data.X, metric=metric)


def _grades(data):
    noise = np.random.default_rng(0).logistic(size=len(data.y))
    return np.digitize(data.X[:, :3].sum(axis=1) + noise, [-3, -1, 0, 1, 3])


def _jobs():
    macro = {"average": "macro"}
    scores = {"confusion_matrix": {}, "accuracy_score": {}, "precision_score": macro}
    for name, options in (scores | {"recall_score": macro, "f1_score": macro}).items():
        for size, spec in (
            ("large", Spec(10**6, 3)),
            ("400 rows", Spec(400, 3)),
            ("text labels", Spec(10**5, 3, form="text labels")),
        ):
            calls = {lib: partial(_score, module, name, options) for lib, module in METRICS.items()}
            yield f"{name}: {size}", spec, calls
    # scikit-learn has no error rate or specificity; these do the same counting.
    for ours, theirs, options in (
        ("error_rate", "zero_one_loss", {}),
        ("specificity_score", "recall_score", macro),
    ):
        calls = {
            "fastclf": partial(_score, fastclf.metrics, ours, options),
            "sklearn": partial(_score, sklearn.metrics, theirs, options),
        }
        yield f"{ours}: large", Spec(10**6, 3), calls
    for size, spec in (
        ("large", Spec(6000)),
        ("wide", Spec(3000, 500)),
        ("400 rows", Spec(400, 8)),
    ):
        for metric in ("euclidean", "cityblock", "cosine", "chebyshev", "canberra"):
            calls = {
                lib: partial(_pairwise, m.pairwise_distances, metric) for lib, m in METRICS.items()
            }
            yield (
                f"distances {metric}: {size}",
                spec,
                calls | {"scipy": partial(_pairwise, cdist, metric)},
            )
        for metric in ("rbf", "poly", "laplacian"):
            calls = {
                lib: partial(_pairwise, m.pairwise_kernels, metric) for lib, m in METRICS.items()
            }
            yield f"kernels {metric}: {size}", spec, calls
    yield (
        "ordinal: fit, large",
        Spec(6000, 11),
        {
            "fastclf": lambda d: partial(
                fastclf.OrdinalLogisticRegression(np.inf).fit, d.X, _grades(d)
            ),
            "statsmodels": lambda d: partial(
                OrderedModel(_grades(d), d.X, distr="logit").fit, method="bfgs", disp=0
            ),
        },
    )
    yield (
        "mixed nb: fit, frame",
        Spec(200_000, form="frame"),
        {
            "fastclf": lambda d: partial(fastclf.MixedNB().fit, d.X, d.y),
            "sklearn": lambda d: partial(naive_bayes.GaussianNB().fit, d.X, d.y),
        },
    )
    one_hot, entropy_tree = (
        OneHotEncoder(sparse_output=False),
        tree.DecisionTreeClassifier(criterion="entropy"),
    )
    yield (
        "id3: fit, large",
        Spec(30_000, counts=True),
        {
            "fastclf": lambda d: partial(fastclf.ID3Classifier().fit, d.X, d.y),
            "sklearn": lambda d: lambda: entropy_tree.fit(one_hot.fit_transform(d.X), d.y),
        },
    )


#: Each job's name, its data, and for each library a function from that data to the call to time.
OWN_PEERS = list(_jobs())
