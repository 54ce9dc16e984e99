"""How a result of `transfer` is shown."""

from gpubench import units
from gpubench.output import charts, parts
from gpubench.output.page import Block, Heading, Sentence, Table
from gpubench.schema import ResultDict

DIRECTIONS = {"to_device": "to the GPU", "from_device": "from the GPU", "both": "both at once"}


def blocks(result: ResultDict) -> list[Block]:
    cells = [
        [
            *(DIRECTIONS[row["params"]["direction"]], row["params"]["memory"]),
            *(units.size(row["params"]["size"]), units.seconds(row["median_s"])),
            *(
                units.number(row["gbps"]) if row["params"]["op"] == "bandwidth" else "",
                parts.of_rated(row),
            ),
        ]
        for row in result["results"]
    ]
    link = result["link"]
    if link:
        note = (
            f"While copying, the link was PCIe Gen{link['generation']} x{link['width']}: "
            f"{link['gbps']:.3g} GB/s each way, before packet headers."
        )
    elif parts.gpu(result)["integrated"]:
        note = "This GPU shares the host's memory, so there is no link to judge."
    else:
        note = "The link could not be read, or is not PCIe, so the rates have no ceiling."
    return [
        Heading(f"Copies between the host and {parts.device(result)}, checked"),
        Table(["Direction", "Memory", "Size", "Time", "GB/s", "Of the link"], cells, 2).trimmed(),
        Sentence(note),
        *parts.notes(result, lambda p: f"{p['memory']}, {DIRECTIONS[p['direction']]}"),
    ]


def copy_bars(result: ResultDict) -> charts.Panels:
    bars = [
        charts.rate_bar(f"{p['memory']}, {DIRECTIONS[p['direction']]}", row, "gbps")
        for row in parts.measured(result, "transfer")
        if (p := row["params"])["op"] == "bandwidth"
    ]
    return charts.chart(
        "Transfers", "GB/s" + "; grey is the link's rate" * bool(result["link"]), bars
    )
