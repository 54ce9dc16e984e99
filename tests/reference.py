"""Rounding and full float64 products in NumPy, independent of the product's own code."""

import numpy as np

# Fraction bits, and the exponent of the smallest normal number.
INPUT_FORMATS = {
    **{"fp64": (52, -1022), "fp32": (23, -126), "tf32": (23, -126)},
    **{"fp16": (10, -14), "fp16_acc16": (10, -14), "bf16": (7, -126), "fp8": (3, -6)},
}
# The error allowed in an element, as a share of the largest.
TOLERANCES = {"fp64": 1e-13, "fp32": 1e-5, "tf32": 2e-3, "fp16": 2e-3, "fp16_acc16": 2e-2}
TOLERANCES |= {"bf16": 1e-2, "fp8": 1e-2, "int8": 0}


def rounded(values, dtype):
    values = np.asarray(values, np.float64)
    if dtype == "int8":
        return values
    bits, lowest = INPUT_FORMATS[dtype]
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, lowest) - bits)
    return np.rint(values / step) * step


def random_matrix(rng, shape, dtype):
    return rng.integers(-128, 128, shape) if dtype == "int8" else rng.uniform(-1, 1, shape)


def assert_matmul(out, a, b, dtype, alpha=1, added=0):
    expected = alpha * (rounded(a, dtype) @ rounded(b, dtype)) + added
    assert np.abs(out - expected).max() <= TOLERANCES[dtype] * max(np.abs(expected).max(), 1)
