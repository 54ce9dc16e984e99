"""Findings about the machine, which hold whatever is measured on it."""

from gpubench.analysis.findings import FAULTY, FIXABLE, UNKNOWN, finding
from gpubench.schema import Finding, GpuInfo, Row


def for_gpu(gpu: GpuInfo) -> list[Finding]:
    found = []
    errors = gpu["ecc_errors"] or {}
    if errors.get("uncorrected"):
        message = f"The memory has had {errors['uncorrected']} errors that ECC could not correct."
        advice = (
            "Restart the machine so that the driver retires them; if they return, replace the card."
        )
        found.append(finding("ecc_errors", message, advice, FAULTY))
    elif errors.get("corrected"):
        message = f"ECC has corrected {errors['corrected']} memory errors since the driver started."
        found.append(
            finding("ecc_errors", message, "That is harmless unless the count keeps growing.")
        )
    if gpu["vgpu_licensed"] is False:
        message = (
            "This virtual GPU has no licence, and is slowed down after 20 minutes without one."
        )
        found.append(finding("unlicensed_vgpu", message, "Check its licence server.", FIXABLE))
    if gpu["mig"]:
        message = (
            f"This is a MIG slice with {gpu['sm_count']} SMs, and the ceilings are the slice's."
        )
        found.append(finding("mig_slice", message, "Do not compare it with a whole card."))
    return found


def for_cpu(cpu: Row) -> list[Finding]:
    if not cpu["quota_cpus"] or cpu["quota_cpus"] >= cpu["affinity_cpus"]:
        return []
    message = (
        f"A quota limits this process to {cpu['quota_cpus']:g} of {cpu['affinity_cpus']} CPUs, so "
        "the CPU's figures are not the whole chip's."
    )
    return [finding("cpu_quota", message, "Raise the container's CPU limit for a fair comparison.")]


def no_gpu(reason: str) -> Finding:
    """Without a driver there may be no card at all; any other reason is something to put right."""
    cause, _, advice = reason.partition("; ")
    severity = UNKNOWN if "no NVIDIA driver" in cause else FIXABLE
    return finding(
        "no_gpu",
        f"There is no GPU to measure: {cause}.",
        f"{advice[:1].upper()}{advice[1:]}.",
        severity,
    )


def wrong_answer(message: str) -> Finding:
    advice = "Undo any overclock, check the cooling, and if it happens again, replace the card."
    return finding("wrong_answer", f"{message[:1].upper()}{message[1:]}.", advice, FAULTY)
