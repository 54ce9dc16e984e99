"""spec: a card's ratings, with no GPU present."""

from gpubench.analysis import ceilings, datasheets
from gpubench.commands.spec import view
from gpubench.dtypes import CUDA_CORE, GEMM, TENSOR_CORE, UNIT_DTYPES
from gpubench.kinds import Command, Kind
from gpubench.result import Result, new_result
from gpubench.schema import POSITIVE


def spec(name: str | int) -> Result:
    """Give a card's dense ratings and memory bandwidth. It needs no GPU.

    Args:
        name: the card, such as 4090, "RTX 3060 Ti" or "Tesla V100-SXM2-32GB".
    """
    card = datasheets.find(name)
    chip = ceilings.chip_of_datasheet(card)
    by_unit = {
        f"{unit}_tflops": {d: chip.tflops(unit, d) for d in UNIT_DTYPES[unit] if chip.has(unit, d)}
        for unit in (CUDA_CORE, TENSOR_CORE)
    }
    units = {dtype: chip.matmul_unit(dtype) for dtype in UNIT_DTYPES[GEMM]}
    sparse = {dtype: chip.sparse_tflops(dtype) for dtype in UNIT_DTYPES[TENSOR_CORE]}
    return new_result(
        "spec",
        {"name": str(name)},
        name=card.name,
        tflops={dtype: chip.tflops(*unit) for dtype, unit in units.items()},
        gbps=card.gbps,
        sparse_tflops={dtype: rate for dtype, rate in sparse.items() if rate},
        **by_unit,
        compute_capability=card.capability,
        sm_count=card.sm_count,
        boost_clock_mhz=card.boost_mhz,
        tensor_clock_mhz=card.tensor_mhz,
        memory_gb=card.memory_gb,
        power_w=card.power_w,
        laptop=card.is_laptop,
        source=card.source,
    )


_KEYS = {
    "name compute_capability source": str,
    "tflops sparse_tflops cuda_core_tflops tensor_core_tflops": {str: POSITIVE},
    "gbps sm_count boost_clock_mhz tensor_clock_mhz? memory_gb power_w": POSITIVE,
    "laptop": bool,
}
_COMMAND = Command(several=["name"], strict=None)
KIND = Kind("spec", spec, view.blocks, [view.rating_bars], _KEYS, command=_COMMAND)
