"""Lets tools that ask `isinstance(model, sklearn.tree.DecisionTreeClassifier)` accept our trees.

That takes registering ours as virtual subclasses. Importing scikit-learn's modules to do so would
cost a new process more than our whole start-up, so it waits until someone else imports them.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)

_waiting: dict[str, list[tuple[str, type]]] = defaultdict(list)


def _register(module: ModuleType) -> None:
    for name, ours in _waiting.pop(module.__name__, []):
        getattr(module, name).register(ours)


class _AfterImport:
    """An import hook that finds the awaited modules as usual, and registers once they have run."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _waiting else None
        if spec is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                _register(module)

            loader.exec_module = execute_and_register
        return spec


sys.meta_path.insert(0, _AfterImport)


def recognise_as(module: str, name: str) -> Callable[[Class], Class]:
    """Return a class decorator that makes its class a virtual subclass of scikit-learn's."""

    def decorate(ours: Class) -> Class:
        _waiting[module].append((name, ours))
        if module in sys.modules:
            _register(sys.modules[module])
        return ours

    return decorate
