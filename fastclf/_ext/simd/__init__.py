"""Kernels built once per instruction set.

Each variant has a folder of the same modules. Putting one folder on the package's path makes
every import and cimport resolve to it.
"""

import os
from pathlib import Path

from ..cpu import runnable_variants

_HERE = Path(__file__).parent
AVAILABLE = [name for name in runnable_variants() if (_HERE / name).is_dir()]
VARIANT = os.environ.get("FASTCLF_ISA") or next(iter(AVAILABLE), "baseline")
if VARIANT not in AVAILABLE:
    raise ImportError(
        f"FASTCLF_ISA={VARIANT!r} is not a variant that is built and runs on this processor. "
        f"Unset it or choose from {AVAILABLE}."
    )
__path__.insert(0, str(_HERE / VARIANT))
