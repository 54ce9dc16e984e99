"""Records the readings while the user's own work runs."""

import os
import time
from contextlib import ExitStack
from dataclasses import replace
from types import TracebackType

from gpubench import devices
from gpubench.analysis import diagnosis, evidence, findings, machine_findings, readings
from gpubench.analysis.findings import FIXABLE, UNKNOWN, finding
from gpubench.analysis.reasons import Reason
from gpubench.devices import DeviceName
from gpubench.output import parts, progress
from gpubench.result import Result, new_result
from gpubench.runner import Runner
from gpubench.schema import Finding
from gpubench.system.poller import polling
from gpubench.system.telemetry import Telemetry

BUSY_PERCENT = 50
"""The clock falls at idle, so only readings at this load or more are judged."""
VIEW_INTERVAL_S = 0.25


class Monitor(Result):
    """A result that is filled in when its `with` block ends."""

    def __init__(self, runner: Runner, starts_work: bool = True) -> None:
        """Unless it `starts_work`, what was already running is what the user came to see."""
        empty = dict.fromkeys(("elapsed_s", "telemetry", "busy_percent"))
        params = {"device": runner.device.name}
        values = {**runner.identity, **empty, "readings": [], "verdict": UNKNOWN}
        super().__init__(new_result("monitor", params, **values, system=runner.system))
        self._runner, self._starts_work = runner, starts_work

    @property
    def result(self) -> Result:
        return Result(self)

    def __enter__(self) -> "Monitor":
        self._telemetry = telemetry = self._runner.telemetry()
        self._earlier = _earlier_work(telemetry) if telemetry and self._starts_work else []
        self._started = time.monotonic()
        self._stack = ExitStack()
        if telemetry:
            self._stack.enter_context(telemetry.recording())
            if show := self._stack.enter_context(progress.line("monitor")):
                self._stack.enter_context(
                    polling(lambda: show(parts.readings(telemetry.latest)), VIEW_INTERVAL_S)
                )
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._stack.close()
        self["elapsed_s"] = time.monotonic() - self._started
        runner = self._runner
        if not runner.gpu or not self._telemetry:
            self["findings"] = [machine_findings.no_gpu(runner.device.reason or "")]
            self["verdict"] = diagnosis.verdict(self["findings"], [])
            return
        runner.recount_errors()
        series = self._telemetry.series
        loads = [r["busy_percent"] for r in series if r["busy_percent"] is not None]
        busy = [r for r in series if _is_busy(r)]
        self["readings"], self["telemetry"] = series, readings.summary(series, busy or series)
        self["busy_percent"] = sum(loads) / len(loads) if loads else None
        facts = replace(evidence.of_gpu(runner.gpu), on_battery=runner.system["os"]["on_battery"])
        facts = evidence.with_readings(facts, self["telemetry"] if busy else None)
        found = diagnosis.diagnose(facts) + self._earlier + machine_findings.for_gpu(runner.gpu)
        self["findings"] = findings.gravest_first(found + ([] if busy else [_nothing_seen(series)]))
        self["verdict"] = diagnosis.verdict(self["findings"], [facts])


def _is_busy(reading: dict[str, int | None]) -> bool:
    mask, percent = reading["reasons_mask"], reading["busy_percent"]
    if (mask or 0) & Reason.GPU_IDLE:
        return False
    return mask is not None if percent is None else percent >= BUSY_PERCENT


def _nothing_seen(series: list[dict[str, object]]) -> Finding:
    if series:
        message = (
            f"The GPU was never {BUSY_PERCENT}% busy, so its readings say nothing of its health."
        )
        return finding(
            "gpu_idle", message, "If it should have been, look at what feeds it.", UNKNOWN
        )
    message = "The driver's management library gives no readings here."
    return finding(
        "no_readings", message, "`gpubench sustain` reads the clock without it.", UNKNOWN
    )


def _earlier_work(telemetry: Telemetry) -> list[Finding]:
    use = telemetry.card.read("UtilizationRates")
    others = [
        p for p in telemetry.card.read("ComputeRunningProcesses") or [] if p.pid != os.getpid()
    ]
    if not use or use.gpu < BUSY_PERCENT or not others:
        return []
    message = f"The GPU was already {use.gpu}% busy at the start, likely with another process."
    return [finding("shared_gpu", message, "Find it with `nvidia-smi`.", FIXABLE)]


def monitor(*, device: DeviceName = "auto") -> Monitor:
    """Watch the GPU's clock, power and heat during your own work, and say what held it back.

    Use it as `with gpubench.monitor() as m:`; afterwards `m` is the result.

    Args:
        device: gpu or gpu:N. With auto, a machine without one still runs the work.
    """
    target = devices.resolve(device)
    if target.gpu is None and not target.reason:
        raise ValueError("monitor watches a GPU; device must be gpu or gpu:N")
    return Monitor(Runner(target))
