"""roofline: the rate of a kernel against its arithmetic for each byte."""

from gpubench import arguments, devices
from gpubench.analysis import ceilings
from gpubench.analysis.ceilings import CUDA_CORE, UNIT_DTYPES
from gpubench.arguments import MAX_REPS, Count
from gpubench.commands.roofline import view
from gpubench.devices import DeviceName
from gpubench.kinds import Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner

CACHES, LEAST_BYTES = 64, 2**28
STEPS = sorted({1, *(base * 2**power for base in (2, 3) for power in range(12))})
PAST_RIDGE = 6
"""The sweep ends at this many times the ridge's intensity."""


def roofline(dtype: object = "fp32", *, device: DeviceName = "gpu", reps: Count = 5) -> Result:
    """Sweep a kernel from memory-bound to arithmetic-bound, and find the two roofs and the ridge.

    Args:
        dtype: the CUDA cores' fp64, fp32, fp16, bf16 or int32.
        device: gpu or gpu:N.
        reps: how many samples to take for each point.
    """
    params = {
        "dtype": arguments.dtype(dtype, UNIT_DTYPES[CUDA_CORE]),
        "reps": arguments.count("reps", reps, MAX_REPS),
    }
    runner = Runner(devices.resolve_gpu(device, "roofline"))
    assert runner.gpu
    size = int(min(max(CACHES * runner.gpu["l2_bytes"], LEAST_BYTES), runner.free_bytes() / 3))
    rows: list[Result] = []
    with progress.show("roofline"):
        top = runner.add_ceiling(runner.measure("peak_fma", params, "arithmetic roof"), CUDA_CORE)
        for steps in STEPS:
            row = runner.measure(
                "roofline", params | {"steps": steps}, "roofline", buffer_bytes=size
            )
            row["flops_per_byte"] = row["flops"] / row["bytes"]
            rows.append(runner.add_ceiling(row, CUDA_CORE))
            gbps = max(each["gbps"] for each in rows)
            if row["flops_per_byte"] >= PAST_RIDGE * 1e3 * top["tflops"] / gbps:
                break
    as_stream = runner.add_memory_ceiling(Result(rows[0], findings=[]), size, warn=True)
    rated = top["ceiling"] and top["ceiling"]["rated"]
    return runner.gather(
        "roofline",
        params | {"size": rows[0]["bytes"]},
        rows,
        roofs={
            "tflops": top["tflops"],
            "gbps": gbps,
            "rated_tflops": rated,
            "rated_gbps": ceilings.theoretical_gbps(runner.gpu),
        },
        ridge_flops_per_byte=1e3 * top["tflops"] / gbps,
        findings=top["findings"] + as_stream["findings"],
    )


KIND = Kind(
    "roofline",
    run=roofline,
    view=view.blocks,
    plots=(view.roofs_and_points,),
)
