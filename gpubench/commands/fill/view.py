"""How a result of `fill` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table, joined
from gpubench.schema import Params, ResultDict, Row


def _geometry(row: Row) -> str:
    if row["status"] != "ok":
        return ""
    if row["device"] == "cpu":
        return f"{row['params']['threads']} threads"
    return (
        f"{row['algorithm']['block_size']} a block, {row['algorithm']['bytes_per_thread']} B each"
    )


def blocks(result: ResultDict) -> list[Block]:
    params = result["params"]
    cells = [
        [
            *(row["params"]["variant"], _geometry(row)),
            *(units.seconds(row["median_s"]), units.number(row["gbps"])),
            *(units.times(row.get(key)) for key in ("speedup", "speedup_over_cpu")),
        ]
        for row in result["results"]
    ]
    header = ["Variant", "Threads", "Time", "GB/s", "vs naive", "vs CPU"]
    blocks: list[Block] = [
        Heading(
            f"Filling {params['n']:,} floats on {parts.device(result)}, {params['cache']} cache"
        ),
        Table(header, cells, labels=2).trimmed(),
    ]
    if result["speedup"]:
        ratio = units.speed_ratio(result["speedup"])
        blocks.append(Sentence(f"The tuned fill is {ratio} than one thread a block.", strong=True))
    if result["in_l2"] is False:
        cold = params["cache"] == "cold"
        why = "was evicted from L2 before each fill" if cold else "is too large to stay in L2"
        blocks.append(Sentence(f"The array {why}."))
    return blocks + parts.notes(result, lambda p: p["variant"])


def variant_bars(result: ResultDict) -> charts.Panels:
    def label(params: Params) -> str:
        return joined(params["variant"], params["block_size"] and f"{params['block_size']} a block")

    return charts.times(parts.measured(result, "fill"), label)
