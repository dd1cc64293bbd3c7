"""Where each pair of classes gets its kernel values, within the memory that the user allows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._ext.simd.kernel_rows import CachedRows, FreshRows, KernelRows
from .._ext.simd.panels import Panels, pair_matrix
from .._parallel import parallel_map, thread_count
from .._typing import Codes, Floats, Matrix

#: A pair with more rows than this has enough work in each round for all threads.
_LARGE_PAIR = 4000
_LARGEST_WORKING_SET = 320


@dataclass
class Subset:
    """Gives kernel rows for any subset of a problem's rows, reusing the same two panels."""

    left: Matrix
    ids: Codes
    columns: Panels
    block: Panels

    def rows(self, among: Codes | slice, against: Codes | slice) -> KernelRows:
        """Return the kernel of rows `among` against rows `against`, valid until the next call."""
        self.columns.hold(self.ids[against])
        return FreshRows(self.left, self.ids[among], self.columns, self.block)


class KernelSource:
    """Decides between recomputing and caching, and shares what pairs have in common.

    `members` lists each class's rows. `dear` says that a value costs far more than reading it.
    """

    def __init__(
        self,
        left: Matrix,
        new_panels: Callable[[], Panels],
        members: list[Codes],
        dear: bool,
        cache_megabytes: float,
    ) -> None:
        self.left, self.members = left, members
        self._new_panels, self._dear = new_panels, dear
        self._cells = cache_megabytes * 2**20 / 8
        own_cells = sum(len(rows) ** 2 for rows in members)
        self._shares = dear and len(members) > 2 and own_cells <= self._cells / 2
        self._cells -= self._shares * own_cells

    def _size(self, pair: tuple[int, int]) -> int:
        return len(self.members[pair[0]]) + len(self.members[pair[1]])

    def _cache_need(self, pair: tuple[int, int]) -> int:
        """Return the fewest cells with which a cache is worth having, or 0 if it cannot be had."""
        n = self._size(pair)
        need = n * min(n, max(2 * _LARGEST_WORKING_SET, n // 10))
        return need if self._dear and need <= self._cells else 0

    @cached_property
    def _by_class(self) -> list[tuple[Panels, Floats | None]]:
        def prepare(rows: Codes) -> tuple[Panels, Floats | None]:
            panels = self._new_panels().hold(rows)
            return panels, pair_matrix(panels, self.left, rows, True) if self._shares else None

        return (
            parallel_map(prepare, self.members)
            if len(self.members) > 4
            else [prepare(rows) for rows in self.members]
        )

    def for_each_pair(
        self,
        pairs: list[tuple[int, int]],
        solve: Callable[[tuple[int, int], Codes, KernelRows | Subset], None],
    ) -> None:
        """Call `solve` on each pair: large ones in turn, and small ones side by side.

        Whether a pair is cached does not depend on the threads, so neither does its solution.
        """
        at_once = min(thread_count(), len(pairs))
        small = {
            pair
            for pair in pairs
            if self._size(pair) <= _LARGE_PAIR and self._cache_need(pair) * at_once <= self._cells
        }
        if any(map(self._cache_need, pairs)):
            self._by_class  # noqa: B018  (built before the threads that share it start)

        def run(pair: tuple[int, int]) -> None:
            ids = np.concatenate([self.members[pair[0]], self.members[pair[1]]])
            if self._cache_need(pair):
                (first, first_own), (second, second_own) = (self._by_class[k] for k in pair)
                capacity = min(self._cells / (at_once if pair in small else 1) / len(ids), len(ids))
                rows = CachedRows(self.left, first, second, first_own, second_own, int(capacity))
                solve(pair, ids, rows)
            else:
                solve(pair, ids, Subset(self.left, ids, self._new_panels(), self._new_panels()))

        for pair in pairs:
            if pair not in small:
                run(pair)
        parallel_map(run, sorted(small, key=self._size, reverse=True))
