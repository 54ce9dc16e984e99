"""Reads arguments as people write them, from Python or from the command line."""

import math
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, SupportsFloat

import numpy as np

from gpubench.dtypes import DTYPES, GEMM, UNIT_DTYPES
from gpubench.errors import InputError, InputTypeError

Count = SupportsFloat | str
Size = Count | Sequence[Count]
DeviceName = str | int
Shape = tuple[int, int, int]

MAX_DIMENSION = 2**31 - 1
MAX_REPS = 10**6
MAX_ELEMENTS = 2**40
MAX_BYTES = 2**44
MAX_THREADS = 4096


def shown(value: object) -> str:
    """A value for an error message, with control characters escaped and a bound on its length."""
    if isinstance(value, int) and abs(value) > 10**30:
        return "a number of over 30 digits"
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def _decimal(name: str, value: object) -> Decimal:
    if isinstance(value, str):
        text = value.strip()
        grouped = re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", text)
        try:
            return Decimal(re.sub("[, ]", "", text) if grouped else text)
        except InvalidOperation:
            raise InputError(f"{name} must be a number, not {shown(value)}") from None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputTypeError(f"{name} must be a number, not {shown(value)}")
    return Decimal(int(value) if isinstance(value, numbers.Integral) else float(value))


def count(name: str, value: object, most: int, least: int = 1) -> int:
    """A whole number, which may be written 10_000, 1e7 or "10,000"."""
    number = _decimal(name, value)
    if not number.is_finite() or not least <= number <= most or number != int(number):
        allowed = f"a whole number from {least} to {most:,}"
        raise InputError(f"{name} must be {allowed}, not {shown(value)}")
    return int(number)


def size(name: str, value: object) -> int:
    """A number of bytes: 1e9, "256MiB" or "1.5 GB". As in most tools, a bare "256M" is binary."""
    pattern = r"(?i)\s*(.*\d)\s*(?:([kmgt])(i?b?)|b|bytes?)\s*"
    found = re.fullmatch(pattern, value) if isinstance(value, str) else None
    if not found:
        return count(name, value, MAX_BYTES)
    base = 1000 if (found[3] or "").lower() == "b" else 1024
    scaled: float = real(name, found[1]) * base ** " kmgt".index((found[2] or " ").lower())
    if not 1 <= scaled <= MAX_BYTES:
        raise InputError(f"{name} must be from 1 byte to {MAX_BYTES >> 40} TiB, not {shown(value)}")
    return round(scaled)


def duration(name: str, value: object, most: float) -> float:
    """Seconds, which may be written "30s", "5 min" or "2h"."""
    units = {"s": 1, "m": 60, "h": 3600}
    pattern = r"(?i)\s*(.*\d)\s*(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)\s*"
    found = re.fullmatch(pattern, value) if isinstance(value, str) else None
    seconds = real(name, found[1]) * units[found[2][0].lower()] if found else real(name, value)
    if not 0 < seconds <= most:
        raise InputError(f"{name} must be above 0 and at most {most:,.0f} s, not {shown(value)}")
    return seconds


def quantity(name: str, value: object, unit: str, most: float) -> float:
    """A positive number, which may be written with its unit as nvidia-smi prints it."""
    bare = re.sub(rf"(?i)\s*({unit})\s*$", "", value) if isinstance(value, str) else value
    number = real(name, bare)
    if not 1e-9 <= number <= most:
        raise InputError(f"{name} must be above 0 and at most {most:,.0f}, not {shown(value)}")
    return number


def share(name: str, value: object) -> float:
    """A share of 1, from "5%", 5 or 0.05. A bare number of 1 or more is a percentage."""
    marked = isinstance(value, str) and value.strip().endswith("%")
    number = real(name, str(value).strip()[:-1] if marked else value)
    if not 0 <= number <= 100:
        raise InputError(f"{name} must be a share from 0% to 100%, not {shown(value)}")
    if not marked and 0.25 <= number < 1:
        raise InputError(f"{name} {number:g} could be {number:g}% or {number:.0%}; write the sign")
    return number / 100 if marked or number >= 1 else number


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "auto"


def reps(value: object) -> int:
    return count("reps", value, MAX_REPS)


def threads(value: object) -> int | None:
    return None if value is None else count("threads", value, MAX_THREADS)


def real(name: str, value: object) -> float:
    number = _decimal(name, value)
    if not number.is_finite() or not math.isfinite(float(number)):
        raise InputError(f"{name} must be a finite number, not {shown(value)}")
    return float(number)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise InputTypeError(f"{name} must be True or False, not {shown(value)}")
    return bool(value)


def choice(name: str, value: object, choices: Iterable[str]) -> str:
    """One of the choices, in any letter case and with hyphens or underscores."""
    by_spelling = {option.lower(): option for option in choices}
    spelling = value.strip().lower().replace("-", "_") if isinstance(value, str) else None
    if spelling not in by_spelling:
        error = InputError if isinstance(value, str) else InputTypeError
        raise error(f"{name} must be one of {', '.join(by_spelling.values())}, not {shown(value)}")
    return by_spelling[spelling]


def dtype(value: object, allowed: Collection[str] = UNIT_DTYPES[GEMM]) -> str:
    """A dtype's name, from its usual spellings or from NumPy's or PyTorch's type objects."""
    text = str(np.dtype(value).name if isinstance(value, type | np.dtype) else value)
    spelling = re.sub(r"^(np|numpy|torch)\.|[\s_-]", "", text.strip().lower())
    for name in allowed:
        if spelling in (name.replace("_", ""), *DTYPES[name].spellings.split()):
            return name
    error = InputError if isinstance(value, str | type | np.dtype) else InputTypeError
    raise error(f"dtype must be one of {', '.join(allowed)}, not {shown(value)}")


def several(name: str, value: object, read: Callable[[Any], str]) -> list[str]:
    """Names from one value, a list, or text with commas or spaces; nothing for None."""
    if value is None:
        return []
    words = re.findall(r"[^\s,]+", value) if isinstance(value, str) else value
    listed = words if isinstance(words, list | tuple | set) else [words]
    if not listed:
        raise InputError(f"{name} is empty; give at least one value")
    return list(dict.fromkeys(map(read, listed)))


def choices(name: str, value: object, options: Collection[str]) -> list[str]:
    """One or more of the options, or all of them for None."""
    return several(name, value, lambda word: choice(name, word, options)) or list(options)


def shape(value: Any) -> Shape:
    """(m, n, k) from n, from a sequence of three, or from text such as "4096x2048x1024"."""
    parts: Sequence[object] = [value]
    if getattr(value, "ndim", 0) > 1 or (isinstance(value, str) and ".npy" in value):
        raise InputError("size takes numbers; give your own matrices as a= and b=, or --a and --b")
    if isinstance(value, str):
        parts = re.split(r"\s*[xX\N{MULTIPLICATION SIGN}*,]\s*|\s+", value.strip(" \t\r\n()[]"))
        if any(re.fullmatch(r"0\d\d", str(part)) for part in parts[1:]) and len(parts) > 2:
            parts = []  # thousands separators, or three sizes?
        elif re.fullmatch(r"\s*\d{1,2},\d{3}\s*", value):
            parts = [value]
    elif isinstance(value, tuple | list | np.ndarray):
        parts = np.atleast_1d(value).tolist() if isinstance(value, np.ndarray) else value
    if len(parts) not in (1, 3):
        allowed = "one number or three (m, n, k), such as 10000 or 4096x2048x1024"
        raise InputError(f"size must be {allowed}, not {shown(value)}")
    sizes = [count("size", part, MAX_DIMENSION) for part in parts] * 3
    return sizes[0], sizes[1], sizes[2]
