"""A pytest plugin: patches scikit-learn, marks the expected failures, and counts the outcomes."""

import re
from collections import Counter
from pathlib import Path

import pytest

import fastclf
from fastclf._base import Classifier

REASONS = ("internals", "random stream or solver path", "documented difference")

fastclf.patch_sklearn()
used = set()


def read_list():
    """Return (pattern, reason) pairs. In a pattern, only * is special."""
    entries, reason = [], None
    for line in Path(__file__).with_name("expected_failures.txt").read_text().splitlines():
        if line.startswith("== "):
            reason = line[3:]
            assert reason.startswith(REASONS), line
        elif line and not line.startswith("#"):
            pattern = ".*".join(map(re.escape, line.split("*")))
            entries.append(
                (re.compile(pattern + ("" if "[" in line else r"(\[.*)?"), re.S), reason)
            )
    return entries


def pytest_collection_modifyitems(items):
    entries = read_list()
    for item in items:
        name = f"{item.path.stem.removeprefix('test_')}::{item.name}"
        if reason := next((why for pattern, why in entries if pattern.fullmatch(name)), None):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


def _notice(estimator, name):
    used.add(type(estimator))
    return object.__getattribute__(estimator, name)


Classifier.__getattribute__ = _notice


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    used.clear()
    try:
        return (yield)
    finally:
        item.user_properties.append(("uses fastclf", bool(used)))


def pytest_terminal_summary(terminalreporter):
    stats = terminalreporter.stats
    passed = sum(
        dict(r.user_properties).get("uses fastclf", False) for r in stats.get("passed", [])
    )
    terminalreporter.line(f"Passed with one of our classifiers: {passed}")
    failed = Counter(report.wasxfail.partition(":")[0] for report in stats.get("xfailed", []))
    for reason in REASONS:
        terminalreporter.line(f"Expected failures, {reason}: {failed[reason]}")
