"""ladder: gpubench's own matrix kernels, from naive to fast, beside cuBLAS."""

from functools import partial

from gpubench import arguments, devices
from gpubench.arguments import MAX_REPS, Count
from gpubench.commands.ladder import view
from gpubench.commands.matmul.measure import (
    FP32_KERNELS,
    TENSOR_KERNELS,
    Size,
    matmul_params,
    measure_if_supported,
    size_params,
)
from gpubench.devices import DeviceName
from gpubench.kinds import Command, Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner

SLOW_KERNELS, SLOW_REPS = ("naive", "coalesced"), 2


def ladder(
    size: Size = 4096,
    reps: Count = 10,
    *,
    dtype: object = "bf16",
    device: DeviceName = "gpu",
) -> Result:
    """Run gpubench's own matrix kernels, from naive to fast, to show what each technique is worth.

    Args:
        size: n, or (m, n, k).
        reps: how many samples to take. The two slowest rungs take two at most.
        dtype: of the tensor-core rungs: bf16 or fp16. The others are in fp32.
        device: gpu or gpu:N.
    """
    shape, samples = arguments.shape(size), arguments.count("reps", reps, MAX_REPS)
    half = arguments.dtype(dtype, ("bf16", "fp16"))
    runner = Runner(devices.resolve_gpu(device, "ladder"))
    rows: list[Result] = []
    below = None
    with progress.show("ladder"):
        for each, kernels in (("fp32", FP32_KERNELS), (half, TENSOR_KERNELS)):
            *own, cublas = (
                _rung(runner, shape, samples, each, name) for name in (*kernels, "cublas")
            )
            for row in own:
                row["gain"] = row["tflops"] and below and row["tflops"] / below
                below = row["tflops"] or below
            for row in (*own, cublas):
                row["of_cublas"] = (
                    row["tflops"] and cublas["tflops"] and row["tflops"] / cublas["tflops"]
                )
            rows += [*own, Result(cublas, gain=None)]
    params = size_params(shape) | {"reps": samples, "dtype": half}
    return runner.gather("ladder", params, rows)


def _rung(runner: Runner, shape: arguments.Shape, reps: int, dtype: str, kernel: str) -> Result:
    reps = min(reps, SLOW_REPS) if kernel in SLOW_KERNELS else reps
    params = matmul_params(shape, reps, dtype, kernel=kernel, tune=False)
    return runner.attempt(
        "matmul", params, partial(measure_if_supported, runner, params, rest_s=0.25)
    )


KIND = Kind(
    "ladder",
    run=ladder,
    view=view.blocks,
    plots=(view.kernel_bars,),
    command=Command(several=("size",)),
)
