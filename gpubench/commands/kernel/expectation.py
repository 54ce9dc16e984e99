"""Compares a kernel's outputs with what its author expects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gpubench.errors import InputError, VerificationError

Expect = Callable[..., Any] | Mapping[int, Any] | Sequence[Any]

TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-10}
"""By an element's bytes. Room for a long sum in another order, and not for a narrower type."""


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
    if got.dtype.kind not in "fc" or not got.size:
        return float(np.count_nonzero(got != right)), 0
    with np.errstate(all="ignore"):
        sizes = np.abs(right).astype(np.float64)
        typical = np.mean(sizes, where=np.isfinite(sizes)) if np.isfinite(sizes).any() else 0
        scale = np.maximum(sizes, max(typical, np.finfo(got.dtype).tiny))
        wide = got.astype(np.result_type(got, np.float64))
        errors = np.where(got == right, 0, np.abs(wide - right) / scale)
    return float(errors.max()), TOLERANCES.get(got.real.itemsize, TOLERANCES[8])


def check(expect: Expect, outputs: Sequence[Any]) -> dict[str, Any]:
    if callable(expect):
        verdict = expect(*outputs)
        if verdict is not None and not np.all(verdict):
            raise VerificationError("wrong answer from the kernel: expect returned False")
        return {"passed": True, "error": None, "tolerance": None}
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
    return {"passed": True, "error": error, "tolerance": tolerance}
