"""The gap between the headline and a measured rate, as steps whose losses add up to it."""

from typing import Any

from gpubench.analysis.evidence import Evidence
from gpubench.schema import Row

Step = dict[str, Any]


def _share(row: Row | None) -> float | None:
    percent = row and row["ceiling"] and row["ceiling"]["percent_at_clock"]
    return percent / 100 if percent else None


def steps(e: Evidence, instructions: Row | None = None, best: Row | None = None) -> list[Step]:
    """Steps that are unknown are left out. `instructions` and `best` are rows of `peak`, which ran
    at other clocks, so they enter by their shares of the ceiling."""
    ceiling = e.ceiling
    if not ceiling or not e.chip or not e.dtype or not e.tflops:
        return []
    at_clock, loop, product = ceiling["at_clock"], _share(instructions), _share(best)
    sparse = e.on_tensor_cores and e.chip.sparse_tflops(e.dtype)
    rated_mhz = ceiling["rated_clock_mhz"]
    candidates = (
        ("sparse headline", sparse, "needs two zeros in every four elements"),
        ("dense rating", ceiling["rated"], f"{e.chip.sm_count} SMs at {rated_mhz:.0f} MHz"),
        ("ceiling at the clock", at_clock, f"the clock was {e.clock_mhz or 0:.0f} MHz"),
        (
            "instruction peak",
            at_clock and loop and at_clock * loop,
            f"a bare loop reaches {loop or 0:.1%} of its ceiling",
        ),
        (
            "best product",
            at_clock and product and at_clock * product,
            f"the best shape reaches {product or 0:.1%} of its ceiling",
        ),
        ("this product", e.tflops, f"{ceiling['percent_of_rated']:.1f}% of the dense rating"),
    )
    ladder: list[Step] = []
    for name, tflops, evidence in candidates:
        if tflops:
            loss = ladder[-1]["tflops"] - tflops if ladder else None
            ladder.append(
                {"step": name, "tflops": tflops, "loss_tflops": loss, "evidence": evidence}
            )
    return ladder
