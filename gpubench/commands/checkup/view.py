"""How a result of `checkup` is shown."""

from gpubench import units
from gpubench.commands.bandwidth.view import op_bars
from gpubench.commands.compare.view import rate_bars
from gpubench.commands.latency.view import SHORT_COSTS
from gpubench.commands.peak.view import peak_bars
from gpubench.commands.sustain.view import timeline
from gpubench.output import charts, parts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, joined
from gpubench.schema import ResultDict, Row, Values

WAYS = {"to_device": "in", "from_device": "out", "both": "both ways"}
STEPS = {
    "sparse headline": "sparse",
    "dense rating": "dense",
    "ceiling at the clock": "at the clock",
    "instruction peak": "loop",
    "best product": "best",
    "this product": "sustained",
}


def _share(row: Row, key: str) -> str:
    return units.percent((row.get("ceiling") or {}).get(key))


def _peaks(result: ResultDict) -> list[Block]:
    by_dtype: dict[str, list[Values]] = {}
    for row in parts.measured(result, "peak"):
        by_dtype.setdefault(row["params"]["dtype"], []).append(row)
    cells = []
    for dtype, rows in by_dtype.items():
        loops = [row for row in rows if row["params"]["unit"] != "gemm"]
        loop = max(loops, key=lambda row: row["tflops"], default={})
        best = next((row for row in rows if row["params"]["unit"] == "gemm"), {})
        rated = ((best or loop).get("ceiling") or {}).get("rated")
        cells.append(
            [
                *(dtype, units.number(rated)),
                (">=" if loop.get("lower_bound") else "") + units.number(loop.get("tflops")),
                *(_share(loop, "percent_at_clock"), units.number(best.get("tflops"))),
                _share(best, "percent_of_rated"),
            ]
        )
    header = ["TFLOPS", "Rated", "Bare loop", "Of ceiling", "Best product", "Of rated"]
    return [Table(header, cells).trimmed()] if cells else []


def _cpu(result: ResultDict) -> str:
    rows = [row for row in parts.measured(result, "matmul") if row["device"] == "cpu"]
    rates = joined(*(f"{units.number(r['tflops'])} TFLOPS in {r['params']['dtype']}" for r in rows))
    if not rows:
        return ""
    speedup = result["speedup"] and f"the GPU is {units.speed_ratio(result['speedup'])}"
    return joined(f"{rates} on {rows[0]['params']['threads']} threads", speedup, separator="; ")


def _memory(result: ResultDict) -> str:
    return joined(
        *(
            joined(
                f"{row['params']['op']} {units.number(row['gbps'])} GB/s",
                row["ceiling"] and f"({_share(row, 'percent_of_rated')})",
                separator=" ",
            )
            for row in parts.measured(result, "bandwidth")
        )
    )


def _copies(result: ResultDict, memory: str) -> str:
    rows = [row for row in parts.measured(result, "transfer") if row["params"]["op"] == "bandwidth"]
    link = memory == "pinned" and result["link"]
    return joined(
        *(
            f"{units.number(row['gbps'])} GB/s {WAYS[row['params']['direction']]}"
            for row in rows
            if row["params"]["memory"] == memory
        ),
        link and f"on PCIe Gen{link['generation']} x{link['width']}",
    )


def _sustained(result: ResultDict) -> str:
    return joined(
        *(
            joined(
                f"{units.number(row['settled_tflops'])} in {row['params']['dtype']} after "
                f"{row['elapsed_s']:.0f} s",
                parts.readings(
                    (row["telemetry"] or {})
                    | {"clock_mhz": row["settled_clock_mhz"], "reasons": None}
                ),
                separator=": ",
            )
            for row in parts.measured(result, "sustain")
        )
    )


def _machine(result: ResultDict) -> str:
    system = result["system"]
    cuda = system["cuda"] or {}
    driver = cuda.get("driver") and f"driver {cuda['driver']}"
    model = result["device"] != "cpu" and system["cpu"]["model"]
    return joined(model, driver, f"gpubench {system['versions']['gpubench']}")


def blocks(result: ResultDict) -> list[Block]:
    gap = " -> ".join(f"{units.number(s['tflops'])} {STEPS[s['step']]}" for s in result["ladder"])
    facts = [
        ("CPU", _cpu(result)),
        ("Memory", _memory(result)),
        ("Copies", _copies(result, "pinned")),
        ("Pageable", _copies(result, "pageable")),
        *(
            (SHORT_COSTS[row["params"]["op"]], units.seconds(row["median_s"]))
            for row in parts.measured(result, "latency")
            if row["params"]["op"] in SHORT_COSTS
        ),
        ("Sustained", _sustained(result)),
        ("The gap", "" if result["params"]["full"] else gap),
    ]
    quiet = {**result, "device_reason": None, "interrupted": False}  # findings say those
    return [
        Heading(f"Check-up of {parts.device(result)}"),
        Sentence(_machine(result)),
        *_peaks(result),
        Fields(facts),
        *(parts.gap(result) if result["params"]["full"] else []),
        *parts.notes(
            quiet,
            lambda p: (
                joined(
                    p.get("dtype"), p.get("unit"), p.get("op"), p.get("direction"), separator=" "
                )
                or "A part"
            ),
        ),
        parts.verdict(result),
    ]


def panels(result: ResultDict) -> charts.Panels:
    on_cpu = result["device"] == "cpu"
    for plot in (rate_bars, op_bars) if on_cpu else (peak_bars, timeline, charts.gap, op_bars):
        yield from plot(result)
