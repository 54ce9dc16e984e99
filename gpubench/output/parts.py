"""Pieces that several views share."""

from collections.abc import Callable, Mapping
from typing import Any

from gpubench import kinds, units
from gpubench.analysis import reasons
from gpubench.analysis.diagnosis import MEANINGS
from gpubench.output.page import Block, Sentence, Table, joined
from gpubench.schema import GpuInfo, Params, ResultDict, Row, Values

CEILING_HEADER = ["MHz", "Of ceiling", "Of rated"]
MOST_REASONS = 8


def shape(params: Params) -> str:
    sizes = units.shape_text([params["m"], params["n"], params["k"]])
    return sizes if params.get("batch", 1) == 1 else f"{sizes} (batch of {params['batch']})"


def device(result: ResultDict) -> str:
    return f"{result['device_name'] or 'unknown model'} ({result['device']})"


def gpu(result: ResultDict) -> Values:
    found: GpuInfo = result["system"]["gpus"][int(result["device"].partition(":")[2])]
    return found


def measured(result: ResultDict, benchmark: str) -> list[Values]:
    """The rows of one benchmark that have a figure."""
    rows = result.get("results", [result])
    return [row for row in rows if row["benchmark"] == benchmark and row["median_s"]]


def ceiling_cells(row: Row) -> list[str]:
    ceiling = row["ceiling"] or {}
    shares = [units.percent(ceiling.get(key)) for key in ("percent_at_clock", "percent_of_rated")]
    return [units.number(row["clock_mhz"]), *shares]


def ceiling_note(result: ResultDict) -> list[Block]:
    on_gpu = [row for row in result["results"] if row["clock_mhz"]]
    if any(row["ceiling"] for row in on_gpu):
        return [Sentence("The ceiling is SMs x the measured clock x operations per clock.")]
    return [Sentence("gpubench does not know this chip, so it gives no ceiling.")] if on_gpu else []


def notes(result: ResultDict, label: Callable[[ResultDict], str]) -> list[Block]:
    """Why rows are empty or missing. `label` names a row from its parameters."""
    by_reason: dict[str, list[str]] = {}
    for row in result["results"]:
        if row["status"] != "ok":
            by_reason.setdefault(row["reason"], []).append(label(row["params"]))
    lines = [
        f"{joined(*names[:3], names[3:] and f'{len(names) - 3} more')}: {reason}."
        for reason, names in by_reason.items()
    ]
    if lines[MOST_REASONS:]:
        lines[MOST_REASONS:] = ["The other empty rows have their reasons in the JSON."]
    if result.get("device_reason"):
        lines.append(f"No GPU: {result['device_reason']}.")
    if result.get("interrupted"):
        lines.append("Interrupted: these are the results so far.")
    return [Sentence(line) for line in lines]


def verdict(result: ResultDict) -> Sentence:
    return Sentence(f"Verdict: {result['verdict']}, {MEANINGS[result['verdict']]}.", strong=True)


def gap(result: ResultDict) -> list[Block]:
    def loss(step: Values) -> str:
        lost = step["loss_tflops"]
        return "" if lost is None else ("-" if lost > 0 else "+") + units.number(abs(lost))

    rows = [
        [s["step"], s["evidence"], units.number(s["tflops"]), loss(s)] for s in result["ladder"]
    ]
    return [Table(["Step", "Evidence", "TFLOPS", "Change"], rows, labels=2)] if rows else []


def of_rated(row: Row) -> str:
    return units.percent((row["ceiling"] or {}).get("percent_of_rated"))


def readings(values: Mapping[str, Any]) -> str:
    """Those of the clock, power, temperature and clock-event reasons that are known."""
    power_w, limit_w = values.get("power_w"), values.get("power_limit_w")
    parts = (
        values.get("clock_mhz") and f"{values['clock_mhz']:.0f} MHz",
        power_w and (f"{power_w:.0f} of {limit_w:.0f} W" if limit_w else f"{power_w:.0f} W"),
        values.get("temp_c") and f"{values['temp_c']:.0f} C",
        *(values.get("reasons") or reasons.names(values.get("reasons_mask") or 0)),
    )
    return ", ".join(filter(None, parts))


def blocks(result: ResultDict) -> list[Block]:
    return kinds.of(result).view(result)
