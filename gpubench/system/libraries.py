"""Where the libraries are that the core opens on first use."""

import functools
import re
from pathlib import Path
from typing import Any

from gpubench import _core
from gpubench.errors import UnavailableError


def openblas_path() -> str:
    chosen = _core.OPENBLAS
    return str(Path(_core.__file__).parent / chosen) if "/" in chosen else chosen


@functools.cache
def _load_cublas() -> str | None:
    from cuda.pathfinder import load_nvidia_dynamic_lib

    path: str | None = load_nvidia_dynamic_lib("cublasLt").abs_path
    return path


def cublas_path() -> str | None:
    """Where cuBLASLt is. None leaves the search, and its error, to the core."""
    try:
        return _load_cublas()
    except RuntimeError:
        return None


def describe_blas() -> dict[str, Any]:
    try:
        found = _core.describe_blas(openblas_path())
    except UnavailableError as error:
        unknown = dict.fromkeys(("version", "config", "kernels", "threads"))
        return {"name": "OpenBLAS", **unknown, "reason": str(error)}
    version = re.match(r"OpenBLAS (\S+)", found["config"])
    return {"name": "OpenBLAS", "version": version[1] if version else None, **found}
