"""How a result of `compare` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict, Row


def _cells(row: Row) -> list[str]:
    figures = units.number(row["total_s"]), units.rate_cell(row["tflops"], row["params"]["dtype"])
    return [row["device"], row["device_name"] or "unknown model", row["params"]["dtype"], *figures]


def blocks(result: ResultDict) -> list[Block]:
    params, sides = result["params"], result["results"]
    cells = list(map(_cells, sides))
    title = f"Matmul (GEMM) of size {parts.shape(params)}, {params['reps']} times, "
    title += parts.checked(result)
    header = ["Device", "Model", "dtype", "Total s", "TFLOPS"]
    head: list[Block] = [Heading(title), Table(header, cells, labels=3)]
    if not result["speedup"] or not result["speedup_with_transfers"] or not sides:
        return [*head, Sentence(f"No GPU to compare with: {result['device_reason']}.")]
    alone, in_all = (units.speed_ratio(result[k]) for k in ("speedup", "speedup_with_transfers"))
    copies = f"{units.seconds(sides[-1].get('transfer_s'))} each, host to device and back"
    verdict = Sentence(f"The GPU is {alone} than the CPU on {params['threads']} threads.", True)
    return [*head, verdict, Sentence(f"With transfers ({copies}), it is {in_all}.")]


def rate_bars(result: ResultDict) -> charts.Panels:
    rows = parts.measured(result, "matmul")
    bars = [charts.rate_bar(f"{r['device']} {r['params']['dtype']}", r, "tflops") for r in rows]
    return charts.chart("Matmuls", "TFLOPS", bars)
