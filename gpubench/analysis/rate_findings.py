"""Findings about a measured rate."""

from gpubench.analysis import datasheets
from gpubench.analysis.findings import FIXABLE, NORMAL, SUSPECT, UNKNOWN, finding
from gpubench.analysis.memory import line_gbps, read_link
from gpubench.analysis.thresholds import NARROW_LINK, POOR_MEMORY
from gpubench.schema import Finding, ResultDict, Values

IMPOSSIBLE_PERCENT = 102
"""The clock is read just outside the sample, which can put the ceiling a percent off."""
HEALTHY_LINK_SHARE = 0.45
"""Pinned copies reach 90% of a link at best, and so less than this through a hop of half its rate.
A sound Gen5 link gives as little as 52% when the host's memory is busy."""
FULL_RATE_BYTES = 2**24
"""A shorter copy is held back by its fixed cost, and may not wake the link."""


def for_ceiling(result: ResultDict) -> list[Finding]:
    ceiling = result["ceiling"]
    if (
        not ceiling
        or not ceiling["exact"]
        or (ceiling["percent_at_clock"] or 0) <= IMPOSSIBLE_PERCENT
    ):
        return []
    message = (
        f"{result['tflops']:.4g} TFLOPS in {result['params']['dtype']} is above the ceiling of "
        f"{ceiling['at_clock']:.4g} at {result['clock_mhz']:.0f} MHz, so it is a measuring error."
    )
    return [
        finding(
            "above_ceiling", message, "Do not quote it; please report it with the JSON.", SUSPECT
        )
    ]


def for_memory(result: ResultDict, footprint_bytes: int, meant_for_memory: bool) -> list[Finding]:
    ceiling = result["ceiling"]
    if ceiling and ceiling["percent_of_rated"] > IMPOSSIBLE_PERCENT:
        message = (
            f"{result['gbps']:.0f} GB/s is more than the {ceiling['rated']:.0f} that the memory's "
            "pins carry at their rated clock."
        )
        advice = "Unless the memory is overclocked, do not quote it; please report it."
        return [finding("above_ceiling", message, advice, SUSPECT)]
    if meant_for_memory and ceiling and ceiling["percent_of_rated"] < 100 * POOR_MEMORY:
        message = f"The memory gives {result['gbps']:.0f} GB/s, "
        message += f"{ceiling['percent_of_rated']:.0f}% of its pins' rate."
        advice = "Look for other work on the card, and at the memory's clock in `nvidia-smi -q`."
        return [finding("unexplained", message, advice, UNKNOWN)]
    if meant_for_memory and result["level"] not in ("memory", None):
        message = (
            f"There was room for only {footprint_bytes / 1e6:.3g} MB, so the cache served some of "
            "the data and the rates are too high."
        )
        return [finding("cache_resident", message, "Free some memory and run it again.", SUSPECT)]
    return []


def for_transfer(result: ResultDict, link: Values) -> list[Finding]:
    params = result["params"]
    if params["memory"] != "pinned" or params["direction"] != "to_device":
        return []
    listed = datasheets.matches(result["device_name"])
    if listed and listed[0].pcie and link.get("max_width"):  # NVML may give the chip's lanes
        link = {**link, "max_width": min(link["max_width"], read_link(listed[0].pcie)[1])}
    return for_link(result["gbps"], link) if params["size"] >= FULL_RATE_BYTES else []


def for_link(gbps: float | None, link: Values) -> list[Finding]:
    """`link` is as it was during a copy, and `gbps` is a large pinned copy's rate."""
    name = f"Gen{link['generation']} x{link['width']}"
    if gbps and gbps < HEALTHY_LINK_SHARE * link["gbps"]:
        message = (
            f"Copies reach {gbps:.3g} GB/s, {100 * gbps / link['gbps']:.0f}% of the "
            f"{link['gbps']:.3g} that PCIe {name} carries. Likely a narrower hop lies on the way, "
            "such as the chipset, or the host's memory is on the other socket."
        )
        advice = "Use pinned memory, and a slot that is wired straight to the CPU."
        return [finding("slow_link", message, advice, FIXABLE)]
    best = line_gbps(link.get("max_generation"), link.get("max_width"))
    if best and link["gbps"] < 0.9 * best:
        message = (
            f"Under load the PCIe link ran at {name}, though it can do "
            f"Gen{link['max_generation']} x{link['max_width']}."
        )
        advice = "Reseat the card, and check the slot, any riser and the BIOS's PCIe settings."
        if link["gbps"] >= NARROW_LINK * best:
            return [finding("narrow_link", message, "Many slots are wired so.", NORMAL)]
        return [finding("slow_link", message, advice, FIXABLE)]
    return []
