"""transfer: copies between the host and the GPU."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from gpubench import arguments, devices
from gpubench.analysis import ceilings, memory, rate_findings
from gpubench.arguments import MAX_REPS, Count
from gpubench.commands.transfer import view
from gpubench.devices import DeviceName
from gpubench.kinds import Command, Kind
from gpubench.output import progress
from gpubench.result import Result
from gpubench.runner import Runner
from gpubench.system import gpu, limits
from gpubench.system.poller import polling

DIRECTIONS = ("to_device", "from_device", "both")
MEMORIES = ("pinned", "pageable")
DEFAULT_BYTES, SMALL_BYTES = 2**28, 4
LINK_INTERVAL_S = 0.03


def transfer(
    size: Count | None = None,
    *,
    direction: str | Sequence[str] | None = None,
    memory: str | Sequence[str] | None = None,
    device: DeviceName = "gpu",
    reps: Count = 5,
) -> Result:
    """Measure copies between the host and the GPU, and their share of the link's rate.

    Args:
        size: bytes in each direction, such as 64MiB. 256 MiB by default, or what fits.
        direction: one or several of to_device, from_device and both. All by default.
        memory: the host's: pinned, pageable, or both by default.
        device: gpu or gpu:N.
        reps: how many samples to take for each row.
    """
    asked = None if size is None else arguments.size("size", size)
    directions = arguments.choices("direction", direction, DIRECTIONS)
    memories = arguments.choices("memory", memory, MEMORIES)
    samples = arguments.count("reps", reps, MAX_REPS)
    runner = Runner(devices.resolve_gpu(device, "transfer"))
    with progress.show("transfer"):
        return measure_transfers(runner, asked, directions, memories, samples)


def measure_transfers(
    runner: Runner, size: int | None, directions: Sequence[str], memories: Sequence[str], reps: int
) -> Result:
    assert runner.gpu
    room = min(runner.free_bytes(), limits.free_memory_bytes() or float("inf"))
    size = size or max(SMALL_BYTES, int(min(DEFAULT_BYTES, room / 8)))
    card = gpu.card(runner.gpu["index"])
    readings: list[dict[str, Any]] = []
    with polling(lambda: readings.append(gpu.link_now(card)), LINK_INTERVAL_S):
        rows = [_copy(runner, d, m, size, reps) for m in memories for d in directions]
    if all(row["status"] != "ok" for row in rows):
        _measure(runner, rows[0]["params"])  # nothing fitted, so this raises the reason
    link = _judge(runner, rows, readings)
    small = [
        _copy(runner, direction, memories[0], SMALL_BYTES, reps, op="latency")
        for direction in directions
        if direction != "both"
    ]
    params = {"size": size, "direction": list(directions), "memory": list(memories), "reps": reps}
    return runner.gather("transfer", params, rows + small, link=link)


def _copy(
    runner: Runner, direction: str, kind: str, size: int, reps: int, op: str = "bandwidth"
) -> Result:
    n = (size + 3) // 4
    params = {"op": op, "direction": direction, "memory": kind, "size": 4 * n, "n": n, "reps": reps}
    return runner.attempt("transfer", params, partial(_measure, runner, params))


def _measure(runner: Runner, params: dict[str, Any]) -> Result:
    return runner.measure(
        "transfer", params, f"{params['memory']} {params['direction']}", labels=("op", "size")
    )


def _judge(
    runner: Runner, rows: list[Result], readings: list[dict[str, Any]]
) -> dict[str, Any] | None:
    """Gives the rows their ceilings, and returns the link if it is what carried them."""
    assert runner.gpu
    seen = memory.busiest_link(readings)
    line = seen and memory.line_gbps(seen["generation"], seen["width"])
    ways = [(row, 2 if row["params"]["direction"] == "both" else 1) for row in rows if row["gbps"]]
    # A GH200 reports a PCIe link too, though its data goes over NVLink.
    if (
        runner.gpu["integrated"]
        or not seen
        or not line
        or any(r["gbps"] > w * line for r, w in ways)
    ):
        return None
    link = (runner.gpu["pcie"] or {}) | dict(seen) | {"gbps": line}
    for row, count in ways:
        row["ceiling"] = ceilings.ceiling(row["gbps"], count * line, None)
        row["findings"] += rate_findings.for_transfer(row, link)
    return link


KIND = Kind(
    "transfer",
    run=transfer,
    view=view.blocks,
    plots=(view.copy_bars,),
    command=Command(several=("size", "direction", "memory")),
)
