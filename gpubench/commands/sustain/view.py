"""How a result of `sustain` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Fields, Heading, joined
from gpubench.schema import ResultDict

CAUSES = {
    "power_cap": "power",
    "power_brake": "the power brake",
    "thermal": "heat",
    "on_battery": "the battery",
    "shared_gpu": "another process",
    "low_clock": "a low clock",
}


def blocks(result: ResultDict) -> list[Block]:
    dtype = result["params"]["dtype"]
    heading = Heading(f"Sustained {dtype} products on {parts.device(result)}")
    if not result["tflops"]:
        return [heading, parts.verdict(result)]

    def rate(name: str) -> str:
        clock_mhz = result[f"{name}_clock_mhz"]
        figure = f"{units.number(result[f'{name}_tflops'])} {units.rate_unit(dtype)}"
        return joined(figure, clock_mhz and f"at {clock_mhz:.0f} MHz", separator=" ")

    fell_at_s, cause = result["fell_at_s"], CAUSES.get(result["fell_because"], "an unknown cause")
    telemetry = result["telemetry"] or {}
    efficiency = (
        result["gflops_per_watt"] and f"{units.number(result['gflops_per_watt'])} GFLOPS a watt"
    )
    facts = [
        ("Burst", rate("burst")),
        (
            "Settled" if result["settled"] else "Last",
            joined(rate("settled"), not result["settled"] and "not yet settled"),
        ),
        ("Fall", fell_at_s and f"after {units.seconds(fell_at_s)}, from {cause}"),
        ("Card", joined(parts.readings(telemetry | {"clock_mhz": None}), efficiency)),
        (
            "Checked",
            f"{result['products']:,} products in {units.seconds(result['elapsed_s'])}, over "
            f"{units.size(result['tested_bytes'])} of memory, with no wrong value",
        ),
    ]
    return [heading, Fields(facts), *parts.gap(result), parts.verdict(result)]


def timeline(result: ResultDict) -> charts.Panels:
    load = next(iter(parts.measured(result, "sustain")), result)
    keys = {"MHz": "clock_mhz", "W": "power_w", "\N{DEGREE SIGN}C": "temp_c"}
    strips = {
        unit: [(r["t_s"], r[key]) for r in load.get("readings", []) if r[key] is not None]
        for unit, key in keys.items()
    }
    if "times_s" in load:
        times_s = [0, *load["times_s"]]
        rates = [load["burst_tflops"], *(load["flops"] / s / 1e12 for s in load["samples_s"])]
        clocks = [load["burst_clock_mhz"], *load.get("clock_samples_mhz", [])]
        strips = {"TFLOPS": list(zip(times_s, rates, strict=True))} | strips
        strips["MHz"] = [(t, mhz) for t, mhz in zip(times_s, clocks, strict=False) if mhz]
    strips = {unit: points for unit, points in strips.items() if points}

    def paint(*all_axes: charts.Axes) -> None:
        for axes, (unit, points) in zip(all_axes, strips.items(), strict=True):
            axes.plot(
                *zip(*points, strict=True), color=charts.ORANGE if unit == "TFLOPS" else charts.BLUE
            )
            axes.set(ylabel=unit, ylim=(0, 1.15 * max(value for _, value in points)))
        all_axes[-1].set_xlabel("seconds")

    if strips:
        yield charts.Panel("Under sustained load", paint, 0.8 + 0.75 * len(strips), len(strips))
