"""Pairs the like measurements of two results, and judges each pair."""

import json
import math
from collections import Counter
from typing import Any

from gpubench import kinds, units
from gpubench.output.rows import flattened
from gpubench.schema import ResultDict, Row, Values, has_shape

SIZES = ("m", "n", "k", "size")
USUAL = (None, "cublas", "bandwidth")
"""Values that a label leaves out."""
# Parts of `system` that move by themselves.
VOLATILE_KEYS = ("pcie.generation", "pcie.width", "index")

MEDIAN_ERROR = math.sqrt(math.pi / 2)
"""The standard error of a median over that of a mean."""
T_95 = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 8: 2.36, 10: 2.26, 20: 2.09, 60: 2.0}
"""Student's factor for 95% confidence, from this many samples up."""
LONE_SAMPLE_NOISE = 0.25
"""What is assumed of a single sample, which shows no spread of its own."""


def _job(result: ResultDict, row: Row) -> tuple[str, str]:
    """What identifies a measurement, and its label. A size that gpubench chose does not count."""
    kind, params = kinds.of(row), row["params"]
    chosen = SIZES if kinds.is_chosen(result) else ()
    job = {k: params[k] for k in kind.job if k not in chosen and params.get(k) not in USUAL}
    words = [row["device"].partition(":")[0], kind.name, *(job[k] for k in job if k not in SIZES)]
    if has_shape(job):
        words.append(units.shape_text([job["m"], job["n"], job["k"]]))
    elif "size" in job or "n" in job:
        words.append(units.size(job["size"]) if "size" in job else f"n={job['n']}")
    details = [params.get(key) for key in kind.detail]
    return json.dumps([words[:2], job, details], sort_keys=True), " ".join(map(str, words))


def measurements(result: ResultDict) -> dict[tuple[str, int], tuple[str, Values]]:
    """Each measurement's label and row, by its job and by how many of that job came before it."""
    found = {}
    seen: Counter[str] = Counter()
    for row in result.get("results", [result]):
        if row["status"] == "ok" and "samples_s" in (kinds.of(row).row or {}) and row["samples_s"]:
            key, label = _job(result, row)
            found[key, seen[key]] = label, row
            seen[key] += 1
    return found


def _uncertainty(row: Row) -> float | None:
    count = len(row["samples_s"])
    if count < 2 or row["stdev_s"] is None:
        return None
    factor = T_95[max(least for least in T_95 if least <= count)]
    return float(factor * MEDIAN_ERROR * row["stdev_s"] / math.sqrt(count) / row["median_s"])


def compare(old: Row, new: Row, threshold: float) -> dict[str, Any]:
    """A pair's main figures, and the new speed over the old."""
    figure = kinds.figure(old) if new[kinds.figure(old)] else "median_s"
    ratio = old[figure] / new[figure] if figure == "median_s" else new[figure] / old[figure]
    spreads = [_uncertainty(old), _uncertainty(new)]
    noise = math.hypot(*(LONE_SAMPLE_NOISE if spread is None else spread for spread in spreads))
    noise = math.hypot(noise, kinds.of(old).drift(old))
    beyond = abs(ratio - 1) > threshold and abs(math.log(ratio)) > noise
    return {
        "figure": figure.removeprefix("settled_"),
        "old": old[figure],
        "new": new[figure],
        "ratio": ratio,
        "uncertainty": None if None in spreads else ratio * noise,
        "change": "same" if not beyond else "faster" if ratio > 1 else "slower",
        "old_clock_mhz": old["clock_mhz"],
        "new_clock_mhz": new["clock_mhz"],
    }


def _setting(result: ResultDict) -> dict[str, Any]:
    system = dict(result.get("system") or {})
    gpus, device = system.pop("gpus", None), result.get("device") or "cpu"
    if gpus and device != "cpu":
        system["gpu"] = gpus[int(device[4:])]
    own = {k: v for k, v in result["params"].items() if k in ("layout", "threads", "tune")}
    facts = dict(flattened(system | {"params": own}))
    return {key: value for key, value in facts.items() if not key.endswith(VOLATILE_KEYS)}


def changes(old: ResultDict, new: ResultDict) -> list[dict[str, Any]]:
    before, after = _setting(old), _setting(new)
    return [
        {"what": key, "old": before.get(key), "new": after.get(key)}
        for key in sorted(before.keys() | after.keys())
        if before.get(key) != after.get(key)
    ]
