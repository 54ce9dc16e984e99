"""Findings about the user's own kernel or function."""

import math

from gpubench import units
from gpubench.analysis.findings import FIXABLE, SUSPECT, finding
from gpubench.schema import Finding, ResultDict

WARP = 32
USED_LANES, LOW_OCCUPANCY, NEAR_A_ROOF = 0.75, 0.25, 60
"""Shares below which a geometry wastes the card; and the percent of a ceiling above which it
plainly does not."""


def for_kernel(result: ResultDict, sm_count: int) -> list[Finding]:
    params, resources = result["params"], result["resources"]
    blocks, threads = math.prod(params["grid"]), math.prod(params["block"])
    causes = []
    if blocks < sm_count:
        causes.append(f"its {blocks} blocks leave {sm_count - blocks} of {sm_count} SMs idle")
    if threads < USED_LANES * WARP * math.ceil(threads / WARP):
        causes.append(f"blocks of {threads} threads leave lanes of each warp of {WARP} idle")
    elif resources["occupancy"] < LOW_OCCUPANCY:
        causes.append(f"an SM holds only {resources['occupancy']:.0%} of the threads that it could")
    found = []
    if causes and ((result["ceiling"] or {}).get("percent_of_rated") or 0) < NEAR_A_ROOF:
        advice = "Use more blocks, of a multiple of 32 threads and with fewer resources each."
        found.append(
            finding(
                "idle_geometry",
                f"The launch leaves the card idle: {'; '.join(causes)}.",
                advice,
                FIXABLE,
            )
        )
    if resources["spill_bytes"]:
        message = f"Each thread spills {resources['spill_bytes']} bytes of registers to memory."
        found.append(
            finding(
                "spills", message, "Keep fewer values alive, or loosen the launch bounds.", FIXABLE
            )
        )
    if not result["check"]:
        found.append(
            finding("unchecked", "The kernel's answer is unchecked.", "Give expect to check it.")
        )
    return found


def for_function(result: ResultDict) -> list[Finding]:
    host, found = units.seconds(result["host_s"]), []
    if result["timed_by"] == "host":
        message = (
            "Some or all of the work was not on the given stream, so this is the host's time "
            "until the whole GPU was idle."
        )
        found.append(
            finding("other_stream", message, "If it uses one stream, pass that as stream.")
        )
    elif result["synchronises"]:
        message = (
            "The function waits for the GPU, or fills its queue, so the device's time includes "
            "the host's gaps."
        )
        found.append(
            finding("synchronises", message, "Take out .item(), copies to the host and the like.")
        )
    elif result["launch_bound"]:
        message = (
            f"The host takes {host} to launch what the GPU does in "
            f"{units.seconds(result['median_s'])}, so the launches are the limit."
        )
        found.append(
            finding(
                "launch_bound",
                message,
                "Launch more work at once, or replay a graph. If it waits for another stream, "
                "pass that.",
                FIXABLE,
            )
        )
    return found


def for_counts(found: list[Finding]) -> list[Finding]:
    """A rate above a ceiling here comes from the user's count of the work."""
    advice = "Check flops, bytes and dtype."
    return [
        f | {"advice": advice, "severity": SUSPECT} if f["code"] == "above_ceiling" else f
        for f in found
    ]
