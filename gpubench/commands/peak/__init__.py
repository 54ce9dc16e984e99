"""peak: each arithmetic unit's instruction rate, and the best real product."""

from collections.abc import Iterator, Sequence
from functools import partial

from gpubench import arguments, devices
from gpubench.analysis import shapes
from gpubench.analysis.ceilings import CUDA_CORE, GEMM, TENSOR_CORE, UNIT_DTYPES, UNITS
from gpubench.arguments import DTYPES, MAX_REPS, Count
from gpubench.commands.matmul.measure import (
    CPU_DTYPES,
    judge_matmul,
    matmul_params,
    measure_matmul,
    shape_for_cpu,
    shape_of,
    size_params,
)
from gpubench.commands.peak import view
from gpubench.devices import DeviceName
from gpubench.kinds import Command, Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner
from gpubench.system import libraries

ALL_DTYPES = (*DTYPES, "int32")
BENCHMARKS = {CUDA_CORE: "peak_fma", TENSOR_CORE: "peak_tensor"}
SEARCH_S, LONE_SEARCH_S, LONGEST_SEARCH_S = 1.0, 2.0, 60.0


def peak(
    dtype: object = None,
    *,
    unit: str | Sequence[str] | None = None,
    device: DeviceName = "auto",
    reps: Count = 10,
    search_s: Count | None = None,
) -> Result:
    """Drive each arithmetic unit to its limit, and show its ceiling beside it.

    Args:
        dtype: one or several of matmul's dtypes and int32. All of them by default.
        unit: one or several of cuda_core, tensor_core and gemm. All of them by default.
        device: auto, cpu, gpu or gpu:N. The CPU has gemm rows only.
        reps: how many samples to take for each row.
        search_s: seconds to search for each best product. 1 by default, or 2 for a single dtype.
    """
    dtypes = arguments.several("dtype", dtype, _dtype) or ALL_DTYPES
    units = arguments.several("unit", unit, partial(arguments.choice, "unit", choices=UNITS))
    samples = arguments.count("reps", reps, MAX_REPS)
    usual_s = LONE_SEARCH_S if len(dtypes) == 1 else SEARCH_S
    budget_s = usual_s if search_s is None else arguments.real("search_s", search_s)
    if not 0 <= budget_s <= LONGEST_SEARCH_S:
        raise ValueError(f"search_s must be from 0 to {LONGEST_SEARCH_S:.0f}, not {budget_s:g}")
    if not any(_exists(u, d) for u in units or UNITS for d in dtypes):
        raise ValueError(f"no GPU has {', '.join(dtypes)} in {', '.join(units)}; leave unit out")

    runner = Runner(devices.resolve(device))
    with progress.show("peak"):
        rows = list(_rows(runner, dtypes, units or UNITS, samples, budget_s, bool(dtype)))
    params = {"dtype": list(dtypes), "unit": list(units or UNITS), "reps": samples}
    return runner.gather("peak", params | {"search_s": budget_s}, rows)


def _dtype(value: object) -> str:
    return arguments.dtype(value, ALL_DTYPES)


def _exists(unit: str, dtype: str) -> bool:
    return dtype in UNIT_DTYPES.get(unit, DTYPES)


def is_present(runner: Runner, unit: str, dtype: str) -> bool:
    """On an unknown chip everything is tried."""
    if not runner.gpu:
        return unit == GEMM and dtype in CPU_DTYPES
    if not runner.chip or not _exists(unit, dtype):
        return _exists(unit, dtype)
    return runner.chip.has(*(runner.chip.matmul_unit(dtype) if unit == GEMM else (unit, dtype)))


def _rows(
    runner: Runner,
    dtypes: Sequence[str],
    units: Sequence[str],
    reps: int,
    budget_s: float,
    asked: bool,
) -> Iterator[Result]:
    found = False
    for dtype in dtypes:
        present = [unit for unit in UNITS if unit in units and is_present(runner, unit, dtype)]
        for unit in present:
            found = True
            yield measure_peak(runner, unit, dtype, reps, budget_s)
        if not present and (asked or (dtype == dtypes[-1] and not found)):
            reason = f"this {'GPU' if runner.gpu else 'CPU'} has no unit for it"
            yield runner.unsupported_row("peak", {"dtype": dtype, "unit": units[-1]}, reason)


def measure_peak(runner: Runner, unit: str, dtype: str, reps: int, budget_s: float) -> Result:
    params = {"dtype": dtype, "unit": unit, "reps": reps}

    def measure() -> Result:
        if unit != GEMM:
            result = runner.measure(BENCHMARKS[unit], params, f"{dtype} {unit}", labels=["unit"])
            return runner.add_ceiling(result, unit)
        if runner.gpu:
            return _best_matmul(runner, dtype, reps, budget_s)
        shape = shape_for_cpu(runner, budget_s / (reps + 1), dtype)
        return measure_matmul(runner, matmul_params(shape, reps, dtype))

    row = runner.attempt("peak", params, measure)
    row["benchmark"] = "peak"
    row["params"] |= params
    row.setdefault("lower_bound", False)
    return row


def candidate_shapes(runner: Runner, dtype: str) -> list[arguments.Shape]:
    """Those that suit this GPU's SMs, its speed and its free memory."""
    assert runner.gpu
    sm_count = runner.gpu["sm_count"]
    quick = matmul_params(shapes.whole_waves(sm_count, 2, 1024), 1, dtype, tune=False)
    tflops = measure_matmul(runner, quick)["tflops"]
    return shapes.candidates(sm_count, dtype, tflops, runner.free_bytes())


def _best_matmul(runner: Runner, dtype: str, reps: int, budget_s: float) -> Result:
    tried = candidate_shapes(runner, dtype)
    result = runner.measure(
        "peak_gemm",
        matmul_params(tried[0], reps, dtype),
        f"{dtype} gemm",
        labels=("size", *"mnk", "tune"),
        shapes=[size for shape in tried for size in shape],
        budget_s=budget_s,
        library=libraries.cublas_path(),
    )
    result["params"] |= size_params(shape_of(result["params"]))
    return judge_matmul(runner, result, asked_threads=None)


KIND = Kind(
    "peak",
    run=peak,
    view=view.blocks,
    plots=(view.peak_bars,),
    command=Command(several=("dtype", "unit")),
)
