"""Rules about typed figures that no card could give, or that nothing here can judge."""

import math

from gpubench import units
from gpubench.analysis import thresholds as limits
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.rules import CLOCK
from gpubench.analysis.rules.rule import EXPLAINS, Outcome, Rules
from gpubench.dtypes import DTYPES
from gpubench.schema import SUSPECT, UNKNOWN

TYPED = Rules()
USUAL_MHZ, MOST_MHZ, OVERCLOCK = 2100, 4000, 1.15
"""Many cards run up to the first, whatever they are rated; none has been cooled to the second."""
POWER_HEADROOM, MOST_W, OVER_LIMIT = {"laptop": 3, "desktop": 3, "other": 1.5}, 3000, 1.5
"""Of the datasheet's power, which makers' boards raise; for any card; of its limit, for a spike."""
LEAST_POWER = 0.1
"""Of the datasheet's power, for work at the ceiling; in proportion for slower work."""
SHUT_DOWN_C = 125
SHORTEST_S = 0.5e-6
"""Half of what an empty kernel takes."""


def _reading(e: Evidence) -> str | None:
    boosted = e.chip and e.chip.boost_mhz * limits.BOOST_HEADROOM[e.form] * OVERCLOCK
    if (e.clock_mhz or 0) > min(max(boosted or MOST_MHZ, USUAL_MHZ), MOST_MHZ):
        return f"a clock of {e.clock_mhz:.0f} MHz"
    most_w = e.datasheet.power_w * POWER_HEADROOM[e.form] if e.datasheet else MOST_W
    if (e.power_limit_w or 0) > most_w:
        return f"a power limit of {e.power_limit_w:.0f} W"
    if (e.power_w or 0) > (OVER_LIMIT * e.power_limit_w if e.power_limit_w else most_w):
        return f"a draw of {e.power_w:.0f} W" + " under that limit" * bool(e.power_limit_w)
    watts = min(e.power_w or math.inf, e.power_limit_w or math.inf)
    share = e.share or min(e.memory_share or 0, 1)  # more than all of it comes from the cache
    if e.datasheet and watts < LEAST_POWER * e.datasheet.power_w * share:
        return f"that rate on {watts:.3g} W"
    return f"a temperature of {e.temp_c:.0f} C" if (e.temp_c or 0) > SHUT_DOWN_C else None


@TYPED.rule(supersedes=(*(rule.code for rule in CLOCK), "shared_gpu", *EXPLAINS))
def impossible_reading(e: Evidence) -> Outcome:
    message = f"{'This' if e.datasheet else 'A'} card cannot have {_reading(e)}."
    advice = "Check its unit, and that it was read from this one card during the work."
    return (SUSPECT, message, advice) if _reading(e) else None


@TYPED.rule(supersedes=("small_problem", "misaligned_shape", *EXPLAINS))
def impossible_time(e: Evidence) -> Outcome:
    rate, least_s = e.gbps or e.transfer_gbps, SHORTEST_S
    if e.tflops and e.shape:
        m, n, k = e.shape
        work = f"{e.rate_text} at size {units.shape_text(e.shape)}"
        time_s = 2 * m * n * k / (1e12 * e.tflops)
        if e.dtype and e.theoretical_gbps:
            operands = (m * k + k * n + m * n) * DTYPES[e.dtype].bits / 8
            least_s = max(least_s, operands / (1e9 * limits.FASTEST_CACHE * e.theoretical_gbps))
    elif rate and e.buffer_bytes:
        work = f"{rate:.4g} GB/s over {units.size(e.buffer_bytes)}"
        time_s = e.buffer_bytes / (1e9 * rate)
    else:
        return None
    message = f"{work} means {time_s:.2g} s in all, too short to launch it and move its data."
    advice = "Check the size, and that the timer waits for the GPU. For a batch, give no size."
    return (SUSPECT, message, advice) if time_s < least_s else None


@TYPED.rule(applies=lambda e: e.datasheet or not e.name)
def no_ceiling(e: Evidence) -> Outcome:
    if e.tflops and not e.ceiling:
        known = e.datasheet and e.dtype
        advice = "`gpubench spec` lists its ratings." if known else "Give both gpu and dtype."
        return UNKNOWN, "The rate of arithmetic has no ceiling, so it is not judged.", advice
    if e.gbps and not e.theoretical_gbps:
        return UNKNOWN, "The bandwidth has no ceiling, so it is not judged.", "Give gpu."
    unknown_link = e.transfer_gbps and not e.link_gbps
    message = "The rate of the copies has no ceiling, so it is not judged."
    return (UNKNOWN, message, "Give link, such as gen4x16.") if unknown_link else None
