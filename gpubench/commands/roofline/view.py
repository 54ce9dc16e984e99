"""How a result of `roofline` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    roofs, ridge, dtype = result["roofs"], result["ridge_flops_per_byte"], result["params"]["dtype"]
    unit = units.rate_unit(dtype)
    cells = [
        [
            "memory" if row["flops_per_byte"] < ridge else "arithmetic",
            *(f"{row['flops_per_byte']:g}", units.number(row["tflops"]), units.number(row["gbps"])),
            units.percent(100 * max(row["tflops"] / roofs["tflops"], row["gbps"] / roofs["gbps"])),
        ]
        for row in result["results"]
    ]
    return [
        Heading(f"Roofline of {parts.device(result)} in {dtype}, answers checked"),
        Table(["Bound by", "Per byte", unit, "GB/s", "Of its roof"], cells),
        Sentence(
            f"The measured roofs are {roofs['gbps']:.0f} GB/s and {units.number(roofs['tflops'])} "
            f"{unit}. They meet at {units.number(ridge)} operations per byte.",
            strong=True,
        ),
    ]


def roofs_and_points(result: ResultDict) -> charts.Panels:
    points = [(row["flops_per_byte"], row["tflops"]) for row in result["results"]]
    roofs, ridge = result["roofs"], result["ridge_flops_per_byte"]

    def paint(axes: charts.Axes) -> None:
        corners = sorted((points[0][0], ridge, points[-1][0]))
        heights = [min(roofs["tflops"], x * roofs["gbps"] / 1e3) for x in corners]
        axes.plot(corners, heights, color=charts.ORANGE, label="the measured roofs")
        charts.draw_lines(axes, {"the kernel": points})
        charts.mark(axes, f"the ridge, {ridge:.3g}", x=ridge)
        axes.set(xlabel="operations per byte", ylabel="TFLOPS", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelleft=False)

    yield charts.Panel(f"Roofline in {result['params']['dtype']}", paint)
