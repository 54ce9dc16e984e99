"""checkup: a little of everything, and a verdict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gpubench import arguments, devices
from gpubench.analysis import findings, machine_findings, review
from gpubench.analysis.ceilings import CUDA_CORE, TENSOR_CORE, UNITS
from gpubench.analysis.findings import UNKNOWN, finding
from gpubench.commands import bandwidth, transfer
from gpubench.commands.bandwidth import ARRAYS, measure_stream
from gpubench.commands.checkup import view
from gpubench.commands.latency import latency
from gpubench.commands.matmul.measure import (
    CPU_DTYPES,
    matmul_params,
    measure_matmul,
    shape_for_cpu,
    shape_of,
)
from gpubench.commands.peak import ALL_DTYPES, is_present, measure_peak
from gpubench.commands.sustain import main_dtype, measure_sustained
from gpubench.commands.transfer import measure_transfers
from gpubench.devices import CPU, DeviceName
from gpubench.errors import Error, OutOfMemoryError, UnsupportedError, VerificationError
from gpubench.kinds import Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner


@dataclass(frozen=True)
class Effort:
    cpu_matmul_s: float
    search_s: float
    sustain_s: float
    ops: Sequence[str]
    memories: Sequence[str]
    directions: Sequence[str]


QUICK = Effort(0.12, 0.3, 3, ("read", "copy"), ("pinned",), ("to_device", "from_device"))


FULL = Effort(1, 2, 60, tuple(ARRAYS), transfer.MEMORIES, transfer.DIRECTIONS)


REPS, CPU_REPS = 10, 5


Part = tuple[str, dict[str, Any], Callable[[], Result]]
"""A benchmark's name and parameters, for the row that stands in if it fails, and what runs it."""


def checkup(*, full: bool = False, cpu: bool = True, device: DeviceName = "auto") -> Result:
    """Say whether the GPU is healthy, how fast it is, and where the rest of its rating went.

    Args:
        full: run everything, at length: about two minutes in place of fifteen seconds.
        cpu: compare the GPU with the CPU.
        device: auto, cpu, gpu or gpu:N.
    """
    at_length, with_cpu = arguments.flag("full", full), arguments.flag("cpu", cpu)
    runner, host = Runner(devices.resolve(device)), Runner(CPU)
    rows: list[Result] = []
    conclusions: dict[str, Any] = {"link": None, "interrupted": False}
    try:
        with progress.show("checkup"):
            for part in _parts(runner, host, rows, at_length, with_cpu):
                outcome = _run(runner, *part)
                rows += outcome.get("results", [outcome])
                conclusions["link"] = outcome.get("link", conclusions["link"])
                if outcome.get("interrupted"):
                    raise KeyboardInterrupt
    except KeyboardInterrupt:
        conclusions["interrupted"] = True
    runner.recount_errors()
    result = runner.gather(
        "checkup", {"full": at_length}, rows, **conclusions, speedup=_speedup(rows)
    )
    if runner.device.reason:
        result["findings"].append(machine_findings.no_gpu(runner.device.reason))
    if conclusions["interrupted"]:
        result["findings"].append(
            finding("interrupted", "The check-up was cut short.", "Run it again.", UNKNOWN)
        )
    result["findings"] = findings.gravest_first(result["findings"])
    result.update(review.conclusions(result))
    return result


def _run(
    runner: Runner, benchmark: str, params: dict[str, Any], measure: Callable[[], Result]
) -> Result:
    try:
        return measure()
    except VerificationError as error:
        row = runner.wrong_answer(benchmark, params, error)
    except Error as error:
        row = runner.unsupported_row(benchmark, params, str(error))
        if not isinstance(error, UnsupportedError | OutOfMemoryError):
            message = f"{benchmark} failed, so the check-up is incomplete."
            row["findings"].append(finding("part_failed", message, "Its reason is above.", UNKNOWN))
    row["device"] = row["params"]["device"] = params.get("device", row["device"])
    return row


def _cpu_matmul(host: Runner, dtype: str, run_s: float) -> Result:
    shape = shape_for_cpu(host, run_s, dtype)
    return measure_matmul(host, matmul_params(shape, CPU_REPS, dtype))


def _parts(
    runner: Runner, host: Runner, rows: list[Result], full: bool, cpu: bool
) -> Iterator[Part]:
    """The sustained load comes last, because it leaves the card hot."""
    effort = FULL if full else QUICK
    for dtype in ["fp32"] * cpu if runner.gpu else CPU_DTYPES:
        run_s = effort.cpu_matmul_s * (1 if runner.gpu else 2)
        yield "matmul", {"dtype": dtype, "device": "cpu"}, partial(_cpu_matmul, host, dtype, run_s)
    if runner.gpu and cpu and rows[0]["tflops"]:
        same = matmul_params(shape_of(rows[0]["params"]), CPU_REPS, "fp32", tune=full)
        yield "matmul", same, partial(measure_matmul, runner, same)
    for unit, dtype in _peak_rows(runner, full) if runner.gpu else ():
        measure = partial(measure_peak, runner, unit, dtype, REPS, effort.search_s)
        yield "peak", {"unit": unit, "dtype": dtype}, measure
    for op in effort.ops:
        measure = partial(measure_stream, runner, op, None, REPS, bandwidth.TUNING_S)
        yield "bandwidth", {"op": op}, measure
    if runner.gpu:
        yield (
            "transfer",
            {},
            partial(measure_transfers, runner, None, effort.directions, effort.memories, 5),
        )
        if full:
            yield "latency", {}, partial(latency, device=runner.device.name)
        dtype, memory = main_dtype(runner), 0.5 if full else None
        yield (
            "sustain",
            {"dtype": dtype},
            partial(measure_sustained, runner, effort.sustain_s, dtype, memory),
        )


def _peak_rows(runner: Runner, full: bool) -> Iterator[tuple[str, str]]:
    """The quick one takes each dtype's fastest unit, and one 16-bit dtype."""
    half = "bf16" if main_dtype(runner) == "bf16" else "fp16"
    for dtype in ALL_DTYPES if full else ("fp64", "fp32", "tf32", half, "fp8", "int8"):
        present = [unit for unit in UNITS if is_present(runner, unit, dtype)]
        if not full and TENSOR_CORE in present and CUDA_CORE in present and runner.chip:
            present.remove(CUDA_CORE)
        yield from ((unit, dtype) for unit in present)


def _speedup(rows: list[Result]) -> float | None:
    rates = {row["device"] == "cpu": row["tflops"] for row in rows if row["benchmark"] == "matmul"}
    return rates[False] / rates[True] if rates.get(False) and rates.get(True) else None


KIND = Kind(
    "checkup",
    run=checkup,
    view=view.blocks,
    plots=(view.panels,),
)
