"""How a result of `diff` is shown."""

from gpubench import units
from gpubench.output import charts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, joined
from gpubench.schema import ResultDict, Row


def _figures(pair: Row) -> list[str]:
    both = pair["old"], pair["new"]
    if pair["figure"] == "tflops":
        return [units.rate_cell(rate, str(pair["params"].get("dtype")), 4) for rate in both]
    return [
        f"{units.number(v, 4)} GB/s" if pair["figure"] == "gbps" else units.seconds(v) for v in both
    ]


def _ratio(pair: Row) -> str:
    spread = "?" if pair["uncertainty"] is None else f"{pair['uncertainty']:.3f}"
    return f"{pair['ratio']:.3f} +-{spread}"


def blocks(result: ResultDict) -> list[Block]:
    pairs = result["results"]
    cells = [[p["label"], p["change"], *_figures(p), _ratio(p)] for p in pairs]
    counts = {w: sum(p["change"] == w for p in pairs) for w in ("slower", "faster", "same")}
    outcome = joined(*(f"{count} {word}" for word, count in counts.items() if count))
    threshold = f"a change must exceed both the noise and {100 * result['params']['threshold']:g}%"
    clocks = [
        (p["label"], f"{p['old_clock_mhz']:.0f} -> {p['new_clock_mhz']:.0f} MHz")
        for p in pairs
        if p["change"] != "same" and p["old_clock_mhz"] and p["new_clock_mhz"]
    ]

    def shown(value: object) -> str:
        return "none" if value is None else str(value)

    others = [(c["what"], f"{shown(c['old'])} -> {shown(c['new'])}") for c in result["changes"]]
    others += clocks
    blocks: list[Block] = [Heading("New against old, in TFLOPS unless marked")]
    header = ["Measurement", "Change", "Old", "New", "Speed ratio"]
    blocks += [Table(header, cells, labels=2)] if pairs else []
    blocks += [Sentence(f"{outcome}; {threshold}." if pairs else "Nothing could be paired.", True)]
    blocks += [Heading("Also changed"), Fields(others)] if others else []
    for side in ("old", "new"):
        if alone := result[f"only_in_{side}"]:
            blocks.append(Sentence(f"Only in the {side}: {'; '.join(alone)}."))
    return blocks


def ratio_bars(result: ResultDict) -> charts.Panels:
    pairs = sorted(result["results"], key=lambda pair: pair["ratio"])
    bars = [
        charts.Bar(p["label"], p["ratio"], f"{p['ratio']:.3f}", 1, p["change"] == "slower")
        for p in pairs
    ]
    return charts.chart("New speed over old", "ratio; orange is slower", bars)
