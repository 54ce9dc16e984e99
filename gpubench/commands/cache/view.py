"""How a result of `cache` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict, Row, Values

HEADER = ["GB/s", "Of ceiling", "Cycles", "Latency"]


def _level_cells(level: Values) -> list[str]:
    rate = [units.number(level["gbps"], 4), units.percent(level["percent"])]
    latency = [units.number(level["cycles"]), units.seconds(level["median_s"])]
    return [level["level"], units.size(level["size_bytes"]), *rate, *latency]


def _by_size(result: ResultDict) -> Table:
    """One line for the bandwidth and the latency of each working set."""
    lines: dict[tuple[str, float], dict[str, Row]] = {}
    for row in parts.measured(result, "cache"):
        params = row["params"]
        lines.setdefault((params["level"], params["size"]), {})[params["op"]] = row
    cells = []
    for (level, size), ops in lines.items():
        reads, chase = ops.get("bandwidth", {}), ops.get("latency", {})
        share = parts.share(reads, "percent_of_rated" if level == "memory" else "percent_at_clock")
        latency = [units.number(chase.get("cycles")), units.seconds(chase.get("median_s"))]
        cells.append([level, units.size(size), units.number(reads.get("gbps"), 4), share, *latency])
    return Table(["Data in", "Working set", *HEADER], cells).trimmed()


def blocks(result: ResultDict) -> list[Block]:
    sizes = "A size found is the largest working set before the latency steps up"
    ceilings = (
        "The ceiling of shared memory and L1 is SMs x the measured clock x bytes per clock, "
        "and that of memory is the theoretical bandwidth."
    )
    return [
        Heading(f"Caches of {parts.device(result)}, answers checked"),
        _by_size(result),
        Table(["Level", "Size found", *HEADER], [*map(_level_cells, result["levels"])]).trimmed(),
        Sentence(f"{sizes}; the card reports {units.size(result['cache_bytes'])} of L2."),
        *([Sentence(ceilings)] if any(row["ceiling"] for row in result["results"]) else []),
    ]


def steps(result: ResultDict) -> charts.Panels:
    def lines(key: str) -> dict[str, list[tuple[float, float]]]:
        found: dict[str, list[tuple[float, float]]] = {}
        for row in filter(lambda row: row.get(key), parts.measured(result, "cache")):
            found.setdefault(row["params"]["level"], []).append((row["params"]["size"], row[key]))
        # Shared memory's one point is drawn last, or L1's would hide it.
        return dict(sorted(found.items(), key=lambda line: line[0] == "shared"))

    strips = {"bandwidth, GB/s": lines("gbps"), "latency, cycles": lines("cycles")}
    strips = {label: found for label, found in strips.items() if found}

    def paint(*all_axes: charts.Axes) -> None:
        for axes, (label, found) in zip(all_axes, strips.items(), strict=True):
            charts.draw_lines(axes, found)
            for level in result["levels"]:
                name = charts.text(f"{level['level']} to {units.size(level['size_bytes'])}")
                charts.mark(axes, name, x=level["size_bytes"])
            axes.set(ylabel=label, ylim=0)
        all_axes[-1].set_xlabel("working set, bytes")

    if strips:
        yield charts.Panel("From the SM to memory", paint, 5.0, len(strips))
