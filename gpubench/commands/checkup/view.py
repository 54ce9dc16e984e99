"""How a result of `checkup` is shown."""

from gpubench import kinds, units
from gpubench.commands.bandwidth.view import op_bars
from gpubench.commands.compare.view import rate_bars
from gpubench.commands.peak.view import peak_bars
from gpubench.commands.sustain.view import timeline
from gpubench.output import charts, parts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, joined
from gpubench.schema import Params, ResultDict

STEPS = {"sparse headline": "sparse", "dense rating": "dense", "this product": "sustained"}
STEPS |= {"ceiling at the clock": "at the clock", "best product": "best matmul"}


def all_parts() -> list[tuple[str, kinds.Part]]:
    found = [(kind.name, kind.part) for kind in map(kinds.find, kinds.NAMES) if kind.part]
    return sorted(found, key=lambda named: named[1].order)


def _label(params: Params) -> str:
    words = (params.get(key) for key in ("dtype", "unit", "op", "direction"))
    return joined(*words, separator=" ") or "A part"


def _machine(result: ResultDict) -> str:
    system = result["system"]
    cuda = system["cuda"] or {}
    driver = cuda.get("driver") and f"driver {cuda['driver']}"
    model = result["device"] != "cpu" and system["cpu"]["model"]
    return joined(model, driver, f"gpubench {system['versions']['gpubench']}")


def blocks(result: ResultDict) -> list[Block]:
    items = [item for _, part in all_parts() for item in part.summary(result)]
    steps = (
        f"{units.number(s['tflops'])} {STEPS.get(s['step'], s['step'])}"
        for s in result.get("ladder") or ()
    )
    full = result["params"]["full"]
    facts = [item for item in items if isinstance(item, tuple)]
    said = {**result, "device_reason": None, "interrupted": False}  # by the findings
    return [
        Heading(f"Check-up of {parts.device(result)}"),
        Sentence(_machine(result)),
        *(item for item in items if isinstance(item, Table)),
        Fields([*facts, ("The gap", "" if full else " -> ".join(steps))]),
        *(parts.gap(result) if full else []),
        *parts.notes(said, _label),
        *parts.verdict(result),
    ]


def panels(result: ResultDict) -> charts.Panels:
    on_cpu = result["device"] == "cpu"
    for plot in (rate_bars, op_bars) if on_cpu else (peak_bars, timeline, charts.gap, op_bars):
        yield from plot(result)
