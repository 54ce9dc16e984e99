"""Causes of a rate of arithmetic that lie in the work, or in other work on the card."""

from gpubench.cards import ceilings
from gpubench.cards.ceilings import ROW_BYTES
from gpubench.core import units
from gpubench.core.dtypes import CUDA_CORE, GEMM, RATED, TENSOR_CORE
from gpubench.core.schema import FIXABLE, NORMAL, SUSPECT, UNKNOWN, Finding, finding
from gpubench.judge.figure import FRAMEWORK, Figure
from gpubench.judge.ranges import arithmetic

GOOD = 0.75
"""Of the ceiling. A matmul this fast needs no explanation."""
USUAL_BOOST = 1.25
"""Of the rated clock. Few cards hold more under load, so another cause of a rate is likelier."""
FASTER_FORMS = {"mxfp8": "block-scaled fp8 (MXFP8)", "fp8_acc16": "fp8 with fp16 accumulate"}
FASTER_FORMS |= {"fp16_acc16": "half2, which accumulates in fp16,"}


def _rate(figure: Figure) -> str:
    return units.rate(figure.value or 0, figure.work.dtype, digits=None)


def tf32_off(figure: Figure) -> Finding | None:
    if figure.is_own or figure.work.dtype != "tf32" or arithmetic.is_small(figure):
        return None
    tf32, fp32 = (arithmetic.most_tflops(figure, dtype) for dtype in ("tf32", "fp32"))
    if tf32 < 1.5 * fp32 or (figure.value or 0) > fp32:
        return None
    message = f"{_rate(figure)} is within this card's rate in fp32, so TF32 is likely off."
    advice = "Turn on allow_tf32, and unset NVIDIA_TF32_OVERRIDE if it is 0."
    return finding("tf32_off", message, advice, FIXABLE)


def no_tensor_cores(figure: Figure) -> Finding | None:
    chip, dtype = figure.card.chip, figure.work.dtype
    if not chip or not dtype or figure.work.auto_sized or chip.has(TENSOR_CORE, dtype):
        return None
    if dtype in ("fp32", "fp64") or (dtype == "int8" and chip.has(CUDA_CORE, dtype)):
        return None  # the CUDA cores have an instruction for it
    instead = "fp16" if chip.has(TENSOR_CORE, "fp16") else "fp32"
    if RATED[dtype].bits <= 8 and chip.has(TENSOR_CORE, "fp8"):
        instead = "fp8"
    message = f"This card has no tensor cores for {dtype}."
    return finding("no_tensor_cores", message, f"Use {instead}.", FIXABLE)


def _shape_may_matter(figure: Figure) -> bool:
    return not figure.work.auto_sized and (arithmetic.share(figure) or 1) < GOOD


def misaligned_shape(figure: Figure) -> Finding | None:
    """Where the padded shape was timed too, that decides."""
    work, top = figure.work, figure.ceiling or {}
    if not work.shape or not work.dtype or not (padded := ceilings.padded(work.shape, work.dtype)):
        return None
    is_tiny = (figure.is_own and arithmetic.is_small(figure)) or min(work.shape) < ROW_BYTES
    applies = not is_tiny and top.get("unit") == TENSOR_CORE and _shape_may_matter(figure)
    size, aligned, said = units.shape_text(work.shape), units.shape_text(padded), "is likely slow"
    if work.padded_tflops:
        applies = work.padded_tflops > arithmetic.PADDED_GAIN * (figure.value or 0)
        where = " in a framework such as PyTorch" if work.kernel == FRAMEWORK else ""
        said = f"gives {_rate(figure)}{where} and {aligned} gives {work.padded_tflops:.4g}"
    if not applies:
        return None
    message = f"Size {size} {said}, because the fast kernels need rows of whole 16-byte pieces."
    return finding("misaligned_shape", message, f"Pad it to {aligned}.", FIXABLE)


def too_little_work(figure: Figure) -> Finding | None:
    """For its bytes, or for the card. The range of a sweep's size allows for that already."""
    if not figure.work.shape or not _shape_may_matter(figure) or not arithmetic.is_small(figure):
        return None
    size, severity = units.shape_text(figure.work.shape), NORMAL if figure.work.swept else FIXABLE
    advice = "Use larger matrices, or batch many of them."
    if roof := arithmetic.memory_roof(figure):
        share = (figure.value or 0) / roof
        moves = f"it moves {units.number(share * (figure.card.gbps or 0))} GB/s"
        moves += f", {units.number(100 * share, 2)}% of the theoretical bandwidth"
        if share > 1:
            moves += ", which L2 makes possible"
        return finding("memory_bound", f"Size {size} is memory-bound: {moves}.", advice, severity)
    reaches = f"it reaches {100 * (arithmetic.share(figure) or 0):.2g}% of the ceiling"
    message = f"Size {size} is too little work to saturate the GPU: {reaches}."
    return finding("small_problem", message, advice, severity)


def shared(message: str) -> Finding:
    advice = "Find it with `nvidia-smi`, and measure again when it has finished."
    return finding("shared_gpu", message, advice, FIXABLE)


def _is_slow_for_clock(figure: Figure) -> bool:
    """Of work that nears its ceiling on any card. Of gpubench's own, the simple fp32 loop is the
    best witness: if that is fast, a slow matmul beside it has another cause."""
    work, share = figure.work, arithmetic.share(figure)
    if not figure.mhz or not share or not work.dtype:
        return False
    if figure.is_own or work.unit != GEMM:
        return (work.unit, work.dtype) == (CUDA_CORE, "fp32")
    is_aligned = work.shape and not ceilings.padded(work.shape, work.dtype)
    is_slow = (figure.value or 0) < arithmetic.least_at_clock(figure)
    return bool(is_aligned and is_slow and share < arithmetic.OTHER_SHARE)


def shared_gpu(figure: Figure) -> Finding | None:
    """A process that only holds memory is harmless, so it is blamed only for a low rate."""
    if count := figure.readings.other_processes:
        return shared("The GPU is shared with another process, which slowed it.")
    if count == 0 or figure.card.is_virtual or not _is_slow_for_clock(figure):
        return None
    message = f"The work reached only {arithmetic.share(figure):.0%} of the ceiling at its clock."
    return shared(f"{message} Likely other work shares the GPU.")


def half_rate(figure: Figure) -> Finding | None:
    chip, work, top = figure.card.chip, figure.work, figure.ceiling
    if not chip or not top or top["unit"] != TENSOR_CORE or chip.kind not in ("geforce", "halved"):
        return None
    hopes_for_more = (work.expected or 0) > 1.5 * top["rated"]
    is_halved = work.dtype == "fp16" or (hopes_for_more and work.dtype in ("tf32", "bf16", "fp8"))
    if not is_halved or work.auto_sized:
        return None
    rating = f"This card is rated {top['rated']:.4g} in {work.dtype}"
    message = f"{rating}, as its tensor cores run at half rate with fp32 accumulate."
    advice = "They run at full rate with fp16 accumulate, and in int8."
    return finding("half_rate", message, advice if chip.kind == "geforce" else "That is by design.")


def above_rating(figure: Figure) -> Finding | None:
    """A note, for a rate that the card can still give."""
    rate, top = figure.tflops or 0, figure.ceiling
    if not top or rate <= top["rated"]:
        return None
    mhz, form = top["rated_clock_mhz"], FASTER_FORMS.get(arithmetic.fastest_form(figure))
    why = f"that assumes {mhz:.0f} MHz, and this takes {mhz * rate / top['rated']:.0f} or more"
    if form and rate > (top["at_clock"] or USUAL_BOOST * top["rated"]):
        why = f"on this card {form} is twice as fast"
    elif figure.work.auto_sized and figure.work.burst:  # a table of peaks says so itself
        return None
    message = f"{_rate(figure)} is above the rating of {top['rated']:.4g}: {why}."
    return finding("above_rating", message, "Other cards of this model may give less.")


def _is_within(figure: Figure, most: float) -> bool:
    """Whether that higher limit would allow a rate that is too high for the card's arithmetic."""
    is_over = arithmetic.highest(figure) < (figure.value or 0) <= most
    return is_over and not arithmetic.memory_roof(figure)


def inferred_rating(figure: Figure) -> Finding | None:
    top, most = figure.ceiling, arithmetic.INFERRED * arithmetic.highest(figure)
    if not top or top["exact"] or not _is_within(figure, most):
        return None
    message = f"{_rate(figure)} is above this card's ceiling, which is only inferred."
    return finding("above_rating", message, "Check the timing, and please report it.", UNKNOWN)


def tf32_as_fp32(figure: Figure) -> Finding | None:
    figure = figure.reading(clock_mhz=None)  # that may have been read at idle
    in_tf32 = arithmetic.most_tflops(figure, "tf32")
    if figure.is_own or figure.work.dtype != "fp32" or not _is_within(figure, in_tf32):
        return None
    message = f"{_rate(figure)} is possible only in TF32, which keeps 10 bits of fraction."
    advice = "Turn off allow_tf32, and unset NVIDIA_TF32_OVERRIDE."
    return finding("tf32_as_fp32", message, advice, SUSPECT)


SHAPE = (no_tensor_cores, misaligned_shape, too_little_work)
TOO_HIGH = (inferred_rating, tf32_as_fp32)
