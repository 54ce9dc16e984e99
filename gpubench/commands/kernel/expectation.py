"""Compares a kernel's outputs with what its author expects."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpubench.arguments import shown
from gpubench.errors import InputError, VerificationError

Expect = Callable[..., Any] | Mapping[int, Any] | Sequence[Any]

TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-10}
"""By an element's bytes. Room for a long sum in another order, and not for a narrower type."""

OUTLIERS = 0.001
"""The share of the values other than zero that, as the largest, cannot raise the floor past 1."""

RESIDUE, MOST_RESIDUE = (1e-20, 1e-12), 1e-6
"""What float64 leaves in place of a zero: as shares of the largest value, and at most. The bounds
keep ordinary values beside a huge one from being taken for it."""


def _typical(sizes: Any) -> float:
    """The median size, which outliers do not raise, of the values that are not zero."""
    values = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    if not values.size:
        return 0
    least, most = RESIDUE[0] * values[-1], min(RESIDUE[1] * values[-1], MOST_RESIDUE)
    if least < values[(values.size - 1) // 2] < most:
        # The few values that left this residue are the answer, as a spectrum's peaks are.
        return float(np.median(values[values > 1000 * most]))  # residue has a long tail
    kept = values[: -max(math.ceil(OUTLIERS * values.size), 2 if sizes.size > 1000 else 1)]
    return float(min(np.median(values), kept.max(initial=1)))


def _error(index: int, got: Any, wanted: Any) -> tuple[float, float]:
    """The worst element's error, over its own size or the array's typical one; and the
    tolerance."""
    try:
        right = np.asarray(wanted)
        same_size = right.size == got.size
        right = right.reshape(got.shape) if same_size else np.broadcast_to(right, got.shape)
    except ValueError:
        shapes = f"has shape {got.shape}, and expect gives {np.shape(wanted)}"
        raise InputError(f"args[{index}] {shapes}") from None
    if right.dtype.kind in "OSU" and right.dtype.kind != got.dtype.kind:
        raise InputError(f"expect gives {shown(wanted)} for args[{index}]; give numbers")
    if not got.size:
        raise InputError(f"args[{index}] is empty, so expect would check nothing")
    if got.dtype.kind not in "fc":
        return float(np.count_nonzero(got != right)), 0
    with np.errstate(all="ignore"):
        sizes = np.abs(right).astype(np.float64)
        scale = np.maximum(sizes, max(_typical(sizes), np.finfo(got.dtype).tiny))
        wide = got.astype(np.result_type(got, np.float64))
        errors = np.where(got == right, 0, np.abs(wide - right) / scale)
    return float(errors.max()), TOLERANCES.get(got.real.itemsize, TOLERANCES[8])


def _all_true(answer: Any) -> bool:
    """Only flags count, as a number could as well be an error. They may be on the device."""
    if isinstance(answer, list | tuple) and answer:
        return all([*map(_all_true, answer)])
    flags = np.bool_(answer) if isinstance(answer, bool) else answer
    if not str(getattr(flags, "dtype", "")).endswith("bool") or not math.prod(flags.shape):
        fix = "return True or False, as np.allclose(got, wanted) does"
        raise InputError(f"expect returned {shown(answer)}, which is no yes or no; {fix}")
    return bool(flags.all())


def check(expect: Expect, outputs: Sequence[Any]) -> dict[str, Any]:
    if callable(expect):
        answer = expect(*outputs)
        if answer is not None and not _all_true(answer):
            raise VerificationError("wrong answer from the kernel: expect returned False")
        by = "not_raising" if answer is None else "function"
        return {"passed": True, "error": None, "tolerance": None, "by": by}
    listed = expect.items() if isinstance(expect, Mapping) else enumerate(expect)
    judged = []
    for index, wanted in ((index, wanted) for index, wanted in listed if wanted is not None):
        if index not in range(-len(outputs), len(outputs)) or not isinstance(
            outputs[index], np.ndarray
        ):
            raise InputError(f"expect names args[{index}], which is not an array")
        error, tolerance = _error(index, outputs[index], wanted)
        if not error <= tolerance:
            raise VerificationError(
                f"wrong answer in args[{index}]: an error of {error:.3g} against a tolerance of "
                f"{tolerance:.3g}; for another tolerance, make expect a function"
            )
        judged.append((error, tolerance))
    if not judged:
        raise InputError("expect is empty; give it an array's index and values, such as {2: a + b}")
    error, tolerance = max(judged, key=lambda pair: pair[0] / pair[1] if pair[1] else 0)
    return {"passed": True, "error": error, "tolerance": tolerance, "by": "values"}
