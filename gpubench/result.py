"""The dict that every function returns."""

import os
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gpubench.errors import InputError, UnavailableError
from gpubench.schema import SCHEMA

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

MEASUREMENT_KEYS = (
    *("device", "device_name"),
    *("samples_s", "median_s", "min_s", "mean_s", "stdev_s", "total_s"),
    *("flops", "bytes", "tflops", "gbps", "phases_s", "check", "clock_mhz", "ceiling", "telemetry"),
)


class Result(dict[str, Any]):
    """A plain, JSON-ready dict that prints as a table. docs/results.md lists its keys."""

    # rich is imported on first use, because it would double the time that `import gpubench` takes.
    def __rich__(self) -> "RenderableType":
        from gpubench.output import terminal

        return terminal.render(self)

    def __repr__(self) -> str:
        from gpubench.output import terminal

        return terminal.to_text(self)

    def _repr_html_(self) -> str:
        from gpubench.output import markup

        return markup.to_html(self)

    def rows(self) -> list[dict[str, Any]]:
        """One flat dict for each measurement, as `pandas.DataFrame` takes them."""
        from gpubench.output import rows

        return rows.rows(self)

    def plot(self) -> "Figure":
        """A matplotlib figure that suits this result."""
        if not find_spec("matplotlib"):
            raise UnavailableError("plots need matplotlib; install it, or the extra `report`")
        from gpubench.output import canvas, charts

        if panels := charts.panels(self):
            return canvas.draw(panels)
        raise InputError(f"this {self['benchmark']} result has nothing to plot; print it instead")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves as .json, .csv, .md or .html, by the suffix. A failure leaves an old file whole."""
        from gpubench.storage import writer

        writer.save(self, path)


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime())


def _envelope(benchmark: str, params: dict[str, Any]) -> dict[str, Any]:
    named = {"schema": SCHEMA, "benchmark": benchmark, "params": params}
    return named | {"status": "ok", "findings": []}


def new_result(benchmark: str, params: dict[str, Any], **values: Any) -> Result:
    """Only the outermost result has `created`, so those that become its rows lose theirs."""
    for row in values.get("results", ()):
        row.pop("created", None)
    return Result(_envelope(benchmark, params) | {"created": now()} | values)


def new_measurement(benchmark: str, params: dict[str, Any], **values: Any) -> Result:
    """Every measurement has the same keys, with None for what it does not know."""
    return Result(_envelope(benchmark, params) | dict.fromkeys(MEASUREMENT_KEYS) | values)
