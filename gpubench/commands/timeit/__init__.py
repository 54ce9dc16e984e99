"""timeit: time a Python function that launches work on the GPU."""

from collections.abc import Callable
from typing import Any

from gpubench import arguments, devices
from gpubench.analysis import code_findings, diagnosis, evidence
from gpubench.analysis.ceilings import GEMM
from gpubench.arguments import Count
from gpubench.commands.kernel import work
from gpubench.commands.timeit import view
from gpubench.devices import DeviceName
from gpubench.kinds import Kind
from gpubench.output import charts
from gpubench.result import Result
from gpubench.runner import Runner


def timeit(
    function: Callable[[], object],
    *,
    flops: Count | None = None,
    bytes: Count | None = None,
    stream: object = None,
    dtype: object = "fp32",
    noise: Count = "0.2%",
    seconds: Count = 1,
    device: DeviceName = "gpu",
) -> Result:
    """Time a function that launches GPU work, with the device's time and the host's apart.

    Args:
        function: takes no arguments, and is called many times.
        flops: the operations of one call.
        bytes: what one call reads and writes.
        stream: the one that it works on: CuPy's, PyTorch's, Numba's, or a handle. By default,
            CUDA's default stream.
        dtype: that of the operations, for their ceiling.
        noise: sampling stops once the mean's standard error is this share of it.
        seconds: or after this long.
        device: the GPU that it works on: gpu or gpu:N.
    """
    if not callable(function):
        raise TypeError(
            f"function must be callable, such as `lambda: a @ b`, not a {type(function).__name__}"
        )
    params = work.read_params(flops, bytes, dtype, noise, seconds)
    params["name"] = str(getattr(function, "__name__", type(function).__name__))
    handle = _stream_handle(stream)
    runner = Runner(devices.resolve_gpu(device, "timeit"))
    assert runner.gpu
    function()  # it may compile or load, which is not to be timed
    result = runner.measure(
        "user_function",
        params,
        params["name"],
        function=function,
        labels=("dtype", "name"),
        reps=work.MAX_SAMPLES,
        stream=handle,
    )
    on_device = result["timed_by"] == "device"
    result["benchmark"], result["system"] = "timeit", runner.system
    result["device_s"] = result["median_s"] if on_device else None
    result["launch_bound"] = (
        on_device and not result["synchronises"] and result["host_s"] > result["median_s"]
    )
    work.judge(runner, result, GEMM)
    # The work need not be heavy, so a low clock says nothing; what the card flags still does.
    facts = evidence.with_readings(evidence.of_gpu(runner.gpu), result["telemetry"])
    flagged = [found for found in diagnosis.diagnose(facts) if found["code"] != "low_clock"]
    result["findings"] += code_findings.for_function(result) + flagged
    return result


def _stream_handle(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    for attribute in ("cuda_stream", "ptr", "handle", "value"):  # PyTorch, CuPy, Numba, ctypes
        stream = getattr(stream, attribute, stream)
    if isinstance(stream, str | float) or not (stream is None or hasattr(stream, "__int__")):
        raise TypeError(
            f"stream must be a library's stream or its handle, not {arguments.shown(stream)}"
        )
    handle = int(stream or 0)
    if not (0 <= handle <= 2 or 4096 <= handle < 2**63):
        raise ValueError(f"{handle} is not a stream's handle; pass the stream itself")
    return handle


KIND = Kind("timeit", run=timeit, view=view.blocks, plots=(charts.samples,), command=None)
