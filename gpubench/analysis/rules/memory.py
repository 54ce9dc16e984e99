"""Rules about the rates of the memory, and of the link to the host."""

import math

from gpubench import units
from gpubench.analysis import thresholds as limits
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.memory import BEYOND_CACHE, line_gbps
from gpubench.analysis.rules.ceiling import beats_memory
from gpubench.analysis.rules.rule import EXPLAINS, Outcome, Rules
from gpubench.schema import FIXABLE, NORMAL, SUSPECT

MEMORY = Rules()


@MEMORY.rule(applies=lambda e: e.gbps and e.may_be_cached, supersedes=("above_ceiling", *EXPLAINS))
def cache_resident(e: Evidence) -> Outcome:
    cache_bytes = e.cache_bytes or 0
    cache = f"the {units.size(cache_bytes)} of {'cache' if e.live and not e.gpu else 'L2'}"
    too_fast = beats_memory(e) and (e.memory_share or 0) <= limits.FASTEST_CACHE
    if e.buffer_bytes and e.buffer_bytes <= cache_bytes and e.meant_for_memory is not None:
        cause = f"{units.size(e.buffer_bytes)} of data fits in {cache}"
    elif e.meant_for_memory and (e.live or too_fast):
        cause = f"much of the data likely stayed in {cache}"
    else:
        return None
    message = f"{e.gbps:.4g} GB/s is not the rate of the memory: {cause}."
    if not e.meant_for_memory:
        return NORMAL, message, "Try a cold cache."
    advice = f"Use buffers of {BEYOND_CACHE * cache_bytes / 1e6:.0f} MB or more."
    return SUSPECT, message, "Free some memory and run it again." if e.live else advice


def _is_long_copy(e: Evidence) -> bool:
    return bool(e.transfer_gbps and (e.buffer_bytes or math.inf) >= limits.FULL_RATE_BYTES)


def _below_best(e: Evidence, share: float) -> str | None:
    """Says so, if the link ran at less than that share of its best."""
    best = e.best_link and line_gbps(*e.best_link)
    if not e.link or not e.best_link or not best or (e.link_gbps or 0) >= share * best:
        return None
    words = "Under load the PCIe link ran at Gen{} x{}, though it can do Gen{} x{}."
    return words.format(*e.link, *e.best_link)


@MEMORY.rule(applies=_is_long_copy, supersedes=("narrow_link", *EXPLAINS))
def slow_link(e: Evidence) -> Outcome:
    share = e.transfer_gbps and e.link_gbps and e.transfer_gbps / e.link_gbps
    if not share or share >= (limits.HEALTHY_LINK if e.link else limits.NARROW_LINK):
        message = _below_best(e, limits.NARROW_LINK)
        advice = "Reseat the card, and check the slot, any riser and the BIOS's PCIe settings."
        return (FIXABLE, message, advice) if message else None
    link = "PCIe Gen{} x{}".format(*e.link) if e.link else "this card's link"
    message = (
        f"Copies reach {e.transfer_gbps:.3g} GB/s, {share:.0%} of the {e.link_gbps:.3g} that "
        f"{link} carries. Likely a narrower hop lies on the way, such as the chipset, or the "
        "host's memory is not pinned or is on the other socket."
    )
    return FIXABLE, message, "Use pinned memory, and a slot that is wired straight to the CPU."


@MEMORY.rule(applies=_is_long_copy)
def narrow_link(e: Evidence) -> Outcome:
    # Only NVML knows the best generation that the host has, so for a typed link only lanes count.
    known = e.live or (e.link and e.best_link and e.link[1] < e.best_link[1])
    message = _below_best(e, 0.9) if known else None
    return (NORMAL, message, "Many slots are wired so.") if message else None
