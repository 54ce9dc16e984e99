"""How a result of `kernel` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, joined
from gpubench.schema import Params, ResultDict

STOPS = {
    "noise": "until they were quiet",
    "time": "until time was up",
    "samples": "the most it takes",
}


def _axes(sizes: list[int]) -> str:
    return "x".join(map(str, sizes))


def variant(params: Params) -> str:
    macros = (f"{name}={value}" for name, value in sorted(params["defines"].items()))
    return joined(f"block {_axes(params['block'])}", *macros)


def time_text(result: ResultDict) -> str:
    samples = f"median of {len(result['samples_s'])}, {STOPS[result['stopped_by']]}"
    return f"{units.seconds(result['median_s'])}, {samples}"


def rate_fields(result: ResultDict) -> list[tuple[str, str | None]]:
    def share(name: str) -> str | None:
        ceiling = result["ceilings"].get(name)
        return (
            ceiling
            and f"{units.percent(ceiling['percent_of_rated'])} of {units.number(ceiling['rated'])}"
        )

    unit, level = units.rate_unit(result["params"]["dtype"]), result.get("level")
    cached = level not in (None, "memory") and f"with its data {level.replace('L2', 'in L2')}"
    return [
        (
            "Arithmetic",
            result["tflops"]
            and joined(f"{units.number(result['tflops'])} {unit}", share("arithmetic")),
        ),
        (
            "Memory",
            result["gbps"]
            and joined(f"{units.number(result['gbps'])} GB/s", share("memory"), cached),
        ),
        ("Bound by", result["bound"]),
    ]


def blocks(result: ResultDict) -> list[Block]:
    params, used = result["params"], result["resources"]
    spills = used["spill_bytes"] is not None and f"{used['spill_bytes']} B spilled"
    facts = [
        ("Time", time_text(result)),
        *rate_fields(result),
        ("Launch", f"grid {_axes(params['grid'])}, {variant(params)}, {params['cache']} cache"),
        (
            "Uses",
            joined(
                f"{used['registers']} registers",
                f"{units.size(used['shared_bytes'])} shared",
                spills,
                f"occupancy {used['occupancy']:.0%}",
            ),
        ),
        ("Check", result["check"] and "passed"),
    ]
    blocks: list[Block] = [Heading(f"{params['name']} on {parts.device(result)}")]
    if "results" in result:
        cells = [
            [
                *(variant(row["params"]), units.seconds(row["median_s"])),
                *(units.number(row[key]) for key in ("tflops", "gbps")),
                units.percent(100 * row["resources"]["occupancy"] if row["median_s"] else None),
            ]
            for row in result["results"]
        ]
        blocks.append(Table(["Variant", "Time", "TFLOPS", "GB/s", "Occupancy"], cells).trimmed())
        blocks += [
            *parts.notes(result, variant),
            Sentence(f"The best is {variant(params)}:", strong=True),
        ]
    return [*blocks, Fields(facts)]


def variant_bars(result: ResultDict) -> charts.Panels:
    rows = parts.measured(result, "kernel") if "results" in result else []
    bars = [
        charts.Bar(
            variant(row["params"]),
            time_s,
            units.seconds(time_s),
            None,
            time_s == result["median_s"],
        )
        for row in sorted(rows, key=lambda row: row["median_s"])
        if (time_s := row["median_s"])
    ]
    return charts.chart("Each variant's time", "seconds", bars, log=True)
