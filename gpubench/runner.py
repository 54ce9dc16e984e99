"""Runs benchmarks of the C core, and puts their reports into results."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

from gpubench import _core
from gpubench.analysis import ceilings, findings, machine_findings, memory, rate_findings, readings
from gpubench.devices import Device
from gpubench.errors import OutOfMemoryError, UnsupportedError, VerificationError
from gpubench.output import progress
from gpubench.result import Result, new_measurement, new_result
from gpubench.system import gpu, inventory, limits
from gpubench.system.telemetry import Telemetry


class Runner:
    """One device, described once, on which any number of measurements are made."""

    def __init__(self, device: Device, threads: int | None = None) -> None:
        self.device = device
        self.system = inventory.describe(with_gpus=device.gpu is not None)
        if device.reason:
            self.system["gpus"] = []
        self.gpu: dict[str, Any] | None = (
            None if device.gpu is None else self.system["gpus"][device.gpu]
        )
        self.chip = ceilings.chip_of_gpu(self.gpu) if self.gpu else None
        self._card = None if device.gpu is None else gpu.card(device.gpu)
        self.cache_bytes: int | None = (
            self.gpu["l2_bytes"] if self.gpu else self.system["cpu"]["cache_bytes"]
        )
        usable = self.system["cpu"]["usable_cpus"]
        self.threads = min(threads or usable, usable)

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "device": self.device.name,
            "device_name": self.gpu["name"] if self.gpu else self.system["cpu"]["model"],
            "device_reason": self.device.reason,
        }

    def free_bytes(self) -> float:
        """Of the device's memory, now."""
        if self.device.gpu is not None and self.gpu and not self.gpu["integrated"]:
            return _core.gpu_free_bytes(self.device.gpu)
        host = limits.free_memory_bytes()
        return float("inf") if host is None else host

    def recount_errors(self) -> None:
        """After a load, which may have caused some."""
        if self.gpu and self._card:
            self.gpu["ecc_errors"] = gpu.ecc_errors(self._card)

    def telemetry(self) -> Telemetry | None:
        return Telemetry(self._card) if self._card else None

    def measure(
        self,
        benchmark: str,
        params: dict[str, Any],
        title: str,
        telemetry: Telemetry | None = None,
        watch: Callable[[str, float, float], bool] | None = None,
        function: Callable[[], object] | None = None,
        labels: Collection[str] = (),
        **unrecorded: Any,
    ) -> Result:
        """The core gets `params`, less the `labels`, and `unrecorded`; the result keeps `params`.

        `watch` gets the stage, the rate and the clock, and returns True to end a sustained load.
        """
        telemetry = telemetry or self.telemetry()
        given = {name: value for name, value in (params | unrecorded).items() if name not in labels}
        machine = {
            "device": -1 if self.device.gpu is None else self.device.gpu,
            "threads": given.get("threads") or self.threads,
            "host_free_bytes": limits.free_memory_bytes(),
        }
        try:
            with (
                progress.show(f"{title} on {self.device.name}") as update,
                telemetry.recording() if telemetry else nullcontext(),
            ):

                def follow(stage: str, done: int, total: int, tflops: float, mhz: float) -> bool:
                    if update:
                        update(stage.replace("_", " "), done, total)
                    return bool(watch and watch(stage, tflops, mhz))

                report = _core.run(benchmark, given | machine, follow, function)
        except UnsupportedError as error:
            if self.device.reason:
                message = f"there is no GPU ({self.device.reason}), and {error}"
                raise UnsupportedError(message) from None
            raise
        if "cublas_version" in report:
            self.system["cuda"]["cublas"] = report.pop("cublas_version")
        report["telemetry"] = readings.summary(telemetry.series) if telemetry else None
        resolved = params | report.pop("params", {}) | {"device": self.device.name}
        return new_measurement(benchmark, resolved, **self.identity, **report)

    def add_ceiling(self, result: Result, unit: str) -> Result:
        measured = result["params"]["dtype"], result["tflops"], result["clock_mhz"]
        result["ceiling"] = ceilings.for_arithmetic(self.chip, unit, *measured)
        result["findings"] += rate_findings.for_ceiling(result)
        return result

    def add_memory_ceiling(
        self, result: Result, footprint_bytes: int, warn: bool = False
    ) -> Result:
        """Only data that is in memory is judged by the pins. `warn` if it was meant to be."""
        cache_name = "L2" if self.gpu else "cache"
        result["level"] = memory.level(footprint_bytes, self.cache_bytes, cache_name)
        result["ceiling"] = self.memory_ceiling(result) if result["level"] == "memory" else None
        result["findings"] += rate_findings.for_memory(result, footprint_bytes, warn)
        return result

    def memory_ceiling(self, result: Result) -> dict[str, Any] | None:
        pins = self.gpu and ceilings.theoretical_gbps(self.gpu)
        return ceilings.ceiling(result["gbps"], pins, None) if pins else None

    def unsupported_row(self, benchmark: str, params: dict[str, Any], reason: str) -> Result:
        """A row that could not be measured."""
        resolved = params | {"device": self.device.name}
        return new_measurement(
            benchmark, resolved, **self.identity, status="unsupported", reason=reason
        )

    def wrong_answer(
        self, benchmark: str, params: dict[str, Any], error: VerificationError
    ) -> Result:
        """A row with no rate, for the functions whose job is to find faults."""
        row = self.unsupported_row(benchmark, params, "its answer was wrong")
        row["check"] = {"passed": False, "error": None, "tolerance": None}
        row["findings"].append(machine_findings.wrong_answer(str(error)))
        return row

    def attempt(
        self, benchmark: str, params: dict[str, Any], measure: Callable[[], Result]
    ) -> Result:
        """What the device lacks, or has no room for, becomes a row with its reason."""
        try:
            return measure()
        except (UnsupportedError, OutOfMemoryError) as error:
            return self.unsupported_row(benchmark, params, str(error))

    def gather(
        self, benchmark: str, params: dict[str, Any], rows: Sequence[Result], **conclusions: Any
    ) -> Result:
        """The result of a function that measures several things."""
        values = {"results": list(rows), "findings": findings.merged(rows), **conclusions}
        resolved = params | {"device": self.device.name}
        return new_result(benchmark, resolved, **self.identity, **values, system=self.system)
