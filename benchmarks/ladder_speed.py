"""gpubench's own kernels against cuBLAS's first choice and its best, alternating in one run."""

import argparse
import statistics
import sys

import peers

import gpubench
from gpubench import devices, units
from gpubench.commands.matmul.measure import matmul_params, measure_matmul
from gpubench.runner import Runner

OTHER_SHAPES = (
    (6144,) * 3,
    (10000,) * 3,
    (16384,) * 3,
    (8192, 2048, 4096),
    (4096, 16384, 2048),
    (5000, 7000, 3000),
)


def burst(runner, shape, dtype, kernel, tune=False):
    """Every burst follows the same rest."""
    params = matmul_params(shape, 10, dtype, kernel=kernel, tune=tune)
    return measure_matmul(runner, params, rest_s=0 if tune else 0.25)


def race(runner, kernel, dtype, shape, rounds, tuned=False):
    runs = [
        [burst(runner, shape, dtype, name) for name in (kernel, "cublas")] for _ in range(rounds)
    ]
    ours, theirs = (statistics.median(run[side]["tflops"] for run in runs) for side in (0, 1))
    best = (
        statistics.median(burst(runner, shape, dtype, "cublas", True)["tflops"] for _ in range(3))
        if tuned
        else None
    )
    last = runs[-1][0]
    peers.row(
        *(kernel, dtype, units.shape_text(shape), f"{ours:.1f}"),
        f"{last['ceiling']['percent_at_clock']:.1f}% at {last['clock_mhz']:.0f} MHz",
        *(f"{theirs:.1f}", f"{ours / theirs:.3f}", f"{ours / best:.3f}" if best else ""),
    )
    return ours, ours / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    targets, runner = peers.Targets(), Runner(devices.resolve("gpu"))
    print(gpubench.ladder())
    peers.header(
        "Kernel", "dtype", "Size", "TFLOPS", "Of the ceiling", "cuBLAS", "Ratio", "To tuned cuBLAS"
    )
    for size in (4096, 8192):
        ratio = race(runner, "wgmma", "bf16", (size,) * 3, rounds, tuned=True)[1]
        targets.at_least(f"wgmma at {size}", ratio, 1.02)
    others = [race(runner, "wgmma", "bf16", shape, rounds)[1] for shape in OTHER_SHAPES]
    targets.at_least("wgmma on its worst other shape", min(others), 0.97)
    targets.at_least("mma, TFLOPS", race(runner, "mma", "fp16", (8192,) * 3, rounds)[0], 450)
    targets.at_least(
        "register at 8192", race(runner, "register", "fp32", (8192,) * 3, rounds)[1], 0.9
    )
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
