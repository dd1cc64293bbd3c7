"""Times every cell under pytest-benchmark. `report.py` runs this and prints the ratios."""

import re
import time

import pytest
from cells import all_cells
from datasets import make

SECONDS_PER_CELL = 0.25


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    cells = [
        cell for cell in all_cells(option("--data")) if re.search(option("--cells"), cell.name)
    ]
    jobs = [pytest.param(c, lib, id=f"{c.name} [{lib}]") for c in cells for lib in c.libraries]
    metafunc.parametrize(("cell", "library"), jobs)


@pytest.mark.filterwarnings("ignore")
def test_speed(benchmark, request, cell, library):
    data = make(cell.spec, request.config.getoption("--seed"))
    try:
        call = cell.prepare(library, data)
        time.sleep(0.1)  # until the last library's threads have stopped spinning
        start = time.perf_counter()
        result = call()
    except Exception as error:
        if library == "fastclf":
            raise
        pytest.skip(f"{library} cannot do this: {error}")
    seconds = time.perf_counter() - start
    # Even a slow call gets a median, since the first to touch fresh memory can take far longer.
    rounds = min(max(int(SECONDS_PER_CELL / seconds), 3 if seconds < 0.3 else 1), 2000)
    benchmark.group, benchmark.extra_info["library"] = cell.name, library
    assert type(benchmark.pedantic(call, rounds=rounds)) is type(result)
