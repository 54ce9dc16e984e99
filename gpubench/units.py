"""Numbers as people read them. Units are decimal, and unknown is a dash, never zero."""

import math
from collections.abc import Sequence

from gpubench.dtypes import DTYPES

DASH = "-"


def number(value: float | None, digits: int = 3) -> str:
    """At least `digits` significant figures, and no exponent unless it is tiny."""
    if value is None:
        return DASH
    if abs(value) < 1e-4:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:.{max(decimals, 0)}f}"


def _scaled(value: float | None, units: Sequence[tuple[float, str]]) -> str:
    if value is None:
        return DASH
    scale, unit = next((pair for pair in units if value >= 0.9995 * pair[0]), units[-1])
    return f"{number(value / scale)} {unit}"


def seconds(value: float | None) -> str:
    return _scaled(value, [(1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns")])


def size(value: float | None) -> str:
    if value is not None and value < 1000:
        return f"{value:.0f} B"
    return _scaled(value, [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")])


def rate_unit(dtype: str | None) -> str:
    return "TOPS" if dtype in DTYPES and DTYPES[dtype].accumulator == "int32" else "TFLOPS"


def percent(value: float | None) -> str:
    return DASH if value is None else f"{value:.1f}%"


def times(ratio: float | None) -> str:
    return DASH if ratio is None else f"{number(ratio)}x"


def shape_text(shape: Sequence[int]) -> str:
    return str(shape[0]) if len(set(shape)) == 1 else "x".join(map(str, shape))


def speed_ratio(speedup: float) -> str:
    return f"{number(speedup)}x faster" if speedup >= 1 else f"{number(1 / speedup)}x slower"
