"""cache against its targets, which are those of an H100 SXM."""

import sys
import time

import peers

import gpubench

MIB = 2**20
CYCLES = {32 * 1024: 32, 8 * MIB: 284, 40 * MIB: 529, 256 * MIB: 687}
"""What a plain pointer chase took on that card, by the size of its working set."""


def main():
    targets = peers.Targets()
    started = time.perf_counter()
    result = gpubench.cache()
    targets.at_most("seconds for all of cache()", time.perf_counter() - started, 10)
    print(result)
    levels = {level["level"]: level for level in result["levels"]}
    for name in ("shared", "L1"):
        targets.at_least(f"{name}, percent of the ceiling", levels[name]["percent"] or 0, 95)
    targets.at_least("L2, GB/s", levels["L2"]["gbps"], 8000)
    cycles = {
        row["params"]["size"]: row["cycles"]
        for row in result["results"]
        if row["params"]["op"] == "latency" and row["params"]["level"] != "shared"
    }
    for size, usual in CYCLES.items():
        off = 100 * abs(cycles.get(size, 0) / usual - 1)
        targets.at_most(f"latency at {size / MIB:g} MiB, percent off {usual} cycles", off, 10)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
