"""How a result of `sweep` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Table
from gpubench.schema import ResultDict, Row


def _cells(row: Row) -> list[str]:
    job = [row["device"], row["params"]["dtype"], parts.shape(row["params"])]
    figures = [
        units.seconds(row["median_s"]),
        units.rate_cell(row["tflops"], row["params"]["dtype"], 4),
    ]
    return job + figures + parts.ceiling_cells(row)


def blocks(result: ResultDict) -> list[Block]:
    cells = list(map(_cells, result["results"]))
    names = dict.fromkeys(map(parts.device, result["results"] or [result]))
    header = ["Device", "dtype", "Size", "Time", "TFLOPS", *parts.CEILING_HEADER]
    return [
        Heading(f"Matmuls (GEMM) on {' and '.join(names)}, {parts.checked(result)}"),
        Table(header, cells, labels=2).trimmed(),
        *parts.ceiling_note(result),
        *parts.notes(result, lambda p: f"{p['dtype']} {parts.shape(p)}"),
    ]


def rate_by_size(result: ResultDict) -> charts.Panels:
    rows = parts.measured(result, "matmul")
    varied = [axis for axis in "mnk" if len({row["params"][axis] for row in rows}) > 1]
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in rows:
        p = row["params"]
        size = p[varied[0]] if len(varied) == 1 else (p["m"] * p["n"] * p["k"]) ** (1 / 3)
        lines.setdefault(f"{row['device']} {units.dtype_label(p['dtype'])}", []).append(
            (size, row["tflops"])
        )

    def paint(axes: charts.Axes) -> None:
        charts.draw_lines(axes, lines)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
        label = varied[0] if len(varied) == 1 else "size (the cube root of m n k)"
        axes.set(xlabel=label, ylabel="TFLOPS", ylim=0)

    if lines:
        yield charts.Panel("Matmuls by size", paint)
