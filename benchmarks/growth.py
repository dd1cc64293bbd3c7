"""Time and peak memory of each family at its usual size and at ten times that. Linux only."""

import argparse
import multiprocessing
import pickle
import re
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cells import FOREST, KNN, LOGISTIC, TREE, Model
from datasets import Spec, make

#: Each model at its usual size, and whether scikit-learn finishes ten times that in minutes.
MODELS = [
    (Model("logistic", LOGISTIC, 100_000), True),
    (Model("linear svc", "svm.LinearSVC", 100_000), True),
    (Model("svc linear", "svm.SVC", 100_000, (("kernel", "linear"),)), False),
    (Model("svc rbf", "svm.SVC", 20_000), False),
    (Model("knn", KNN, 20_000), True),
    (Model("gaussian nb", "naive_bayes.GaussianNB", 100_000), True),
    (Model("tree", TREE, 100_000), True),
    (Model("forest", FOREST, 100_000, (("n_estimators", 10),)), True),
]


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(model, library, n):
    """Return seconds, the peak memory added to that of the data, and the pickle's megabytes."""
    warnings.simplefilter("ignore")
    data = make(Spec(n, classes=2), 2027)
    estimator = model.build(library, n)
    estimator.fit(data.X[:500], data.y[:500])
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = megabytes("VmRSS"), time.perf_counter()
    estimator.fit(data.X, data.y)
    if model.path == KNN:
        estimator.predict(data.queries)
    seconds, peak = time.perf_counter() - start, megabytes("VmHWM") - before
    return seconds, peak, len(pickle.dumps(estimator)) / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="?", default="", help="a regex for the models' names")
    parser.add_argument("--alone", action="store_true", help="leave scikit-learn out")
    options = parser.parse_args()
    print(f"{'':22}{'rows':>10}{'X, MB':>8}{'seconds':>10}{'peak MB':>9}{'pickle MB':>11}")
    fresh = {"mp_context": multiprocessing.get_context("spawn"), "max_tasks_per_child": 1}
    with ProcessPoolExecutor(1, **fresh) as pool:
        for model, compared in (pair for pair in MODELS if re.search(options.models, pair[0].name)):
            runs = [("fastclf", model.n), ("fastclf", 10 * model.n)]
            for library, n in runs + [("sklearn", 10 * model.n)] * (compared and not options.alone):
                seconds, peak, stored = pool.submit(measure, model, library, n).result()
                name, size = f"{model.name} {library}", n * 24 * 8 / 2**20
                print(
                    f"{name:22}{n:10,}{size:8.0f}{seconds:10.3f}{peak:9.0f}{stored:11.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
