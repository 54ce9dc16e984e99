"""All that is known about one number, whether gpubench measured it or the user brought it."""

import math
from dataclasses import dataclass, replace
from typing import Any

from gpubench.analysis import ceilings, reasons
from gpubench.analysis import thresholds as limits
from gpubench.analysis.datasheets import Datasheet
from gpubench.arguments import Shape
from gpubench.schema import GpuInfo, Row, Values

ELEMENT_BYTES = {"fp64": 8, "fp32": 4, "tf32": 4, "fp8": 1, "int8": 1}
"""The other dtypes have two."""


@dataclass(frozen=True)
class Evidence:
    """None is unknown, throughout."""

    name: str = ""
    datasheet: Datasheet | None = None
    chip: ceilings.Chip | None = None
    boost_mhz: float | None = None
    """As the device reports it, for a chip that is not known."""
    live: bool = False
    """gpubench took the readings itself."""
    burst: bool = False
    """The load was too short for NVML's readings to follow it."""

    dtype: str | None = None
    unit: str = ceilings.GEMM
    shape: Shape | None = None
    batch: int = 1
    tflops: float | None = None
    expected: float | None = None
    padded_tflops: float | None = None
    noise: float | None = None

    gbps: float | None = None
    buffer_bytes: int | None = None
    transfer_gbps: float | None = None
    link: tuple[int, int] | None = None

    clock_mhz: float | None = None
    power_w: float | None = None
    power_limit_w: float | None = None
    default_power_limit_w: float | None = None
    temp_c: float | None = None
    reasons: int | None = None
    on_battery: bool | None = None
    other_processes: int | None = None

    def flagged(self, mask: int) -> bool:
        return bool((self.reasons or 0) & mask)

    @property
    def ceiling(self) -> dict[str, Any] | None:
        if self.dtype:
            clock_mhz = (
                None if self.flagged(reasons.Reason.GPU_IDLE) and not self.live else self.clock_mhz
            )
            return ceilings.for_arithmetic(self.chip, self.unit, self.dtype, self.tflops, clock_mhz)
        return None

    @property
    def share(self) -> float | None:
        """Of the ceiling at the clock if that is known, or else of the rating."""
        ceiling = self.ceiling
        percent = ceiling and (ceiling["percent_at_clock"] or ceiling["percent_of_rated"])
        return percent / 100 if percent else None

    @property
    def is_poor(self) -> bool:
        floor = limits.POOR.get(self.dtype or "", limits.POOR["other"])
        return (self.share or 1) < (floor if self.unit == ceilings.GEMM else limits.POOR_LOOP)

    @property
    def should_reach_ceiling(self) -> bool:
        """Products, and the one loop that is simple enough to be at its ceiling on any card."""
        return self.unit == ceilings.GEMM or (self.unit, self.dtype) == (ceilings.CUDA_CORE, "fp32")

    @property
    def on_tensor_cores(self) -> bool:
        return bool(self.ceiling and self.ceiling["unit"] == ceilings.TENSOR_CORE)

    @property
    def clock_share(self) -> float | None:
        boost_mhz = self.chip.boost_mhz if self.chip else self.boost_mhz
        return self.clock_mhz / boost_mhz if self.clock_mhz and boost_mhz else None

    @property
    def power_share(self) -> float | None:
        limit_w = self.power_limit_w or (
            self.datasheet and not self.is_mobile and self.datasheet.power_w
        )
        return self.power_w / limit_w if self.power_w and limit_w else None

    @property
    def is_integrated(self) -> bool:
        return bool(self.chip and self.chip.capability in ("7.2", "8.7"))

    @property
    def is_mobile(self) -> bool:
        return self.is_integrated or self.is_laptop

    @property
    def is_laptop(self) -> bool:
        """Before Ampere, a laptop's GPU had the desktop card's name."""
        older = "GeForce" in self.name and ("Max-Q" in self.name or self.on_battery is not None)
        return older or "Laptop" in self.name

    @property
    def is_small(self) -> bool:
        if not self.shape or not self.chip or not self.ceiling:
            return False
        m, n, k = self.shape
        tiles = math.ceil(m / 128) * math.ceil(n / 128) * self.batch
        ideal_s = 2 * m * n * k * self.batch / (self.ceiling["rated"] * 1e12)
        few = tiles < limits.FEW_WAVES * self.chip.sm_count
        return ideal_s < limits.SHORT_S or few or min(self.shape) < limits.THIN

    @property
    def padded_shape(self) -> Shape | None:
        """The next shape up whose rows are whole 16-byte pieces, if this one's are not."""
        if not self.shape or not self.dtype:
            return None
        step = limits.ROW_BYTES // ELEMENT_BYTES.get(self.dtype, 2)
        m, n, k = (math.ceil(size / step) * step for size in self.shape)
        return None if (m, n, k) == self.shape else (m, n, k)


def of_gpu(gpu: GpuInfo) -> Evidence:
    return Evidence(
        name=gpu["name"],
        datasheet=ceilings.datasheet_of_gpu(gpu),
        chip=ceilings.chip_of_gpu(gpu),
        boost_mhz=gpu["boost_clock_mhz"],
        live=True,
        power_limit_w=gpu["power_limit_w"],
        default_power_limit_w=gpu["default_power_limit_w"],
    )


def with_readings(evidence: Evidence, telemetry: Values | None) -> Evidence:
    if not telemetry:
        return evidence
    return replace(
        evidence,
        clock_mhz=evidence.clock_mhz or telemetry["clock_mhz"],
        power_w=None if evidence.burst else telemetry["power_w"],
        power_limit_w=telemetry["power_limit_w"] or evidence.power_limit_w,
        temp_c=telemetry["temp_c"],
        reasons=None if telemetry["reasons"] is None else reasons.read(telemetry["reasons"]),
        other_processes=telemetry["other_processes"],
    )


def of_measurement(row: Row, system: Values) -> Evidence:
    """For a GPU's product, instruction loop or sustained load."""
    params = row["params"]
    sustained = "settled_tflops" in row
    many = len(row["samples_s"]) >= 5 and not sustained
    evidence = replace(
        of_gpu(system["gpus"][int(row["device"].partition(":")[2])]),
        burst=not sustained,
        dtype=params["dtype"],
        unit=params.get("unit", ceilings.GEMM),
        shape=(params["m"], params["n"], params["k"]) if "m" in params else None,
        batch=params.get("batch", 1),
        tflops=row["settled_tflops" if sustained else "tflops"],
        clock_mhz=row["settled_clock_mhz" if sustained else "clock_mhz"],
        padded_tflops=row.get("padded_tflops"),
        noise=row["stdev_s"] / row["median_s"] if many else None,
        on_battery=system["os"]["on_battery"],
    )
    return with_readings(evidence, row["telemetry"])
