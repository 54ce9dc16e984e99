"""From evidence to findings, and from findings to one verdict."""

from collections.abc import Callable, Iterable, Sequence

from gpubench.analysis import clock_rules, data_rules, work_rules
from gpubench.analysis import thresholds as limits
from gpubench.analysis.clock_rules import Outcome
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.findings import NORMAL, UNKNOWN, VERDICTS, finding, gravest_first
from gpubench.analysis.reasons import Reason
from gpubench.schema import Finding

# Each rule's name is its finding's code. `True` marks those that can account for a low rate.
RULES: tuple[tuple[Callable[[Evidence], Outcome], bool], ...] = (
    (clock_rules.power_brake, True),
    (clock_rules.thermal, True),
    (clock_rules.on_battery, True),
    (clock_rules.low_clock, True),
    (clock_rules.power_limit_lowered, True),
    (clock_rules.power_cap, True),
    (work_rules.above_ceiling, False),
    (work_rules.tf32_as_fp32, False),
    (work_rules.shared_gpu, True),
    (work_rules.misaligned_shape, True),
    (work_rules.small_problem, True),
    (work_rules.no_tensor_cores, True),
    (work_rules.sparse_rating, False),
    (work_rules.half_rate, False),
    (work_rules.noisy_samples, False),
    (data_rules.above_ceiling, False),
    (data_rules.cache_resident, True),
    (data_rules.slow_link, True),
)

MEANINGS = {
    "normal": "nothing is wrong",
    "fixable": "there is something that you can put right",
    "faulty": "the card or its supply has a fault",
    "suspect": "the number cannot be right",
    "unknown": "there is not enough to judge by",
}


def diagnose(e: Evidence) -> list[Finding]:
    found, explained = [], False
    for rule, explains in RULES:
        if outcome := rule(e):
            severity, message, advice = outcome
            found.append(finding(rule.__name__, message, advice, severity))
            # A power cap accounts for the clock, and not for a low rate at that clock.
            explained |= explains and not (rule is clock_rules.power_cap and e.clock_mhz)
    return gravest_first(found if explained else found + _unexplained(e))


def _unexplained(e: Evidence) -> list[Finding]:
    # The power limit alone leaves a large product on 16-bit tensor cores more than this.
    floor = (
        limits.POWER_FLOOR["other"]
        if e.shape and e.on_tensor_cores and e.dtype in ("fp16", "bf16")
        else 0
    )
    if e.share and e.should_reach_ceiling and (e.is_poor or e.share < floor):
        message = f"{e.tflops:.4g} TFLOPS is {100 * e.share:.0f}% of the ceiling"
    elif e.gbps and e.datasheet and e.gbps < limits.POOR_MEMORY * e.datasheet.gbps:
        message = f"{e.gbps:.4g} GB/s is {100 * e.gbps / e.datasheet.gbps:.0f}% of the pins' rate"
    else:
        return []
    advice = "Run `gpubench checkup` on the card, to tell the card from the program."
    advice = "Look for other work on the card, games and displays too." if e.live else advice
    return [finding("unexplained", f"{message}, and nothing known explains that.", advice, UNKNOWN)]


def can_judge(e: Evidence) -> bool:
    """Whether an absence of findings would mean anything."""
    rate = (
        e.share or (e.gbps and e.datasheet) or (e.transfer_gbps and data_rules.link_under_load(e))
    )
    readings = e.clock_share or e.reasons is not None
    return bool(rate or (readings and not e.flagged(Reason.GPU_IDLE)))


def verdict(found: Sequence[Finding], evidence: Iterable[Evidence]) -> str:
    least = NORMAL if any(map(can_judge, evidence)) else UNKNOWN
    return max((least, *(each["severity"] for each in found)), key=VERDICTS.index)
