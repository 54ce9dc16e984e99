"""How a result of `ladder` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict

TECHNIQUES = {
    "naive": "a thread for each result",
    "coalesced": "neighbouring loads",
    "tiled": "shared memory",
    "register": "register tiles",
    "mma": "tensor cores",
    "wgmma": "TMA and wgmma",
    "cublas": "",
}


def blocks(result: ResultDict) -> list[Block]:
    cells = [
        [
            *(row["params"]["kernel"], row["params"]["dtype"], TECHNIQUES[row["params"]["kernel"]]),
            *(units.number(row["tflops"]), units.times(row["gain"])),
            units.percent(row["of_cublas"] and 100 * row["of_cublas"]),
            units.percent((row["ceiling"] or {}).get("percent_at_clock")),
        ]
        for row in result["results"]
    ]
    return [
        Heading(
            f"Kernels at size {parts.shape(result['params'])} on {parts.device(result)}, checked"
        ),
        Table(
            ["Kernel", "dtype", "Adds", "TFLOPS", "Gain", "cuBLAS", "Ceiling"], cells, 3
        ).trimmed(),
        Sentence(
            "The shares are of cuBLAS's first choice, and of the ceiling at the measured clock."
        ),
        *parts.notes(result, lambda p: f"{p['kernel']} in {p['dtype']}"),
    ]


def kernel_bars(result: ResultDict) -> charts.Panels:
    bars = [
        charts.rate_bar(f"{p['kernel']}, {p['dtype']}", row, "tflops", p["kernel"] == "cublas")
        for row in parts.measured(result, "matmul")
        if (p := row["params"])
    ]
    return charts.chart("From naive to fast", "TFLOPS; grey is the rating", bars, log=True)
