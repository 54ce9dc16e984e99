"""What `kernel` and `timeit` share: the user's count of the work, and judging its rates."""

from typing import Any

from gpubench import arguments
from gpubench.analysis import code_findings
from gpubench.commands.peak import ALL_DTYPES
from gpubench.result import Result
from gpubench.runner import Runner

MAX_SAMPLES = 100_000
LONGEST_S, MOST_WORK = 3600, 1e24


def read_params(
    flops: object, bytes: object, dtype: object, noise: object, seconds: object
) -> dict[str, Any]:
    return {
        "flops": None if flops is None else arguments.quantity("flops", flops, "flops?", MOST_WORK),
        "bytes": None if bytes is None else arguments.size("bytes", bytes),
        "dtype": arguments.dtype(dtype, ALL_DTYPES),
        "noise": arguments.share("noise", noise),
        "seconds": arguments.duration("seconds", seconds, LONGEST_S),
    }


def judge(runner: Runner, result: Result, unit: str, cold: bool = False) -> None:
    """`ceiling` is that of the resource which the work uses more of."""
    ceilings = {}
    if result["tflops"]:
        ceilings["arithmetic"] = runner.add_ceiling(result, unit)["ceiling"]
    if result["gbps"]:
        runner.add_memory_ceiling(result, result["bytes"])
        ceilings["memory"] = runner.memory_ceiling(result) if cold else result["ceiling"]
        result["level"] = "memory" if cold else result["level"]
    shares = {name: ceiling["percent_of_rated"] for name, ceiling in ceilings.items() if ceiling}
    larger = max(shares, key=shares.__getitem__, default=None)
    result["ceilings"], result["ceiling"] = ceilings, larger and ceilings[larger]
    # With one count alone, only a rate near its ceiling shows which it is.
    result["bound"] = larger if larger and (len(shares) == 2 or shares[larger] >= 50) else None
    result["findings"] = code_findings.for_counts(result["findings"])
    result["params"]["reps"] = len(result["samples_s"])
