"""The evidence in figures that the user typed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpubench import dtypes
from gpubench.analysis import ceilings, datasheets, memory
from gpubench.analysis import thresholds as limits
from gpubench.analysis.evidence import Evidence
from gpubench.arguments import shown
from gpubench.schema import NORMAL, POSITIVE, UNKNOWN, Finding, Params, Spec, Values, finding

ALIKE = 1.03
POWER_SLACK = 1.05
"""A card at its power limit reads a little above it."""
FIGURES = ("tflops", "gbps", "transfer_gbps")
FACTS = (*FIGURES, "expected", "buffer_bytes", "clock_mhz", "power_w", "power_limit_w", "temp_c")
BELONGS_TO = {"size": FIGURES[:1], "buffer_bytes": FIGURES[1:], "expected": FIGURES}
PARAMS: Spec = {f"{name}*": POSITIVE for name in FACTS}
PARAMS |= {"gpu* benchmark*": str, "link*": re.compile(r"gen[1-6]x(1|2|4|8|16)")}
PARAMS |= {"size*": [POSITIVE], "reasons*": int}


def ceiling(e: Evidence) -> dict[str, Any] | None:
    """The ceiling of the first figure that is given."""
    rate, rated = (e.gbps, e.theoretical_gbps) if e.gbps else (e.transfer_gbps, e.link_gbps)
    if e.tflops or not rate:
        return e.ceiling
    return ceilings.ceiling(rate, rated, None) if rated else None


def _on_card(e: Evidence, card: datasheets.Datasheet) -> Evidence:
    # Where cards.csv has no L2, this is the least of the card's generation.
    l2_mib = card.l2_mib or (24 if float(card.capability) >= 8.9 else 1)
    e = replace(e, theoretical_gbps=card.gbps, cache_bytes=l2_mib * 2**20, meant_for_memory=True)
    e = replace(e, best_link=memory.read_link(card.pcie) if card.pcie else None)
    return replace(e, name=card.name, datasheet=card, chip=ceilings.chip_of_datasheet(card))


def _misfit(e: Evidence) -> float:
    """How many times the card's own the typed power, limit or clock is; 1 if they all fit."""
    if not e.datasheet:
        return 1
    watts = max((e.power_w or 0) / POWER_SLACK, e.power_limit_w or 0)
    clock = (e.clock_share or 0) / limits.BOOST_HEADROOM[e.form]
    return max(1, watts / e.datasheet.power_w, clock)


def with_card(params: Params) -> tuple[Evidence, list[Finding]]:
    """The evidence, and what was missing or assumed. A name that fits several cards is narrowed by
    the other facts, and then taken as the fastest."""
    name, size = params.get("gpu") or "", params.get("size") or ()
    dtype = params.get("dtype") if str(params.get("dtype")) in dtypes.DTYPES else None
    facts: Values = {key: params.get(key) for key in (*FACTS, "reasons", "on_battery")}
    e = Evidence(name=name, dtype=dtype, shape=tuple(size) if len(size) == 3 else None, **facts)
    link = memory.read_link(params["link"]) if params.get("link") else None
    if link and (e.transfer_gbps or 0) <= (memory.line_gbps(*link) or 0):
        e = replace(e, link=link)  # or else it was read at idle, and the card's own stands in
    if re.search(r"(?i)\bmig\b", name):
        message = "This is a MIG slice, so the whole card's ratings do not apply."
        return e, [finding("mig_slice", message, "Run `gpubench checkup` on it.", _unjudged(e))]
    cards = sorted(datasheets.matches(name), key=lambda card: card.power_w)
    options = [_on_card(e, card) for card in cards] or [e]

    def rating(option: Evidence) -> float:
        return float((ceiling(option) or {}).get("rated", 0))

    def agreement(option: Evidence) -> tuple[float, bool, bool, float]:
        hoped = e.expected or 0
        quoted = any(abs(hoped - times * rating(option)) < 0.02 * hoped for times in (1, 2))
        same_power = option.datasheet and option.datasheet.power_w == e.power_limit_w
        return -_misfit(option), bool(same_power), quoted, rating(option)

    if max(map(rating, options)) <= ALIKE * min(map(rating, options)):
        chosen = min(options, key=_misfit)
        return replace(chosen, name=name) if cards[1:] else chosen, _missing(chosen)
    chosen = max(options, key=agreement)
    others = "; ".join(option.name for option in options if option is not chosen)
    message = f"{shown(name)} was taken to be the {chosen.name}, but could also be: {others}."
    return chosen, [finding("assumed_card", message, "Give the full name to be sure.")]


def _unjudged(e: Evidence) -> str:
    """Without the card's ratings, readings can be judged, and rates cannot."""
    return UNKNOWN if e.tflops or e.gbps or (e.transfer_gbps and not e.link) else NORMAL


def _missing(e: Evidence) -> list[Finding]:
    if e.name and not e.datasheet:
        message = f"{shown(e.name)} is not a listed card, so only its readings are judged."
        advice = "`gpubench spec NAME` shows the nearest names."
        return [finding("unlisted_card", message, advice, _unjudged(e))]
    if e == Evidence():
        advice = "Start with gpu, dtype and tflops."
        return [finding("no_facts", "Nothing was given.", advice, UNKNOWN)]
    return []


def unused(params: Params) -> list[Finding]:
    """Names what was given without a figure that it belongs to."""
    return [
        finding("not_used", f"{name} was not used.", f"Give {' or '.join(figures)} with it.")
        for name, figures in BELONGS_TO.items()
        if name in params and not params.keys() & figures
    ]


def evidence(base: Evidence) -> Iterator[Evidence]:
    """Each figure apart, so that what explains one does not hide a fault in another."""
    if "benchmark" not in base.row["params"]:  # or it explains a saved result
        e = replace(with_card(base.row["params"])[0], row=base.row)
        given = [name for name in FIGURES if getattr(e, name)] or FIGURES[:1]
        for name in given:
            others: dict[str, Any] = {other: None for other in FIGURES if other != name}
            yield replace(e, light=name != given[0], **others)
