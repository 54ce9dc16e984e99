"""fill: the same tiny job, launched badly, plainly and well."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from gpubench import arguments, devices, ranges, units
from gpubench.analysis.findings import finding
from gpubench.arguments import MAX_ELEMENTS, MAX_REPS, Count
from gpubench.commands.fill import view
from gpubench.devices import CPU, DeviceName
from gpubench.kinds import Command, Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner

BLOCK_SIZES = {"naive": 1, "block": 256}
MAX_BLOCK_SIZE = 1024
FLUSHED_CACHES, UNKNOWN_CACHE_BYTES = 2, 2**26


def fill(
    n: Count = 10_000_000,
    *,
    block_sizes: Count | Iterable[Count] | None = None,
    cache: str = "warm",
    device: DeviceName = "auto",
    reps: Count = 10,
    threads: Count | None = None,
) -> Result:
    """Fill an array with one thread a block, 256 a block, and a tuned kernel, beside the CPU.

    Args:
        n: how many floats.
        block_sizes: more threads-per-block to try with one float a thread, such as 1:1024.
        cache: warm leaves the array where the last fill put it; cold evicts it before each fill.
        device: auto, cpu, gpu or gpu:N.
        reps: how many samples to take for each row.
        threads: CPU threads, up to the number of usable CPUs.
    """
    params: dict[str, Any] = {
        "n": arguments.count("n", n, MAX_ELEMENTS),
        "cache": arguments.choice("cache", cache, ("warm", "cold")),
        "reps": arguments.count("reps", reps, MAX_REPS),
    }
    swept = ranges.counts("block_sizes", block_sizes, MAX_BLOCK_SIZE)
    cpus = arguments.threads(threads)
    runner = Runner(devices.resolve(device), cpus)
    variants = [*BLOCK_SIZES.items(), *(("sweep", size) for size in swept), ("tuned", None)]
    with progress.show("fill"):
        rows = [_measure(runner, params, *variant) for variant in variants if runner.gpu]
        host = Runner(CPU, cpus)
        on_host = partial(_measure, host, params, "cpu", None)
        cpu = host.attempt("fill", params | {"variant": "cpu"}, on_host) if rows else on_host()
    for row in rows:
        row["speedup"] = rows[0]["median_s"] / row["median_s"]
        row["speedup_over_cpu"] = cpu["median_s"] and cpu["median_s"] / row["median_s"]
    tuned = rows[-1] if rows else {}
    result = runner.gather(
        "fill",
        params | {"block_sizes": swept or None},
        [*rows, cpu],
        speedup=tuned.get("speedup"),
        speedup_over_cpu=tuned.get("speedup_over_cpu"),
        in_l2=tuned["level"] == "L2" if rows else None,
    )
    if result["in_l2"]:
        message = (
            f"The array's {units.size(4 * params['n'])} fit in the "
            f"{units.size(runner.cache_bytes)} of L2, so it can stay there, and these are not the "
            "memory's rates."
        )
        result["findings"].append(finding("cache_resident", message, "Try a cold cache."))
    return result


def _measure(runner: Runner, params: dict[str, Any], variant: str, block: int | None) -> Result:
    cold = params["cache"] == "cold"
    flushed = FLUSHED_CACHES * (runner.cache_bytes or UNKNOWN_CACHE_BYTES) if cold else 0
    own = params | {"variant": variant, "block_size": block}
    result = runner.measure(
        "fill", own, f"{variant} fill", labels=("cache", "variant"), flush_bytes=flushed
    )
    result = runner.add_memory_ceiling(result, 4 * params["n"])
    result["level"] = "memory" if cold else result["level"]
    return result


KIND = Kind(
    "fill",
    run=fill,
    view=view.blocks,
    plots=(view.variant_bars,),
    command=Command(several=("block_sizes",)),
)
