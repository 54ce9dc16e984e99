"""A result as flat rows, for a data frame or a spreadsheet."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from gpubench.core import kinds
from gpubench.core.schema import ResultDict, Values
from gpubench.core.units import plain, shape_text

LEFT_OUT = {"schema", "created", "system", "results", "readings", "ladder", "outputs", "counters"}
NESTED = {"ceiling", "check", "phases_s", "telemetry", "samples_s"}
DETAILS = {
    *("min_s", "mean_s", "stdev_s", "total_s", "flops", "bytes", "runs_per_sample", "phases_s"),
    *("parts_s", "check", "telemetry", "algorithm", "ceiling", "ceilings", "resources", "typical"),
    *("reps", "warmup", "seed", "tune", "device_reason", "asked_threads"),
}
"""The keys that short rows leave out, with all that is under them but the share of the rating."""


def flattened(values: Values, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Single values under dotted names. Lists of words are joined; series are left out."""
    for key, value in values.items():
        name = prefix + key
        if isinstance(value, Mapping):
            yield from flattened({} if key == "source" else value, f"{name}.")  # a saved result
        elif name.startswith(("typical.tflops.", "typical.gbps", "typical.transfer_gbps")):
            yield from zip((f"{name}.least", f"{name}.most"), value or (None, None), strict=False)
        elif not isinstance(value, list):
            yield name, value
        elif key in ("size", "grid", "block"):
            yield name, shape_text(value) if key == "size" else "x".join(map(str, value))
        elif key.startswith("range_"):
            yield from zip((f"{name}.low", f"{name}.high"), value, strict=False)
        elif key == "gpus":
            yield from flattened({str(i): gpu for i, gpu in enumerate(value)}, f"{name}.")
        elif all(isinstance(item, str) for item in value):
            yield name, " ".join(value)


def _row(result: ResultDict) -> dict[str, Any]:
    own = {key: value for key, value in result.items() if key not in {*LEFT_OUT, "params"}}
    own["findings"] = [found["code"] for found in result["findings"]]
    known = {key: value for key, value in flattened(own) if value is not None or key not in NESTED}
    return {"benchmark": result["benchmark"]} | dict(flattened(result["params"])) | known


def _listed(result: ResultDict) -> list[ResultDict]:
    more = kinds.of(result).more_rows(result)
    return [*more, *result["results"]] if "results" in result else [result, *more]


def rows(result: ResultDict) -> list[dict[str, Any]]:
    """A flat dict for each measurement, all with the same keys."""
    found = [_row(each) for each in _listed(result)]
    keys = dict.fromkeys(key for row in found for key in row)
    return [keys | row for row in found]


def short_rows(result: ResultDict) -> list[dict[str, Any]]:
    """Without the details, empty columns, and parameters that neither name a row nor differ."""
    measurements, found = _listed(result), rows(result)
    params = {key for each in measurements for key, _ in flattened(each["params"])}
    naming = {"device", *(key for each in measurements for key in kinds.of(each).job)}
    is_measurement = len(found) > 1 or kinds.of(result).row_needs
    only_if_varied = {"benchmark", "device_name", *params} - naming if is_measurement else set()

    def is_kept(key: str) -> bool:
        values = {row[key] for row in found}
        if key.partition(".")[0] in DETAILS and key != "ceiling.percent_of_rated":
            return False
        if key == "status":
            return values != {"ok"}
        return len(values - {None}) > 1 if key in only_if_varied else bool(values - {None, ""})

    kept = list(filter(is_kept, found[0] if found else ()))
    return [{key: row[key] for key in kept} for row in found]


def _cell(value: object) -> object:
    """Quotes text that starts like a formula, which a spreadsheet would run."""
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_csv(result: ResultDict) -> str:
    found, page = rows(result), io.StringIO()
    lines = [found[0], *(row.values() for row in found)] if found else []
    csv.writer(page).writerows(map(_cell, line) for line in lines)
    return page.getvalue()
