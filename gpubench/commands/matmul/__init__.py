"""matmul: one matrix product, timed and checked."""

from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from gpubench import arguments, devices
from gpubench.analysis import review
from gpubench.arguments import MAX_DIMENSION, MAX_REPS, Count
from gpubench.commands.matmul import arrays, shell, view
from gpubench.commands.matmul.measure import (
    FP32_KERNELS,
    KERNEL_DTYPES,
    TENSOR_KERNELS,
    Size,
    matmul_params,
    measure_matmul,
    read_options,
    shape_of,
    time_padded_shape,
)
from gpubench.devices import DeviceName
from gpubench.kinds import Command, Kind
from gpubench.output import charts
from gpubench.result import Result
from gpubench.runner import Runner
from gpubench.units import shape_text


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

    params = matmul_params(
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
    result = measure_matmul(runner, params, **given)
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


KIND = Kind(
    "matmul",
    run=matmul,
    view=view.blocks,
    plots=(
        charts.gap,
        charts.samples,
    ),
    command=Command(
        call=partial(shell.with_files, matmul), several=("size",), arrays=("a", "b", "out")
    ),
)
