"""matmul: one matrix product, timed and checked."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from gpubench import arguments, devices
from gpubench.analysis import evidence, review, setup_findings, thresholds
from gpubench.analysis.ceilings import GEMM
from gpubench.arguments import MAX_DIMENSION, MAX_REPS, MAX_THREADS, Count, Shape
from gpubench.devices import DeviceName
from gpubench.errors import UnsupportedError
from gpubench.output.units import shape_text
from gpubench.result import Result
from gpubench.runner import Runner
from gpubench.suites import arrays
from gpubench.system import libraries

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


def matmul(
    size: Size | None = None,
    reps: Count = 10,
    *,
    dtype: object = None,
    device: DeviceName = "auto",
    layout: str | None = None,
    batch: Count | None = None,
    alpha: Count = 1.0,
    beta: Count = 0.0,
    data: str = "uniform",
    seed: Count = 0,
    warmup: Count | None = None,
    threads: Count | None = None,
    fast_accum: bool = False,
    tune: bool = True,
    kernel: str = "cublas",
    a: ArrayLike | None = None,
    b: ArrayLike | None = None,
    out: arrays.Array | None = None,
) -> Result:
    """Time a matrix product on the GPU or the CPU, and check its answer.

    Args:
        size: n, or (m, n, k) for an m x k times a k x n matrix. 4096 unless a and b are given.
        reps: how many samples to take.
        dtype: fp64, fp32, tf32, fp16, fp16_acc16, bf16, fp8 or int8.
            By default that of a and b, or else fp32.
        device: auto, cpu, gpu or gpu:N.
        layout: how A and B are stored, in BLAS's letters: NN, NT, TN or TT. The fastest by default.
        batch: how many independent products to run as one.
        alpha: the product's scale, in alpha A B + beta C.
        beta: the scale of C, which is what out holds, or else generated data.
        data: uniform, normal or zeros. Zeros draw less power and flatter the card.
        seed: picks the generated data, which is the same on every device.
        warmup: untimed samples before the timed ones. One by default, or none for long products.
        threads: CPU threads, up to the number of usable CPUs.
        fast_accum: lets fp8 keep its partial sums in lower precision.
        tune: time the library's candidates and use the fastest, rather than its first choice.
        kernel: cublas, or one of gpubench's own: naive, coalesced, tiled or register in fp32, and
            mma or wgmma in bf16 and fp16.
        a: your own left matrix, or a stack of them, in place of generated data.
        b: your own right matrix.
        out: receives the product, once it has passed the check.
    """
    own = arrays.read_operands(a, b)
    kernel = arguments.choice("kernel", kernel, ("cublas", *FP32_KERNELS, *TENSOR_KERNELS))
    usual = own.dtype if own else "fp32"
    allowed = KERNEL_DTYPES.get(kernel, (usual,))
    shape = own.shape if own else (4096, 4096, 4096)
    if own and size is not None and arguments.shape(size) != shape:
        raise ValueError(f"a and b make a product of size {shape_text(shape)}; leave size out")
    stacked = own.batch if own else 1
    count = stacked if batch is None else arguments.count("batch", batch, MAX_DIMENSION)
    if own and count != stacked:
        raise ValueError(f"a and b make a batch of {stacked}; leave batch out")

    params = product_params(
        arguments.shape(shape if size is None else size),
        arguments.count("reps", reps, MAX_REPS),
        arguments.dtype((usual if usual in allowed else allowed[0]) if dtype is None else dtype),
        kernel=kernel,
        batch=count,
        alpha=arguments.real("alpha", alpha),
        beta=arguments.real("beta", beta),
        seed=arguments.count("seed", seed, 2**63 - 1, least=0),
        warmup=None if warmup is None else arguments.count("warmup", warmup, MAX_REPS, least=0),
        fast_accum=arguments.flag("fast_accum", fast_accum),
        **read_options(layout=layout, data=data, threads=threads, tune=tune),
    )
    if own and params["data"] != "uniform":
        raise ValueError("data picks generated matrices, and a and b replace those; leave it out")
    _require_kernel(params)
    if fast_accum and params["dtype"] != "fp8":
        raise ValueError("fast_accum applies to fp8 alone; leave it out, or set dtype to fp8")
    params["data"] = "user" if own else params["data"]
    given = {"a": own.a, "b": own.b} if own else {}
    if out is not None:
        given["out"] = arrays.read_output(out, shape_of(params), count, params["dtype"])

    runner = Runner(devices.resolve(device))
    result = measure_product(runner, params, **given)
    time_padded_shape(runner, result)
    result["system"] = runner.system
    result.update(review.conclusions(result))
    return result


def _require_kernel(params: dict[str, Any]) -> None:
    kernel, layout = params["kernel"], "TN" if params["kernel"] in TENSOR_KERNELS else "NT"
    if kernel == "cublas":
        return
    if params["dtype"] not in KERNEL_DTYPES[kernel]:
        raise ValueError(
            f"the {kernel} kernel is in {' and '.join(KERNEL_DTYPES[kernel])}; set dtype so"
        )
    if params["layout"] not in (None, "auto", layout):
        raise ValueError(f"the {kernel} kernel takes layout {layout} alone; leave layout out")


def time_padded_shape(runner: Runner, result: Result) -> None:
    """If an odd shape may be why a product is slow, the next even one shows whether it is."""
    if not runner.gpu or result["params"]["kernel"] != "cublas":
        return
    facts = evidence.of_measurement(result, runner.system)
    padded = facts.padded_shape
    if not padded or (facts.share or 0) >= thresholds.GOOD or result["flops"] < PADDED_LEAST_FLOPS:
        return
    params = result["params"] | size_params(padded) | {"reps": 3, "tune": False, "data": "uniform"}
    row = runner.attempt("matmul", params, lambda: measure_product(runner, params))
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


def product_params(shape: Shape, reps: int, dtype: str, **options: Any) -> dict[str, Any]:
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


def measure_product(runner: Runner, params: dict[str, Any], **unrecorded: Any) -> Result:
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
    return judge_product(runner, result, asked_threads)


def measure_or_refuse(runner: Runner, params: dict[str, Any], **unrecorded: Any) -> Result:
    """Among many products, a shape that one of them cannot take is only unsupported."""
    try:
        return measure_product(runner, params, **unrecorded)
    except ValueError as error:
        raise UnsupportedError(str(error)) from None


def judge_product(runner: Runner, result: Result, asked_threads: int | None) -> Result:
    result["findings"] += setup_findings.for_product(result, runner.system, asked_threads)
    return runner.add_ceiling(result, GEMM)


def shape_for_cpu(runner: Runner, run_s: float, dtype: str, threads: int | None = None) -> Shape:
    """A square product that takes the CPU about `run_s`."""
    probe = measure_product(runner, product_params((1024,) * 3, 2, dtype, threads=threads))
    side = 1024 * (run_s / probe["min_s"]) ** (1 / 3)
    size = min(max(1, int(side / AUTO_STEP)) * AUTO_STEP, AUTO_LARGEST)
    return size, size, size
