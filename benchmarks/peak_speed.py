"""peak against its ceilings, and its best bf16 matmul beside PyTorch's, alternating in one run."""

import argparse
import statistics
import sys
import time

import peers

import gpubench

JUDGED = ("fp64", "fp32", "tf32", "fp16", "fp16_acc16", "bf16", "fp8", "int8")


def ceilings(targets):
    started = time.perf_counter()
    result = gpubench.peak(device="gpu")
    targets.at_most("seconds for all of peak()", time.perf_counter() - started, 20)
    print(result)
    shares = [
        row["ceiling"]["percent_at_clock"]
        for row in result["results"]
        if row["params"]["unit"] != "gemm" and row["params"]["dtype"] in JUDGED
    ]
    targets.at_least("lowest percent of a ceiling", min(shares), 99)
    targets.at_most("highest percent of a ceiling", max(shares), 100.5)


def sparse_ceilings(targets):
    result = gpubench.peak(unit="sparse_tensor_core", device="gpu")
    print(result)
    measured = [row for row in result["results"] if row["status"] == "ok"]
    if shares := [row["ceiling"]["percent_at_clock"] for row in measured]:
        targets.at_least("lowest percent of a sparse ceiling", min(shares), 99)
        targets.at_most("highest percent of a sparse ceiling", max(shares), 100.5)


def best_matmul(targets, rounds):
    peers.header("Shape", "Layout", "gpubench", "PyTorch at 8192", "Ratio", "Seconds")
    call = peers.matmul(8192, "bf16")
    ratios, times_s = [], []
    for _ in range(rounds):
        started = time.perf_counter()
        (ours,) = gpubench.peak("bf16", unit="gemm", device="gpu")["results"]
        times_s.append(time.perf_counter() - started)
        theirs = 2 * 8192**3 / peers.burst_s(call, runs=1) / 1e12
        ratios.append(ours["tflops"] / theirs)
        peers.row(
            *(ours["params"]["size"], ours["params"]["layout"], f"{ours['tflops']:.1f}"),
            *(f"{theirs:.1f}", f"{ratios[-1]:.3f}", f"{times_s[-1]:.2f}"),
        )
    targets.at_least("best bf16 matmul against PyTorch", statistics.median(ratios), 1.04)
    targets.at_most("seconds to find it", max(times_s), 3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    targets = peers.Targets()
    ceilings(targets)
    sparse_ceilings(targets)
    best_matmul(targets, rounds)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
