"""How a result of `peak` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict, Row

UNIT_NAMES = {"cuda_core": "CUDA cores", "tensor_core": "tensor cores", "gemm": "best product"}


def _peak_row(row: Row, first: bool) -> list[str]:
    params = row["params"]
    if row["status"] != "ok":
        what = ""
    elif params["unit"] == "gemm":
        what = parts.shape(params) + "*" * (params.get("kernel", "cublas") != "cublas")
    else:
        what = row["algorithm"]["name"].split()[0]
    rate = (">=" if row.get("lower_bound") else "") + units.number(row["tflops"], 4)
    label = params["dtype"] if first else ""
    return [label, UNIT_NAMES[params["unit"]], what, rate, *parts.ceiling_cells(row)]


def blocks(result: ResultDict) -> list[Block]:
    rows = result["results"]
    dtypes = [row["params"]["dtype"] for row in rows]
    cells = [_peak_row(row, dtypes.index(dtypes[i]) == i) for i, row in enumerate(rows)]
    blocks: list[Block] = [
        Heading(f"Peak rates of {parts.device(result)}, in bursts, answers checked"),
        Table(
            ["dtype", "Unit", "With", "TFLOPS", *parts.CEILING_HEADER], cells, labels=3
        ).trimmed(),
        *parts.ceiling_note(result),
    ]
    if own := sorted({row["params"].get("kernel", "cublas") for row in rows} - {"cublas"}):
        blocks.append(Sentence(f"* gpubench's own {' or '.join(own)} kernel beat cuBLAS."))
    if any(row.get("lower_bound") for row in rows):
        note = ">= marks a lower bound: this build lacks the card's fastest instruction."
        blocks.append(Sentence(note))
    return blocks + parts.notes(result, lambda p: f"{p['dtype']} {UNIT_NAMES[p['unit']]}")


def peak_bars(result: ResultDict) -> charts.Panels:
    bars = [
        charts.rate_bar(f"{p['dtype']} {UNIT_NAMES[p['unit']]}", row, "tflops", p["unit"] == "gemm")
        for row in parts.measured(result, "peak")
        if (p := row["params"])
    ]
    return charts.chart("Peaks against the ratings", "TFLOPS; grey is the rating", bars)
