"""Rules about another tool's bandwidth and transfer figures. diagnosis.py lists them in order."""

from gpubench import units
from gpubench.analysis import memory, rate_findings
from gpubench.analysis import thresholds as limits
from gpubench.analysis.clock_rules import Outcome
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.findings import FIXABLE, SUSPECT


def _l2_bytes(e: Evidence) -> float:
    """Where cards.csv has no figure, the least of the card's generation."""
    recent = e.datasheet and float(e.datasheet.capability) >= 8.9
    return ((e.datasheet and e.datasheet.l2_mib) or (24 if recent else 1)) * 2**20


def _beats_memory(e: Evidence) -> bool:
    headroom = limits.MEMORY_HEADROOM if "GeForce" in e.name else 1.01
    return bool(e.gbps and e.datasheet and e.gbps > headroom * e.datasheet.gbps)


def cache_resident(e: Evidence) -> Outcome:
    if not e.gbps or not e.datasheet:
        return None
    l2_bytes = _l2_bytes(e)
    advice = f"Use buffers of {memory.BEYOND_CACHE * l2_bytes / 1e6:.0f} MB or more."
    pins = (
        f"{e.gbps:.4g} GB/s is not the rate of the memory, whose pins carry {e.datasheet.gbps:.4g}"
    )
    if e.buffer_bytes and e.buffer_bytes <= l2_bytes:
        return SUSPECT, f"{pins}: a buffer of {units.size(e.buffer_bytes)} fits in L2.", advice
    could_be_cached = (e.buffer_bytes or 0) < memory.BEYOND_CACHE * l2_bytes
    if _beats_memory(e) and could_be_cached and e.gbps <= limits.FASTEST_CACHE * e.datasheet.gbps:
        return SUSPECT, f"{pins}: much of the buffer likely stayed in L2.", advice
    return None


def _card_link(e: Evidence) -> tuple[int, int] | None:
    return memory.read_link(e.datasheet.pcie) if e.datasheet and e.datasheet.pcie else None


def link_under_load(e: Evidence) -> tuple[int, int] | None:
    """A link that is slower than the copy was read while idle, so the card's own stands in."""
    line = e.link and memory.line_gbps(*e.link)
    return e.link if line and (e.transfer_gbps or 0) <= line else _card_link(e)


def above_ceiling(e: Evidence) -> Outcome:
    advice = "Check that the timer waits for the GPU, and the count of bytes."
    if e.datasheet and _beats_memory(e) and not cache_resident(e):
        message = f"{e.gbps:.4g} GB/s is more than the {e.datasheet.gbps:.4g} that the pins carry."
        return SUSPECT, message, advice
    link = link_under_load(e)
    line = link and memory.line_gbps(*link)
    if line and e.transfer_gbps and e.transfer_gbps > line:
        message = (
            f"{e.transfer_gbps:.4g} GB/s is more than the {line:.3g} that PCIe carries one way."
        )
        return SUSPECT, message, advice
    return None


def slow_link(e: Evidence) -> Outcome:
    link, own = link_under_load(e), _card_link(e)
    if not e.transfer_gbps or not link or (e.buffer_bytes or 2**40) < rate_findings.FULL_RATE_BYTES:
        return None
    if link == e.link:
        facts = {"generation": link[0], "width": link[1], "gbps": memory.line_gbps(*link)}
        for found in rate_findings.for_link(e.transfer_gbps, facts):
            return FIXABLE, found["message"], found["advice"]
    best = own and memory.line_gbps(*own)
    if not own or not best or e.transfer_gbps >= limits.NARROW_LINK * best:
        return None
    message = f"Copies reach {e.transfer_gbps:.3g} GB/s, "
    message += f"of the {best:.3g} that this card's link can carry."
    if link == e.link:
        advice = "Reseat the card, and check the slot, any riser and the BIOS's PCIe settings."
        return FIXABLE, f"{message} Its link runs at Gen{link[0]} x{link[1]}.", advice
    cause = "Likely the slot is narrower, or the host's memory is not pinned."
    return FIXABLE, f"{message} {cause}", "Use pinned memory, and a slot that is wired to the CPU."
