"""The findings, the verdict and the ladder of a whole result, live or saved."""

from typing import Any

from gpubench.analysis import diagnosis, evidence, findings, gap, machine_findings
from gpubench.analysis.ceilings import GEMM
from gpubench.analysis.findings import NORMAL, VERDICTS
from gpubench.schema import Finding, ResultDict, Row, Values

JUDGED = ("matmul", "peak", "sustain")
ABOUT_ONE_PRODUCT = {
    "small_problem",
    "misaligned_shape",
    "half_rate",
    "no_tensor_cores",
    "unexplained",
}
"""In a suite, gpubench chose the shapes and dtypes itself, so these are nothing to act on."""


def conclusions(result: ResultDict) -> dict[str, Any]:
    system = result.get("system") or {}
    rows = [
        row
        for row in result.get("results", [result])
        if row["benchmark"] in JUDGED and row["tflops"] and row["device"] != "cpu"
    ]
    known = [evidence.of_measurement(row, system) for row in rows]
    # A sustained load's readings supersede what bursts let one guess of the clock.
    steady = [e for e in known if not e.burst]
    found = list(result["findings"])
    in_suite = result["benchmark"] in ("checkup", "peak")
    has_loop = any(e.unit != GEMM and e.should_reach_ceiling and e.share for e in known)
    for e in steady + [e for e in known if e.burst]:
        skipped = {"power_cap", "low_clock"} if steady and e.burst else set()
        if in_suite and e.burst and e.unit == GEMM:
            # Where the library is weak in a dtype, the bare loop still tells if the card is shared.
            skipped |= ABOUT_ONE_PRODUCT | ({"shared_gpu"} if has_loop else set())
        if result["params"].get("kernel", "cublas") != "cublas":  # a low rung is slow by design
            skipped |= {*ABOUT_ONE_PRODUCT, "shared_gpu"}
        found += [each for each in diagnosis.diagnose(e) if each["code"] not in skipped]
    found = findings.gravest_first(found + _about_machine(result, system))
    if any(each["code"] == "shared_gpu" for each in found):
        found = [each for each in found if each["code"] not in ("noisy_samples", "unexplained")]

    verdict = diagnosis.verdict(found, known)
    if not known and (
        result.get("verdict") == NORMAL
        or any(row.get("ceiling") for row in result.get("results", []))
    ):
        verdict = max((NORMAL, *(each["severity"] for each in found)), key=VERDICTS.index)
    main = steady or known if len(known) == 1 or steady else []
    return {
        "findings": found,
        "verdict": verdict,
        "ladder": _ladder(main[0], rows) if main else result.get("ladder", []),
    }


def _about_machine(result: ResultDict, system: Values) -> list[Finding]:
    device = result.get("device") or "cpu"
    found = [] if device == "cpu" else machine_findings.for_gpu(system["gpus"][int(device[4:])])
    used_cpu = any(row.get("device") == "cpu" for row in result.get("results", [result]))
    return found + (machine_findings.for_cpu(system["cpu"]) if used_cpu else [])


def _ladder(main: evidence.Evidence, rows: list[Row]) -> list[gap.Step]:
    peaks = {
        row["params"]["unit"]: row
        for row in rows
        if row["benchmark"] == "peak"
        and row["params"]["dtype"] == main.dtype
        and not row["lower_bound"]
    }
    unit = main.ceiling["unit"] if main.ceiling else None
    return gap.steps(main, peaks.get(unit), peaks.get(GEMM))
