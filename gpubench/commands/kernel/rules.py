"""Rules about how the user's own kernel is launched and compiled."""

import math

from gpubench.analysis.evidence import Evidence
from gpubench.analysis.rules.rule import Outcome, Rules
from gpubench.analysis.thresholds import NEAR_A_ROOF
from gpubench.schema import FIXABLE, NORMAL

KERNEL = Rules()
WARP = 32
USED_LANES, LOW_OCCUPANCY = 0.75, 0.25
"""Shares below which a geometry wastes the card."""


@KERNEL.rule(applies=lambda e: max(e.share or 0, e.memory_share or 0) < NEAR_A_ROOF)
def idle_geometry(e: Evidence) -> Outcome:
    blocks, threads = (math.prod(e.row["params"][key]) for key in ("grid", "block"))
    occupancy, sm_count, causes = e.row["resources"]["occupancy"], e.gpu.get("sm_count", 0), []
    if blocks < sm_count:
        causes.append(f"its {blocks} blocks leave {sm_count - blocks} of {sm_count} SMs idle")
    if threads < USED_LANES * WARP * math.ceil(threads / WARP):
        causes.append(f"blocks of {threads} threads leave lanes of each warp of {WARP} idle")
    elif occupancy < LOW_OCCUPANCY:
        causes.append(f"an SM holds only {occupancy:.0%} of the threads that it could")
    message = f"The launch leaves the card idle: {'; '.join(causes)}."
    advice = "Use more blocks, of a multiple of 32 threads and with fewer resources each."
    return (FIXABLE, message, advice) if causes else None


@KERNEL.rule(applies=lambda e: e.row["resources"]["spill_bytes"])
def spills(e: Evidence) -> Outcome:
    message = f"Each thread spills {e.row['resources']['spill_bytes']} bytes of registers."
    return FIXABLE, message, "Keep fewer values alive, or loosen the launch bounds."


@KERNEL.rule(applies=lambda e: not e.row["check"])
def unchecked(e: Evidence) -> Outcome:
    return NORMAL, "The kernel's answer is unchecked.", "Give expect to check it."


@KERNEL.rule(applies=lambda e: (e.row["check"] or {}).get("by") == "not_raising")
def passed_by_not_raising(e: Evidence) -> Outcome:
    message = "expect returned None, so the answer passed only by its not raising."
    return NORMAL, message, "If it does not assert, return True or False from it."


@KERNEL.rule(applies=lambda e: e.result.get("results"))
def wrong_variant(e: Evidence) -> Outcome:
    rows = e.result["results"]
    wrong = sum((row.get("reason") or "").startswith("wrong answer") for row in rows)
    message = f"{wrong} of the {len(rows)} variants gave a wrong answer."
    return (FIXABLE, message, "Look for a race or a bound that depends on them.") if wrong else None
