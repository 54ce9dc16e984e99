"""Measures one matmul, for every command that runs any."""

from collections.abc import Sequence
from typing import Any

from gpubench import arguments
from gpubench.analysis import evidence, setup_findings, thresholds
from gpubench.analysis.ceilings import GEMM
from gpubench.arguments import MAX_DIMENSION, MAX_THREADS, Count, Shape
from gpubench.errors import UnsupportedError
from gpubench.result import Result
from gpubench.runner import Runner
from gpubench.system import libraries
from gpubench.units import shape_text

Size = Count | Sequence[Count]

LAYOUTS = ("NN", "NT", "TN", "TT")
DISTRIBUTIONS = ("uniform", "normal", "zeros")
FP32_KERNELS, TENSOR_KERNELS = ("naive", "coalesced", "tiled", "register"), ("mma", "wgmma")
KERNEL_DTYPES = dict.fromkeys(FP32_KERNELS, ("fp32",)) | dict.fromkeys(
    TENSOR_KERNELS, ("bf16", "fp16")
)
CPU_DTYPES = ("fp32", "fp64")
AUTO_STEP, AUTO_LARGEST = 256, 8192
PADDED_LEAST_FLOPS = 1e8
"""Below this, the launch is most of the time, whatever the shape."""

# What m, n and k must be multiples of. Rows are whole 16-byte pieces, or 4-byte in int8.
SHAPE_STEPS = {"fp8": (8, 1, 16), "int8": (4, 1, 4)} | dict.fromkeys(TENSOR_KERNELS, (8, 1, 8))


def time_padded_shape(runner: Runner, result: Result) -> None:
    """If an odd shape may be why a product is slow, the next even one shows whether it is."""
    if not runner.gpu or result["params"]["kernel"] != "cublas":
        return
    facts = evidence.of_measurement(result, runner.system)
    padded = facts.padded_shape
    if not padded or (facts.share or 0) >= thresholds.GOOD or result["flops"] < PADDED_LEAST_FLOPS:
        return
    params = result["params"] | size_params(padded) | {"reps": 3, "tune": False, "data": "uniform"}
    row = runner.attempt("matmul", params, lambda: measure_matmul(runner, params))
    # Only the product that was asked for counts as work.
    result["padded_tflops"] = row["median_s"] and result["flops"] / row["median_s"] / 1e12


def read_options(*, layout: object, data: object, threads: object, tune: object) -> dict[str, Any]:
    return {
        "layout": None
        if layout is None
        else arguments.choice("layout", layout, ("auto", *LAYOUTS)),
        "data": arguments.choice("data", data, DISTRIBUTIONS),
        "threads": arguments.threads(threads),
        "tune": arguments.flag("tune", tune),
    }


def size_params(shape: Shape) -> dict[str, Any]:
    m, n, k = shape
    return {"size": m if m == n == k else [m, n, k], "m": m, "n": n, "k": k}


def matmul_params(shape: Shape, reps: int, dtype: str, **options: Any) -> dict[str, Any]:
    """A product's parameters, from values that have been checked."""
    defaults = {"layout": None, "batch": 1, "alpha": 1.0, "beta": 0.0, "data": "uniform", "seed": 0}
    defaults |= {"warmup": None, "threads": None, "fast_accum": False, "tune": True}
    defaults |= {"kernel": "cublas"}
    return size_params(shape) | {"reps": reps, "dtype": dtype} | defaults | options


def shape_of(params: dict[str, Any]) -> Shape:
    return params["m"], params["n"], params["k"]


def require_shape(shape: Shape, name: str) -> None:
    """`name` is a dtype's or a kernel's."""
    steps = SHAPE_STEPS.get(name, (1, 1, 1))
    if any(size % step for size, step in zip(shape, steps, strict=True)):
        rounding = (max(steps),) * 3 if len(set(shape)) == 1 else steps
        nearest = [
            min(max(1, (size + step // 2) // step), MAX_DIMENSION // step) * step
            for size, step in zip(shape, rounding, strict=True)
        ]
        raise ValueError(
            f"{name} needs m to be a multiple of {steps[0]} and k of {steps[2]}, so it cannot "
            f"take size {shape_text(shape)}; the nearest that it can is {shape_text(nearest)}"
        )


def measure_matmul(runner: Runner, params: dict[str, Any], **unrecorded: Any) -> Result:
    asked_threads = params["threads"]
    if runner.gpu:
        require_shape(shape_of(params), params["dtype"])
        require_shape(shape_of(params), params["kernel"])
        library, threads = libraries.cublas_path() if params["kernel"] == "cublas" else None, None
    else:
        library = libraries.openblas_path()
        default = runner.system["blas"]["threads"] or MAX_THREADS
        threads = min(asked_threads or default, runner.system["cpu"]["usable_cpus"])
    title = f"{params['dtype']} {shape_text(shape_of(params))}"
    labels = ["size", *(key for key in ("layout", "data") if params[key] in ("auto", "user"))]
    result = runner.measure(
        "matmul", params | {"threads": threads}, title, labels=labels, library=library, **unrecorded
    )
    return judge_matmul(runner, result, asked_threads)


def measure_if_supported(runner: Runner, params: dict[str, Any], **unrecorded: Any) -> Result:
    """Among many products, a shape that one of them cannot take is only unsupported."""
    try:
        return measure_matmul(runner, params, **unrecorded)
    except ValueError as error:
        raise UnsupportedError(str(error)) from None


def judge_matmul(runner: Runner, result: Result, asked_threads: int | None) -> Result:
    result["findings"] += setup_findings.for_matmul(result, runner.system, asked_threads)
    return runner.add_ceiling(result, GEMM)


def shape_for_cpu(runner: Runner, run_s: float, dtype: str, threads: int | None = None) -> Shape:
    """A square product that takes the CPU about `run_s`."""
    probe = measure_matmul(runner, matmul_params((1024,) * 3, 2, dtype, threads=threads))
    side = 1024 * (run_s / probe["min_s"]) ** (1 / 3)
    size = min(max(1, int(side / AUTO_STEP)) * AUTO_STEP, AUTO_LARGEST)
    return size, size, size
