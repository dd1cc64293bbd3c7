"""Train a spam filter on a UTF-8 file of `label<TAB>text` lines, and say how well it does."""

import argparse
import gzip
from pathlib import Path

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline, make_pipeline

from fastclf.metrics import accuracy_score, confusion_matrix, precision_score, recall_score
from fastclf.naive_bayes import MultinomialNB


def read(path: Path) -> tuple[list[str], list[str]]:
    texts, labels = [], []
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, 1):
            label, tab, text = line.partition("\t")
            if line.strip() and not (tab and label.strip()):
                raise ValueError(f"line {number} is not a label, a tab and a text")
            if line.strip():
                texts.append(text)
                labels.append(label.strip())
    return texts, labels


def train(texts: list[str], labels: list[str]) -> Pipeline:
    return make_pipeline(TfidfVectorizer(), MultinomialNB()).fit(texts, labels)


def report(title: str, model: Pipeline, texts: list[str], labels: list[str]) -> None:
    predicted, classes = model.predict(texts), model.classes_
    options = {"labels": classes, "average": None, "zero_division": 0}
    precision, recall = (
        score(labels, predicted, **options) for score in (precision_score, recall_score)
    )
    width = max(10, 2 + max(map(len, classes)))
    print(f"\n{title}: accuracy {accuracy_score(labels, predicted):.1%} on {len(texts):,} messages")
    print("".join(f"{head:>{width}}" for head in ("true\\said", *classes, "precision", "recall")))
    for k, counts in enumerate(confusion_matrix(labels, predicted, labels=classes)):
        cells = classes[k], *counts, f"{precision[k]:.3f}", f"{recall[k]:.3f}"
        print("".join(f"{cell:>{width}}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="with no header; it may be gzipped")
    path = parser.parse_args().file
    try:
        texts, labels = read(path)
        if rare := sorted(label for label in set(labels) if labels.count(label) < 2):
            raise ValueError(f"the labels {rare[:5]} occur only once. Is one of them a header?")
        split = train_test_split(texts, labels, stratify=labels, random_state=0)
        report("Training data", train(texts, labels), texts, labels)
        report("A held-out quarter", train(split[0], split[2]), split[1], split[3])
    except (OSError, ValueError) as error:
        parser.error(f"{path}: {error}")


if __name__ == "__main__":
    main()
