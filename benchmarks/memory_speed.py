"""Memory and transfers beside PyTorch and NumPy, alternating in one run, and commands' times."""

import argparse
import statistics
import subprocess
import sys
import time

import numpy as np
import peers
import torch

import gpubench

SHARES = {"read": 96, "write": 97.5, "copy": 90.5, "triad": 92.5, "dot": None}
COMMANDS = ("bandwidth", "transfer", "latency", "fill", "vector-add", "roofline", "breakeven")


def torch_gbps(op, row):
    """On arrays of the same size. Its write is a constant, which is all that it has."""
    a, b, c = (torch.rand(row["params"]["n"], device="cuda") for _ in range(3))
    calls = {
        "read": a.sum,
        "write": lambda: c.fill_(1.5),
        "copy": lambda: c.copy_(a),
        "triad": lambda: torch.add(a, b, alpha=3, out=c),
        "dot": lambda: torch.dot(a, b),
    }
    return row["bytes"] / peers.burst_s(calls[op], runs=1) / 1e9


def device_memory(targets, rounds):
    peers.header("Op", "gpubench, GB/s", "Of theoretical", "PyTorch", "Ratio", "Geometry")
    for op, least in SHARES.items():
        runs = []
        for _ in range(rounds):
            (row,) = gpubench.bandwidth(op, device="gpu")["results"]
            runs.append((row["gbps"], row["ceiling"]["percent_of_rated"], torch_gbps(op, row)))
            torch.cuda.empty_cache()
        ours, share, theirs = map(statistics.median, zip(*runs, strict=True))
        shape = [
            row["algorithm"][key] for key in ("block_size", "bytes_per_thread", "padding_bytes")
        ]
        peers.row(
            op, f"{ours:.0f}", f"{share:.2f}%", f"{theirs:.0f}", f"{ours / theirs:.4f}", shape
        )
        if least:
            targets.at_least(f"{op}, percent of theoretical", share, least)
            targets.at_least(f"{op} against PyTorch", ours / theirs, 1.025 if op == "read" else 1)


def transfers(targets, rounds):
    peers.header("Pinned", "gpubench, GB/s", "PyTorch", "Ratio")
    # A pinned buffer's rate depends by several percent on where it lies, so each round has its own.
    hosts = [torch.rand(2**26).pin_memory() for _ in range(3 * rounds)]
    card = hosts[0].cuda()
    for direction in ("to_device", "from_device"):
        runs = []
        for host in hosts:
            to, source = (card, host) if direction == "to_device" else (host, card)
            row = gpubench.transfer(direction=direction, memory="pinned")["results"][0]
            time_s = peers.burst_s(lambda: to.copy_(source, non_blocking=True), runs=1)  # noqa: B023
            runs.append((row["gbps"], host.nbytes / time_s / 1e9))
        ours, theirs = map(statistics.median, zip(*runs, strict=True))
        peers.row(direction, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.3f}")
        targets.at_least(f"pinned {direction} against PyTorch", ours / theirs, 0.99)


def cpu_triad(targets):
    """NumPy has no fused triad, so it gets the easier a + b, which moves the same bytes."""
    (row,) = gpubench.bandwidth("triad", device="cpu")["results"]
    a, b, c = np.ones((3, row["params"]["n"]), np.float32)
    times_s = []
    for _ in range(5):
        started = time.perf_counter()
        np.add(a, b, out=c)
        times_s.append(time.perf_counter() - started)
    theirs = row["bytes"] / statistics.median(times_s) / 1e9
    name = f"CPU triad, {row['gbps']:.1f} GB/s, against NumPy's {theirs:.1f}"
    targets.at_least(name, row["gbps"] / theirs, 1)


def commands(targets):
    for words in (*COMMANDS, "breakeven matmul"):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "gpubench", *words.split()], check=True)
        limit_s = 15 if "breakeven" in words else 5
        targets.at_most(f"seconds for {words}", time.perf_counter() - started, limit_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    targets = peers.Targets()
    commands(targets)
    device_memory(targets, rounds)
    transfers(targets, rounds)
    targets.at_least("tuned fill against naive", gpubench.fill(device="gpu")["speedup"], 300)
    cpu_triad(targets)
    return targets.report()


if __name__ == "__main__":
    sys.exit(main())
