"""How a result of `compare` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict


def blocks(result: ResultDict) -> list[Block]:
    params = result["params"]
    rows = [
        [
            side["device"],
            side["device_name"] or "unknown model",
            side["params"]["dtype"],
            units.number(side["total_s"]),
            units.number(side["tflops"]),
        ]
        for side in result["results"]
    ]
    blocks: list[Block] = [
        Heading(
            f"Matrix product of size {parts.shape(params)}, {params['reps']} times, answers checked"
        ),
        Table(["Device", "Model", "dtype", "Total s", "TFLOPS"], rows, labels=3),
    ]
    if result["speedup"] is None:
        return [*blocks, Sentence(f"No GPU to compare with: {result['device_reason']}.")]
    transfer = units.seconds(result["results"][1]["transfer_s"])
    return [
        *blocks,
        Sentence(
            f"The GPU is {units.speed_ratio(result['speedup'])} than the CPU "
            f"on {params['threads']} threads.",
            strong=True,
        ),
        Sentence(
            f"With transfers ({transfer} to copy each product in and out), it is "
            f"{units.speed_ratio(result['speedup_with_transfers'])}."
        ),
    ]


def rate_bars(result: ResultDict) -> charts.Panels:
    rows = parts.measured(result, "matmul")
    bars = [
        charts.rate_bar(f"{row['device']} {row['params']['dtype']}", row, "tflops") for row in rows
    ]
    return charts.chart("Matrix products", "TFLOPS", bars)
