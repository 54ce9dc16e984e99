"""Rules about why the clock is where it is."""

from statistics import median_low

from gpubench import units
from gpubench.analysis import thresholds as limits
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.reasons import SET_BY_USER, THERMAL, Reason
from gpubench.analysis.rules.rule import EXPLAINS, Outcome, Rules
from gpubench.schema import FAULTY, FIXABLE, NORMAL, UNKNOWN

CLOCK = Rules()
CAUSE = ("low_clock", *EXPLAINS)


def _at_clock(e: Evidence) -> str:
    rated = f" from a boost of {e.chip.boost_mhz:.0f}" if e.chip else ""
    return f" to {e.clock_mhz:.0f} MHz{rated}" if e.clock_mhz else ""


def _is_down(e: Evidence) -> bool:
    """Whether the clock is below its boost. An unknown clock may be."""
    return (e.clock_share or 0) < limits.CLOCK_DOWN


def _clock_is_very_low(e: Evidence) -> bool:
    if e.clock_share:
        return e.clock_share < limits.VERY_LOW_CLOCK
    return bool(e.clock_mhz and e.clock_mhz < limits.VERY_LOW_CLOCK_MHZ)


def _is_hot(e: Evidence) -> bool:
    return (e.temp_c or 0) >= limits.HOT_C


@CLOCK.rule(supersedes=CAUSE)
def power_brake(e: Evidence) -> Outcome:
    proven = e.flagged(Reason.HW_POWER_BRAKE_SLOWDOWN)
    likely = e.flagged(Reason.HW_SLOWDOWN) and _is_down(e) and not e.flagged(THERMAL)
    if not proven and (not likely or _is_hot(e)):
        return None
    cause = "The power brake cut" if proven else "A hardware slowdown, likely the power brake, cut"
    advice = "Check the power supplies and cables, and the server's power settings."
    return FAULTY, f"{cause} the clock{_at_clock(e)}.", advice


@CLOCK.rule(supersedes=CAUSE)
def thermal(e: Evidence) -> Outcome:
    flagged = e.flagged(Reason.HW_THERMAL_SLOWDOWN) or (e.flagged(THERMAL) and _is_down(e))
    # Without a flag, heat is blamed only if the readings leave it as the best explanation.
    unflagged = e.reasons is None and (e.power_share or 0) < limits.AT_LIMIT
    slow = _is_down(e) if e.clock_share else _clock_is_very_low(e) or e.is_poor
    likely = _is_hot(e) and ((unflagged and slow) or e.flagged(Reason.HW_SLOWDOWN))
    advice = "Give the card more air, and clean its fans or the server's."
    if not flagged and not likely:
        overheated = (e.temp_c or 0) >= limits.OVERHEATED_C
        message = f"{e.temp_c or 0:.0f} C is too hot for any card."
        return (FIXABLE, message, advice) if overheated else None
    heat = f" ({e.temp_c:.0f} C)" if e.temp_c else ""
    heat = heat if _is_hot(e) or not heat else ", likely of the memory or a hot spot,"
    lowered = "lowered" if flagged else "likely lowered"
    return FIXABLE, f"Thermal throttling{heat} {lowered} the clock{_at_clock(e)}.", advice


@CLOCK.rule(applies=lambda e: e.on_battery, supersedes=CAUSE)
def on_battery(e: Evidence) -> Outcome:
    clock = f", and the clock was {e.clock_mhz:.0f} MHz" if e.clock_mhz else ""
    return FIXABLE, f"The machine is on battery, which caps the GPU{clock}.", "Plug it in."


@CLOCK.rule(supersedes=EXPLAINS)
def power_limit_lowered(e: Evidence) -> Outcome:
    limit_w = e.power_limit_w
    if not limit_w or e.is_mobile:  # a laptop moves its limit by itself
        return None
    if e.gpu.get("default_power_limit_w"):
        usual_w, share, whose = e.gpu["default_power_limit_w"], limits.LOWERED_LIMIT, "its default"
    elif e.datasheet and e.datasheet.pcie:  # a module's rating includes its CPU
        usual_w, share, whose = e.datasheet.power_w, limits.LOWERED_RATING, "the datasheet's"
    else:
        return None
    if limit_w >= share * usual_w:
        return None
    message = f"The power limit is {limit_w:.0f} W, below {whose} {usual_w:.0f} W."
    return FIXABLE, message, f"If that is not meant, run `sudo nvidia-smi -pl {usual_w:.0f}`."


def _is_power_limited_class(e: Evidence) -> str | None:
    """The class of card, if its matmuls normally run into its power limit."""
    if not e.datasheet or not e.ceiling:
        return None
    if e.datasheet.power_w <= limits.SMALL_CARD_W or e.is_mobile:
        return "small card"
    per_watt = e.ceiling["rated"] / e.datasheet.power_w
    return "other" if per_watt >= limits.POWER_LIMITED_TFLOPS_PER_W else None


def _inferred_cap(e: Evidence) -> str | None:
    """The evidence for a power cap that no flag shows."""
    if e.burst:
        rated_mhz = e.ceiling and e.ceiling["rated_clock_mhz"]
        down = rated_mhz and e.clock_mhz and e.clock_mhz < limits.CLOCK_DOWN * rated_mhz
        return "Even in a burst, power draw" if down and not _clock_is_very_low(e) else None
    if e.power_share:
        slow = _is_down(e) if e.clock_share else (e.share or 1) < limits.GOOD
        return f"A draw of {e.power_w:.0f} W" if e.power_share >= limits.AT_LIMIT and slow else None
    kind = _is_power_limited_class(e)
    if (
        not e.datasheet
        or not kind
        or e.reasons is not None
        or e.is_small
        or (e.padded_shape and e.on_tensor_cores)
    ):
        return None
    share = e.clock_share or e.share or 1
    fits = limits.POWER_FLOOR[kind] <= share < (limits.CLOCK_DOWN if e.clock_share else 0.85)
    return f"This card's {e.datasheet.power_w:.0f} W limit" if fits else None


def _is_stuck(e: Evidence) -> bool:
    """Whether the clock is lower than a power limit takes a card, whatever is flagged."""
    low = _clock_is_very_low(e) or (e.clock_share or 1) < limits.LOW_CLOCK
    starved = low and (e.power_share or 1) < limits.STARVED
    return starved or bool(
        e.clock_share and _clock_is_very_low(e) and not e.is_mobile and not power_limit_lowered(e)
    )


@CLOCK.rule(supersedes=("low_clock",), prefers=lambda e: not e.burst)
def power_cap(e: Evidence) -> Outcome:
    advice = "That is normal: ratings assume a clock that dense work cannot hold."
    if e.flagged(Reason.SW_POWER_CAP) and _is_down(e) and not _is_stuck(e):
        if not e.power_w or not e.power_limit_w:
            draw = ""
        elif e.power_w >= limits.AT_LIMIT * e.power_limit_w:
            draw = f", at {e.power_w:.0f} of {e.power_limit_w:.0f} W"
        else:
            draw = f", though it drew only {e.power_w:.0f} of {e.power_limit_w:.0f} W"
        return NORMAL, f"Power throttling lowered the clock{_at_clock(e)}{draw}.", advice
    other = power_brake(e) or thermal(e) or e.on_battery or e.flagged(SET_BY_USER)
    cause = None if other or e.light or _is_stuck(e) else _inferred_cap(e)
    return (NORMAL, f"{cause} likely caused throttling{_at_clock(e)}.", advice) if cause else None


@CLOCK.rule(applies=lambda e: e.burst and e.row.get("flops") and not (e.light or e.chosen))
def clock_fell(e: Evidence) -> Outcome:
    """The median of such a burst jumps from run to run, with the moment at which the clock fell."""
    clocks = e.row.get("clock_samples_mhz") or [None]
    samples = [(mhz, s) for mhz, s in zip(clocks, e.row["samples_s"], strict=False) if mhz]
    if not samples:
        return None
    (first_mhz, first_s), (last_mhz, last_s) = samples[0], median_low(samples[len(samples) // 2 :])
    if last_mhz > limits.CLOCK_DOWN * first_mhz:
        return None
    first, last = (units.rate(e.row["flops"] / s / 1e12, e.dtype) for s in (first_s, last_s))
    caught = "after" if e.row["median_s"] > (first_s + last_s) / 2 else "before"
    message = (
        f"The clock fell during the burst, from {first_mhz:.0f} MHz ({first}) to {last_mhz:.0f} "
        f"({last}). The median is from {caught} the fall."
    )
    return NORMAL, message, "`gpubench sustain` gives the settled rate."


@CLOCK.rule(applies=lambda e: not e.light, supersedes=EXPLAINS, prefers=lambda e: not e.burst)
def low_clock(e: Evidence) -> Outcome:
    floor = limits.LOW_LAPTOP_CLOCK if e.is_laptop else limits.LOW_CLOCK
    pinned = e.flagged(SET_BY_USER) and (e.clock_share or 1) < limits.GOOD
    low = pinned or _clock_is_very_low(e) or (e.clock_share or 1) < floor
    read_at_idle = e.flagged(Reason.GPU_IDLE) and not e.live
    if not low or read_at_idle:
        return None
    message = f"Under load the clock was down{_at_clock(e)}"
    if e.flagged(SET_BY_USER) or e.is_integrated:
        advice = "Undo it with `nvidia-smi -rac` and `-rgc`, or on a Jetson with `nvpmodel`."
        return FIXABLE, f"{message}, likely because it is set so.", advice
    if not e.tflops and (e.live or e.reasons is None):
        advice = "Read it under heavy load, as `gpubench checkup` does."
        return UNKNOWN, f"The clock was down{_at_clock(e)}, as it also is at light load.", advice
    if e.burst or (e.reasons is None and (e.power_share or 1) >= limits.GOOD):
        return UNKNOWN, f"{message}, and the readings do not say why.", "Run `gpubench checkup`."
    advice = (
        "Unless the clock was locked (`nvidia-smi -rgc` frees it), cut the machine's power and "
        "start again; if it stays low, suspect the power supply or the card."
    )
    return FAULTY, f"{message}, and neither power nor heat explains it.", advice
