"""explain: the diagnosis, for a number from any tool or for a saved result."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpubench import arguments
from gpubench.analysis import (
    ceilings,
    data_rules,
    datasheets,
    diagnosis,
    gap,
    memory,
    reasons,
    review,
)
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.findings import finding
from gpubench.arguments import Count
from gpubench.commands.explain import view
from gpubench.commands.matmul.measure import Size
from gpubench.kinds import Command, Kind
from gpubench.output import charts
from gpubench.result import Result, new_result
from gpubench.schema import Finding, ResultDict
from gpubench.storage import reader

ALIKE = 1.03
# The unit that a value may be written with, and the most that it can be.
QUANTITIES = {
    "tflops": ("t(fl)?op/?s", 1e9),
    "expected": ("t(fl)?op/?s|gb/s", 1e9),
    "gbps": ("gb/s|gbps", 1e9),
    "transfer_gbps": ("gb/s|gbps", 1e9),
    "clock_mhz": ("mhz", 10_000),
    "power_w": ("w|watts?", 10_000),
    "power_limit_w": ("w|watts?", 10_000),
    "temp_c": ("\N{DEGREE SIGN}?c", 150),
}


def explain(
    file: reader.Source | None = None,
    *,
    gpu: str | int | None = None,
    dtype: object = None,
    tflops: Count | None = None,
    gbps: Count | None = None,
    transfer_gbps: Count | None = None,
    expected: Count | None = None,
    size: Size | None = None,
    buffer_bytes: Count | None = None,
    link: str | None = None,
    clock_mhz: Count | None = None,
    power_w: Count | None = None,
    power_limit_w: Count | None = None,
    temp_c: Count | None = None,
    reasons: object = None,
    on_battery: bool | None = None,
) -> Result:
    """Say why a number from any tool is what it is. It needs no GPU; give what you know.

    Args:
        file: a result, or the file of one, in place of all the other arguments.
        gpu: the card's name. An unlisted card is judged from its readings alone.
        dtype: that of the measured rate.
        tflops: the measured rate of arithmetic.
        gbps: the measured bandwidth of the GPU's memory.
        transfer_gbps: the measured rate of copies to or from the host.
        expected: the figure that you hoped for.
        size: of the matrix product: n or (m, n, k).
        buffer_bytes: of the bandwidth test, such as 16MiB.
        link: the PCIe link, such as gen4x16.
        clock_mhz: the SM clock under load.
        power_w: the power drawn under load.
        power_limit_w: the card's power limit.
        temp_c: the temperature under load.
        reasons: nvidia-smi's clock-event reasons, as a mask such as 0x4 or as names.
        on_battery: whether the machine ran on battery.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    if file is not None:
        if len(given) > 1:
            name = "a result" if isinstance(file, dict) else arguments.shown(file)
            raise ValueError(
                f"{name} is read as a saved result, which takes no other arguments; "
                "a card's name goes in gpu"
            )
        return _explain_saved(reader.obtain(file))

    params = _read(given)
    facts = {k: v for k, v in params.items() if k not in ("gpu", "size", "link")}
    e = Evidence(**facts, shape=params.get("size") and tuple(params["size"]))
    e = replace(e, link=memory.read_link(link) if link is not None else None)
    e, about_name = _with_card(e, params.get("gpu", ""))
    found = diagnosis.diagnose(e) + (about_name or _missing(e))
    return new_result(
        "explain",
        params,
        device_name=e.name or None,
        tflops=e.tflops,
        gbps=e.gbps or e.transfer_gbps,
        clock_mhz=e.clock_mhz,
        ceiling=_ceiling(e),
        ladder=gap.steps(e),
        findings=found,
        verdict=diagnosis.verdict(found, [e]),
    )


def _read(given: dict[str, Any]) -> dict[str, Any]:
    readers: dict[str, Callable[[Any], Any]] = {
        "gpu": lambda value: str(value).strip()[: datasheets.MAX_NAME_LENGTH],
        "dtype": arguments.dtype,
        "size": lambda value: list(arguments.shape(value)),
        "buffer_bytes": lambda value: arguments.size("buffer_bytes", value),
        "link": lambda value: "gen{}x{}".format(*memory.read_link(value)),
        "reasons": reasons.read,
        "on_battery": lambda value: arguments.flag("on_battery", value),
    }
    return {
        name: readers[name](value)
        if name in readers
        else arguments.quantity(name, value, *QUANTITIES[name])
        for name, value in given.items()
    }


def _ceiling(e: Evidence) -> dict[str, Any] | None:
    if e.gbps and not e.tflops:
        return ceilings.ceiling(e.gbps, e.datasheet.gbps, None) if e.datasheet else None
    if e.transfer_gbps and not e.tflops:
        link = data_rules.link_under_load(e)
        line = link and memory.line_gbps(*link)
        return ceilings.ceiling(e.transfer_gbps, line, None) if line else None
    return e.ceiling


def _with_card(e: Evidence, name: str) -> tuple[Evidence, list[Finding]]:
    """A name that fits several cards is narrowed by the other facts, and then taken as the
    fastest."""
    if re.search(r"(?i)\bmig\b", name):
        message = "This is a MIG slice, so the whole card's ratings do not apply."
        return replace(e, name=name), [
            finding("mig_slice", message, "Run `gpubench checkup` on it.")
        ]
    options = [
        replace(e, name=card.name, datasheet=card, chip=ceilings.chip_of_datasheet(card))
        for card in sorted(datasheets.matches(name), key=lambda card: card.power_w)
    ]
    if len(options) < 2:
        return (options[0] if options else replace(e, name=name)), []

    def rating(option: Evidence) -> float:
        return float((_ceiling(option) or {}).get("rated", 0))

    def agreement(option: Evidence) -> tuple[bool, bool]:
        quoted = any(
            abs((e.expected or 0) - times * rating(option)) < 0.02 * (e.expected or 0)
            for times in (1, 2)
        )
        return bool(option.datasheet and option.datasheet.power_w == e.power_limit_w), quoted

    if max(map(rating, options)) <= ALIKE * min(map(rating, options)):
        return replace(options[0], name=name), []
    chosen = max(options, key=lambda option: (agreement(option), rating(option)))
    others = "; ".join(option.name for option in options if option is not chosen)
    message = (
        f"{arguments.shown(name)} was taken to be the {chosen.name}, but could also be: {others}."
    )
    return chosen, [finding("assumed_card", message, "Give the full name to be sure.")]


def _missing(e: Evidence) -> list[Finding]:
    if e.name and not e.datasheet:
        message = (
            f"{arguments.shown(e.name)} is not a listed card, so only its readings are judged."
        )
        return [finding("unlisted_card", message, "`gpubench spec NAME` shows the nearest names.")]
    if e == Evidence():
        return [finding("no_facts", "Nothing was given.", "Start with gpu, dtype and tflops.")]
    if e.tflops and not (e.datasheet and e.dtype):
        return [finding("no_ceiling", "A rate alone has no ceiling.", "Give both gpu and dtype.")]
    return []


def _explain_saved(saved: ResultDict) -> Result:
    with reader.reading("the result"):
        values = {
            key: saved.get(key) for key in ("device_name", "tflops", "gbps", "clock_mhz", "ceiling")
        }
        params = {"benchmark": saved["benchmark"], "dtype": saved["params"].get("dtype")}
        return new_result("explain", params, **values, **review.conclusions(saved))


KIND = Kind(
    "explain",
    run=explain,
    view=view.blocks,
    plots=(charts.gap,),
    command=Command(several=("gpu", "size", "link", "reasons")),
)
