"""kernel and timeit against CUPTI's durations, beside Triton's do_bench and CuPy's benchmark."""

import statistics
import sys

import cupy
import cupyx.profiler
import numpy as np
import peers
import torch
import triton.testing

import gpubench

SOURCE = """
extern "C" __global__ void spin(float *x, long long clocks) {
    long long end = clock64() + clocks;
    while (clock64() < end) {}
}
extern "C" __global__ void scale(float *x, long long n) {
    for (long long i = blockIdx.x * 256LL + threadIdx.x; i < n; i += gridDim.x * 256LL) {
        x[i] = 0.5f * x[i] + 1;
    }
}
"""
CASES = [("spin", clocks) for clocks in (400, 4_000, 20_000, 200_000, 2_000_000)]
CASES += [("scale", n) for n in (2**15, 2**21, 2**25, 2**28)]
# CUPTI slows a kernel of very many short blocks, as `disturbance` shows.
MOST_BLOCKS = 1024


def durations_us(call, name, before=lambda: None):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(100):
            before()
            call()
        torch.cuda.synchronize()
    return [event.device_time for event in profile.events() if event.name == name]


def cupti_us(*args):
    return statistics.median(durations_us(*args))


class Case:
    def __init__(self, name, amount, most_blocks=MOST_BLOCKS):
        self.name = name
        self.args = (cupy.ones(amount if name == "scale" else 1, "float32"), np.int64(amount))
        self.grid, self.block = (
            (min(amount // 256, most_blocks), 256) if name == "scale" else (1, 32)
        )
        raw = cupy.RawKernel(SOURCE, name)
        self.call = lambda: raw((self.grid,), (self.block,), self.args)
        self.call()

    def kernel_us(self, cache):
        result = gpubench.kernel(
            SOURCE, self.name, self.args, self.grid, self.block, cache=cache, seconds=0.2
        )
        return 1e6 * result["median_s"]

    def timeit_us(self, cache):
        result = gpubench.timeit(self.call, cache=cache, seconds=0.2)
        return 1e6 * result["median_s"]

    def replayed_us(self):
        """From one launch's start to the next in a graph, by CUDA events alone."""
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        with cupy.cuda.Stream() as stream:
            stream.begin_capture()
            for _ in range(100):
                self.call()
            graph = stream.end_capture()
            graph.launch()
            start.record()
            graph.launch()
            stop.record()
            stop.synchronize()
        return 1e3 * cupy.cuda.get_elapsed_time(start, stop) / 100

    def timers_us(self):
        return (
            *(self.kernel_us("warm"), self.kernel_us("cold")),
            *(self.timeit_us("warm"), self.timeit_us("cold")),
            1e3 * triton.testing.do_bench(self.call, return_mode="median"),
            1e6 * np.median(cupyx.profiler.benchmark(self.call, n_repeat=100).gpu_times),
        )


def events_us(call, count=100):
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()
    start.record()
    for _ in range(count):
        call()
    stop.record()
    stop.synchronize()
    return 1e3 * start.elapsed_time(stop) / count


def disturbance():
    case = Case("scale", 2**28, most_blocks=2**20)
    ours, alone = case.kernel_us("warm"), events_us(case.call)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]):
        watched = events_us(case.call)
    print(f"\n{case.grid} blocks: kernel {ours:.1f} us, CUPTI {cupti_us(case.call, 'scale'):.1f}.")
    print(f"CUDA events give {alone:.1f} us without the profiler and {watched:.1f} with it.")


def scatter(cases, replayed_us):
    """How far the reference can be trusted, from five runs of it."""
    peers.header("Kernel", "Replayed, us", "CUPTI's five medians", "Its launches, 10% to 90%")
    for case, replayed in zip(cases, replayed_us, strict=True):
        runs = [durations_us(case.call, case.name) for _ in range(5)]
        ranges = np.percentile(np.median(runs, axis=1), (0, 100)), np.percentile(runs, (10, 90))
        peers.row(case.name, f"{replayed:.2f}", *("{:.2f} to {:.2f}".format(*r) for r in ranges))


def main():
    targets = peers.Targets()
    cases = [Case(*case) for case in CASES]
    timed = [case.timers_us() for case in cases]  # first, as the profiler leaves launches slower
    longest = cases[-2:]
    replayed_us = [case.replayed_us() for case in longest]
    disturbance()
    scatter(longest, replayed_us)
    other = torch.empty(
        2 * gpubench.hardware()["gpus"][0]["l2_bytes"], dtype=torch.int8, device="cuda"
    )
    warm_names = "CUPTI, us", "`kernel`", "`timeit`", "CuPy"
    peers.header("Kernel", *warm_names, "CUPTI, cold", "`kernel`", "`timeit`", "do_bench")
    for case, times in zip(cases, timed, strict=True):
        warm, cold, function, function_cold, do_bench, cupys = times
        true = cupti_us(case.call, case.name)
        true_cold = cupti_us(case.call, case.name, other.zero_)
        shown = true, warm, function, cupys, true_cold, cold, function_cold, do_bench
        peers.row(case.name, *(f"{us:.2f}" for us in shown))
        for name, error, limit in (
            ("kernel's error", warm - true, max(0.2, true / 100)),
            ("timeit's error", function - true, 0.3),
            ("timeit's cold error", function_cold - true_cold, max(1, true_cold / 50)),
        ):
            targets.at_most(f"{name} for {case.name} of {true:.1f} us", abs(error), round(limit, 2))
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
