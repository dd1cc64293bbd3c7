"""Runs the sweep and prints how many times faster fastclf is in each cell, worst first."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

SETTINGS = {
    "all threads": {},
    "one thread": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"},
    "AVX2": {"FASTCLF_ISA": "v3"},
}
FAILED = []
CHARTED = {
    "logistic": "Logistic regression",
    "linear svc": "LinearSVC",
    "svc linear": "SVC, linear",
    "svc rbf": "SVC, RBF",
    "knn": "k-nearest neighbours",
    "gaussian nb": "Gaussian naive Bayes",
    "tree": "Decision tree",
    "forest": "Random forest",
}


def measure(setting, pytest_options):
    """Return {cell: {library: median seconds}} from a new process."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        command = [sys.executable, "-m", "pytest", Path(__file__).parent, "-q", "--benchmark-quiet"]
        command += [f"--benchmark-json={results}", *pytest_options]
        if subprocess.run(
            command, env=os.environ | SETTINGS[setting], stdout=sys.stderr
        ).returncode:
            FAILED.append(setting)
        report = json.loads(results.read_text())
    times = defaultdict(dict)
    for entry in report["benchmarks"]:
        times[entry["group"]][entry["extra_info"]["library"]] = entry["stats"]["median"]
    times = {name: cell for name, cell in times.items() if "fastclf" in cell and len(cell) > 1}
    return times, report["machine_info"]["cpu"]["brand_raw"]


def against_usual(times):
    """The ratio to the fastest of scikit-learn, SciPy and statsmodels."""
    return (
        min(t for name, t in times.items() if name in ("sklearn", "scipy", "statsmodels"))
        / times["fastclf"]
    )


def show(setting, cells, processor):
    print(f"\n{setting}, on {processor}\n{'cell':52}{'fastclf ms':>12}{'ratio':>9}  other peers")
    for name, times in sorted(cells.items(), key=lambda cell: against_usual(cell[1])):
        ours = times["fastclf"]
        others = (
            f"{lib} {times[lib] / ours:.1f}x" for lib in ("sklearnex", "faiss") if lib in times
        )
        print(f"{name:52}{ours * 1e3:12.4g}{against_usual(times):8.1f}x  {', '.join(others)}")
    ratios = list(map(against_usual, cells.values()))
    print(
        f"{len(ratios)} cells: median {statistics.median(ratios):.1f}x, "
        f"{sum(ratio < 2 for ratio in ratios)} under 2x"
    )


def draw(cells, processor, path):
    figure, axes = plt.subplots(figsize=(8, 4.2), layout="constrained")
    for offset, steps, label in (
        (-0.2, ("fit", "fit+predict"), "fit"),
        (0.2, ("predict",), "predict"),
    ):
        names = [
            next(n for s in steps if (n := f"{model}: {s}, large") in cells) for model in CHARTED
        ]
        ratios = [against_usual(cells[name]) for name in names]
        bars = axes.barh([at + offset for at in range(len(names))], ratios, 0.4, label=label)
        axes.bar_label(bars, [f"{ratio:.0f}x" for ratio in ratios], padding=3)
    axes.set_yticks(range(len(CHARTED)), CHARTED.values())
    axes.set(
        xscale="log", xlabel=f"times faster than scikit-learn ({processor}, {os.cpu_count()} cores)"
    )
    axes.set_xlim(1, 2 * axes.get_xlim()[1])
    axes.xaxis.set_major_formatter("{x:.0f}x")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", default="", help="time only the cells that match this regex")
    parser.add_argument("--data", help="a folder of .npz files, each holding X and y")
    parser.add_argument("--seed", default="2027", help="of the synthetic data")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--chart", help="where to draw the README's chart, from the first setting")
    options = parser.parse_args()
    passed_on = [
        f"--{name}={value}"
        for name in ("cells", "data", "seed")
        if (value := getattr(options, name))
    ]
    for at, setting in enumerate(options.settings):
        cells, processor = measure(setting, passed_on)
        show(setting, cells, processor)
        if options.chart and not at:
            draw(cells, processor, options.chart)
    if FAILED:
        sys.exit(f"Some cells failed, and are missing above: {FAILED}")


if __name__ == "__main__":
    main()
