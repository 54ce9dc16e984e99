"""compare: the same product on the CPU and on the GPU."""

from typing import Any

from gpubench import arguments, devices
from gpubench.analysis import review
from gpubench.analysis.findings import finding, merged
from gpubench.arguments import MAX_REPS, Count
from gpubench.commands.compare import view
from gpubench.commands.matmul.measure import (
    CPU_DTYPES,
    DISTRIBUTIONS,
    Size,
    matmul_params,
    measure_matmul,
    shape_for_cpu,
    time_padded_shape,
)
from gpubench.devices import CPU, DeviceName
from gpubench.kinds import Command, Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner

AUTO_CPU_S = 2.0


def compare(
    size: Size = 10000,
    reps: Count = 10,
    *,
    dtype: object = "fp32",
    device: DeviceName = "auto",
    data: str = "uniform",
    seed: Count = 0,
    threads: Count | None = None,
    tune: bool = True,
) -> Result:
    """Run the same matrix product on the CPU and the GPU, and give the speed-up.

    Args:
        size: n, (m, n, k), or auto for a size that takes the CPU about two seconds.
        reps: how many samples to take on each side.
        dtype: as for matmul. Where the CPU lacks it, the CPU uses fp32.
        device: the GPU: gpu or gpu:N. With auto, a machine without one gives the CPU's half.
        data: uniform, normal or zeros.
        seed: picks the generated data, which is the same on both sides.
        threads: CPU threads, up to the number of usable CPUs.
        tune: time the library's candidates and use the fastest, rather than its first choice.
    """
    shape = None if arguments.is_auto(size) else arguments.shape(size)
    samples = arguments.count("reps", reps, MAX_REPS)
    gpu_dtype = arguments.dtype(dtype)
    cpu_dtype = gpu_dtype if gpu_dtype in CPU_DTYPES else "fp32"
    options: dict[str, Any] = {
        "data": arguments.choice("data", data, DISTRIBUTIONS),
        "seed": arguments.count("seed", seed, 2**63 - 1, least=0),
        "threads": arguments.threads(threads),
        "tune": arguments.flag("tune", tune),
    }
    target = devices.resolve(device)
    if target == CPU:
        raise ValueError("device names the GPU to compare with; for the CPU alone, use matmul")
    runner, cpu_runner = Runner(target), Runner(CPU)

    with progress.show("compare"):
        shape = shape or shape_for_cpu(
            cpu_runner, AUTO_CPU_S / (samples + 1), cpu_dtype, options["threads"]
        )
        params = matmul_params(shape, samples, gpu_dtype, **options)
        # The GPU goes first: it is quick, so its errors come before the CPU's long half.
        gpu = measure_matmul(runner, params, transfers=True) if runner.gpu else None
        if gpu:
            time_padded_shape(runner, gpu)
        cpu = measure_matmul(cpu_runner, params | {"dtype": cpu_dtype})

    results = [cpu, gpu] if gpu else [cpu]
    findings = merged(results)
    if cpu_dtype != gpu_dtype:
        message = f"The CPU has no {gpu_dtype}, so it multiplied in fp32."
        findings.insert(0, finding("cpu_dtype", message, "For like with like, use fp32 or fp64."))
    recorded = {key: params[key] for key in ("size", "m", "n", "k", "reps", "dtype", *options)}
    resolved = {"cpu_dtype": cpu_dtype, "threads": cpu["params"]["threads"]}
    result = runner.gather(
        "compare",
        recorded | resolved,
        results,
        speedup=gpu and cpu["median_s"] / gpu["median_s"],
        speedup_with_transfers=gpu and cpu["median_s"] / (gpu["median_s"] + gpu["transfer_s"]),
        findings=findings,
    )
    result.update(review.conclusions(result))
    return result


KIND = Kind(
    "compare",
    run=compare,
    view=view.blocks,
    plots=(view.rate_bars,),
    command=Command(several=("size",)),
)
