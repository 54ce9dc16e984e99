"""Rules about the work, and about what was expected of it. diagnosis.py lists them in order."""

from gpubench.analysis import thresholds as limits
from gpubench.analysis.ceilings import CUDA_CORE, GEMM, TENSOR_CORE, UNIT_DTYPES
from gpubench.analysis.clock_rules import Outcome
from gpubench.analysis.evidence import Evidence
from gpubench.analysis.findings import FIXABLE, NORMAL, SUSPECT
from gpubench.analysis.reasons import Reason
from gpubench.units import shape_text


def _most_tflops(e: Evidence, unit: str, dtype: str) -> float | None:
    """The most that a true figure could be."""
    if not e.chip:
        return None
    if e.clock_mhz and not e.flagged(Reason.GPU_IDLE):
        return e.chip.tflops(unit, dtype, e.clock_mhz * limits.OTHERS_CLOCK)
    desktop = any(word in e.name for word in ("RTX", "GTX", "GB10"))
    kind = "laptop" if "Laptop" in e.name else "desktop" if desktop else "other"
    return e.chip.tflops(unit, dtype, e.chip.boost_mhz * limits.BOOST_HEADROOM[kind])


def _is_impossible(e: Evidence) -> bool:
    """gpubench's own rates are held to a tighter bound when they are measured."""
    if e.live or not e.chip or not e.dtype or not e.tflops or not e.ceiling:
        return False
    most = _most_tflops(e, *e.chip.matmul_unit(e.dtype))
    return bool(most and e.tflops > most * (1 if e.ceiling["exact"] else 2))


def tf32_as_fp32(e: Evidence) -> Outcome:
    tf32 = e.dtype == "fp32" and _is_impossible(e) and _most_tflops(e, TENSOR_CORE, "tf32")
    if not tf32 or not e.tflops or not e.ceiling or e.tflops > tf32:
        return None
    message = (
        f"{e.tflops:.4g} TFLOPS is beyond this card's {e.ceiling['rated']:.4g} in fp32, and within "
        "its rate in TF32, which keeps 10 bits of fraction. The tool likely used that."
    )
    return SUSPECT, message, "Turn off allow_tf32, and unset NVIDIA_TF32_OVERRIDE."


def above_ceiling(e: Evidence) -> Outcome:
    if not _is_impossible(e) or not e.ceiling or tf32_as_fp32(e):
        return None
    bound = (
        f"at {e.clock_mhz:.0f} MHz is {e.ceiling['at_clock']:.4g}"
        if e.ceiling["at_clock"]
        else f"is rated {e.ceiling['rated']:.4g}"
    )
    message = f"{e.tflops:.4g} TFLOPS in {e.dtype} is beyond this card, whose ceiling {bound}."
    if e.dtype == "fp16" and (e.tflops or 0) <= (_most_tflops(e, TENSOR_CORE, "fp16_acc16") or 0):
        return SUSPECT, f"{message} The tool likely summed in fp16.", "If so, use dtype fp16_acc16."
    advice = "Check that the timer waits for the GPU, the count of operations, and the dtype."
    return SUSPECT, message, advice


def _expects(e: Evidence, figure: float | None) -> bool:
    return bool(e.expected and figure and abs(e.expected / figure - 1) <= limits.SAME_FIGURE)


def _expects_more(e: Evidence) -> bool:
    return bool(e.expected and e.ceiling and e.expected > 1.5 * e.ceiling["rated"])


def _has_half_rate(e: Evidence) -> bool:
    halved = e.dtype in ("fp16", "bf16", "tf32", "fp8") and e.on_tensor_cores
    return bool(halved and e.chip and e.chip.kind in ("geforce", "halved"))


def half_rate(e: Evidence) -> Outcome:
    if not _has_half_rate(e) or not e.ceiling or not (_expects_more(e) or e.dtype == "fp16"):
        return None
    message = (
        f"This card's tensor cores run at half rate when they sum in fp32, so its rating in "
        f"{e.dtype} is {e.ceiling['rated']:.4g}."
    )
    full = e.chip and e.chip.kind == "geforce"
    return (
        NORMAL,
        message,
        "They run at full rate with fp16 sums, and in int8." if full else "That is by design.",
    )


def sparse_rating(e: Evidence) -> Outcome:
    if not e.chip or not e.ceiling or not _expects_more(e) or not e.on_tensor_cores:
        return None
    # On a half-rate card, twice the fp16 rating is better known as the rate with fp16 sums.
    if e.dtype == "fp16" and _expects(e, e.chip.tflops(TENSOR_CORE, "fp16_acc16")):
        return None
    dtypes = (e.dtype or "", *UNIT_DTYPES[TENSOR_CORE])
    source = next((d for d in dtypes if _expects(e, e.chip.sparse_tflops(d))), None)
    if not source:
        return None
    message = (
        f"{e.expected:.4g} is the headline for {source} with 2:4 sparse matrices. The dense rating "
        f"in {e.dtype} is {e.ceiling['rated']:.4g}."
    )
    return NORMAL, message, "Compare with the dense one."


def no_tensor_cores(e: Evidence) -> Outcome:
    if not e.chip or not e.dtype or e.unit != GEMM:
        return None
    if e.dtype == "fp32" and _expects_more(e) and e.chip.has(TENSOR_CORE, "fp16"):
        message = (
            f"fp32 runs on the CUDA cores, which are rated {e.chip.tflops(CUDA_CORE, 'fp32'):.4g}."
        )
        return FIXABLE, message, "For the tensor cores, use fp16, bf16 or tf32."
    if e.dtype in ("fp32", "fp64") or e.chip.has(TENSOR_CORE, e.dtype):
        return None
    if e.chip.has(TENSOR_CORE, "fp16"):
        return FIXABLE, f"This card's tensor cores have no {e.dtype}.", "Use fp16."
    message = f"This card has no tensor cores to speed up {e.dtype}."
    return (
        (FIXABLE, message, "Use fp32.") if e.is_poor else (NORMAL, message, "fp32 may be as fast.")
    )


def misaligned_shape(e: Evidence) -> Outcome:
    if not e.shape or not e.padded_shape:
        return None
    size, padded = shape_text(e.shape), shape_text(e.padded_shape)
    advice = f"Pad it to {padded}."
    if e.padded_tflops and e.tflops:
        message = (
            f"Size {size} gives {e.tflops:.4g} TFLOPS and {padded} gives {e.padded_tflops:.4g}, "
            "because the fast kernels need rows of whole 16-byte pieces."
        )
        return (
            (FIXABLE, message, advice) if e.padded_tflops > limits.PADDED_GAIN * e.tflops else None
        )
    if (
        not e.on_tensor_cores
        or (e.share or 1) >= limits.GOOD
        or (e.live and e.is_small)
        or min(e.shape) < limits.ROW_BYTES
    ):
        return None
    message = (
        f"Size {size} likely misses the fast kernels, which need rows of whole 16-byte pieces."
    )
    return FIXABLE, message, advice


def small_problem(e: Evidence) -> Outcome:
    if not e.shape or not e.chip or not e.is_small or (e.share or 1) >= limits.GOOD:
        return None
    message = (
        f"Size {shape_text(e.shape)} is too little work to keep {e.chip.sm_count} SMs busy: it "
        f"reaches {100 * (e.share or 0):.2g}% of the ceiling."
    )
    if min(e.shape) < limits.THIN < max(e.shape) / 4:
        message += " So thin a product is bound by memory."
    return FIXABLE, message, "Use larger matrices, or batch many of them."


def shared_gpu(e: Evidence) -> Outcome:
    """A process that only holds memory is harmless, so the rate must show it too."""
    sound_work = e.unit != GEMM or (e.shape and not e.is_small and not e.padded_shape)
    fair_ceiling = e.ceiling and e.ceiling["at_clock"] and not no_tensor_cores(e)
    slow = sound_work and fair_ceiling and e.should_reach_ceiling and e.is_poor
    advice = "Find it with `nvidia-smi`, and measure again when it has finished."
    if e.other_processes and (slow or (e.noise or 0) > limits.NOISY):
        sign = f"at {100 * (e.share or 0):.0f}% of its ceiling" if slow else "unevenly"
        count = f"{e.other_processes} other process{'es' * (e.other_processes > 1)}"
        return FIXABLE, f"The GPU is shared with {count}, and the work ran {sign}.", advice
    if not slow or e.other_processes == 0:
        return None
    message = (
        f"The work reached {100 * (e.share or 0):.0f}% of the ceiling at its own clock, which "
        "neither the clock nor the shape explains. Likely another process shares the GPU."
    )
    return FIXABLE, message, advice


def noisy_samples(e: Evidence) -> Outcome:
    if not e.noise or e.noise <= limits.NOISY or shared_gpu(e):
        return None
    message = f"The samples vary by {100 * e.noise:.0f}%, so the rate is uncertain."
    return NORMAL, message, "Close other programs, and take more samples."
