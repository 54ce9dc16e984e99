"""Rules about a rate that is above its ceiling, or far below it for no known reason."""

from gpubench import kinds
from gpubench.analysis import thresholds as limits
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.reasons import Reason
from gpubench.analysis.rules import clock, setup
from gpubench.analysis.rules.rule import Outcome, Rules
from gpubench.analysis.rules.work import is_users_work
from gpubench.dtypes import TENSOR_CORE
from gpubench.schema import NORMAL, SUSPECT, UNKNOWN

CEILINGS = Rules()


def _most_tflops(e: Evidence, unit: str, dtype: str) -> float:
    """The most that another tool's figure could be, or 0 if that is unknown."""
    if not e.chip:
        return 0
    if e.clock_mhz and not e.flagged(Reason.GPU_IDLE):
        return e.chip.tflops(unit, dtype, e.clock_mhz * limits.OTHERS_CLOCK) or 0
    return e.chip.tflops(unit, dtype, e.chip.boost_mhz * limits.BOOST_HEADROOM[e.form]) or 0


def _beats_arithmetic(e: Evidence) -> bool:
    if not e.chip or not e.dtype or not e.tflops or not e.ceiling:
        return False
    if e.live:
        percent = e.ceiling["exact"] and e.ceiling["percent_at_clock"]
        return (percent or 0) > 100 * limits.ABOVE_CEILING
    most = _most_tflops(e, *e.chip.matmul_unit(e.dtype))
    return e.tflops > most * (1 if e.ceiling["exact"] else 2)


def beats_memory(e: Evidence) -> bool:
    others = limits.MEMORY_HEADROOM if "GeForce" in e.name else 1.01
    return (e.memory_share or 0) > (limits.ABOVE_CEILING if e.live else others)


@CEILINGS.rule()
def above_ceiling(e: Evidence) -> Outcome:
    advice = "Check that the timer waits for the GPU, and the count of the "
    advice += "operations and their dtype." if e.tflops else "bytes."
    if e.live:
        advice = "Do not quote it; please report it with the JSON."
        advice = "Check flops, bytes and dtype." if "flops" in e.row["params"] else advice
    if e.ceiling and e.tflops and _beats_arithmetic(e):
        at_clock, rated = e.ceiling["at_clock"], e.ceiling["rated"]
        bound = f"is {at_clock:.4g} at {e.clock_mhz:.0f} MHz" if at_clock else f"is {rated:.4g}"
        message = f"{e.rate_text} in {e.dtype} is beyond this card, whose ceiling {bound}."
        typed_fp16 = e.dtype == "fp16" and not e.live
        if typed_fp16 and e.tflops <= _most_tflops(e, TENSOR_CORE, "fp16_acc16"):
            message += " The tool likely used fp16 accumulate."
            advice = "If so, use dtype fp16_acc16."
    elif beats_memory(e) and not (e.live and e.may_be_cached):
        message = f"{e.gbps:.4g} GB/s is above the theoretical bandwidth, {e.theoretical_gbps:.4g}."
        advice += " An overclock of the memory would explain it." * bool(e.live and e.cache_bytes)
    elif e.link_gbps and (e.transfer_gbps or 0) > e.link_gbps:
        message = f"{e.transfer_gbps:.4g} GB/s is more than PCIe's {e.link_gbps:.3g} each way."
    else:
        return None
    return SUSPECT, message, advice


@CEILINGS.rule(applies=lambda e: e.dtype == "fp32", supersedes=("above_ceiling",))
def tf32_as_fp32(e: Evidence) -> Outcome:
    if not _beats_arithmetic(e):
        return setup.refused_variable(e, "NVIDIA_TF32_OVERRIDE", "TF32")
    if e.live or not e.ceiling or (e.tflops or 0) > _most_tflops(e, TENSOR_CORE, "tf32"):
        return None
    message = (
        f"{e.rate_text} is beyond this card's {e.ceiling['rated']:.4g} in fp32, and within "
        "its rate in TF32, which keeps 10 bits of fraction. The tool likely used that."
    )
    return SUSPECT, message, "Turn off allow_tf32, and unset NVIDIA_TF32_OVERRIDE."


@CEILINGS.rule(applies=is_users_work)
def unexplained(e: Evidence) -> Outcome:
    # The power limit alone leaves a large matmul on 16-bit tensor cores more than this.
    heavy = e.shape and e.on_tensor_cores and e.dtype in ("fp16", "bf16")
    low = e.is_poor or (heavy and (e.share or 1) < limits.POWER_FLOOR["other"])
    # Power throttling accounts for the clock, and not for a low rate at that clock.
    if e.share and low and e.should_reach_ceiling and (e.clock_mhz or not clock.power_cap(e)):
        message = f"{e.rate_text} is {e.share:.0%} of the ceiling"
    elif e.meant_for_memory and (e.memory_share or 1) < limits.POOR_MEMORY:
        share = 100 * (e.memory_share or 0)
        message = f"{e.gbps:.4g} GB/s is {share:.2g}% of the theoretical bandwidth"
    else:
        return None
    advice = "Run `gpubench checkup` on the card, to tell the card from the program."
    if e.live:
        advice = "Look for other work on the card, and at its clocks in `nvidia-smi -q`."
    return UNKNOWN, f"{message}, and nothing known explains that.", advice


@CEILINGS.rule(applies=lambda e: e.gpu and e.tflops and kinds.of(e.result).gives_verdict)
def unknown_chip(e: Evidence) -> Outcome:
    message = "gpubench has no ceilings for this chip, so its rates of arithmetic are not judged."
    return None if e.chip else (UNKNOWN, message, "Compare them with the card's datasheet.")


# Work that is sampled until it is stable says itself how that ended.
@CEILINGS.rule(applies=lambda e: (e.noise or 0) > limits.NOISY and "stopped_by" not in e.row)
def noisy_samples(e: Evidence) -> Outcome:
    whose = "The samples" if e.gpu else "The CPU's samples"
    message = f"{whose} vary by {e.noise:.0%}, so the rate is uncertain."
    return NORMAL, message, "Close other programs, and take more samples."
