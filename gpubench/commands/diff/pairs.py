"""Pairs the like measurements of two results, and judges each pair."""

import json
import math
from collections import Counter
from typing import Any

from gpubench import units
from gpubench.output.rows import flattened
from gpubench.schema import Params, ResultDict, Row, Values
from gpubench.units import shape_text

# Parameters that say how a job was measured or tuned, and not which job it is.
INCIDENTAL = {
    "device",
    "reps",
    "warmup",
    "threads",
    "layout",
    "seed",
    "tune",
    "sweeps",
    "seconds",
    "noise",
}
SHAPE = {"size", "m", "n", "k"}
LABELS = (
    "name",
    "kernel",
    "dtype",
    "unit",
    "op",
    "variant",
    "block_size",
    "direction",
    "memory",
    "steps",
)
# Parts of `system` that move by themselves.
VOLATILE_KEYS = ("pcie.generation", "pcie.width", "index")

MEDIAN_ERROR = math.sqrt(math.pi / 2)
"""The standard error of a median over that of a mean."""
T_95 = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 8: 2.36, 10: 2.26, 20: 2.09, 60: 2.0}
"""Student's factor for 95% confidence, from this many samples up."""
DRIFT = 0.15
"""What samples do not show. From one run to the next, an H100's clock under a bare loop moves by up
to this much, and so does the rate of a copy, with where its buffer lies."""
LONE_SAMPLE_NOISE = 0.25
"""What is assumed of a single sample, which shows no spread of its own."""


def _job(result: ResultDict, row: Row) -> dict[str, Any]:
    """What identifies a measurement. A size that gpubench chose for the machine does not."""
    chosen = result["benchmark"] in ("checkup", "peak", "sustain", "roofline", "latency") or (
        result["benchmark"] == "bandwidth" and not result["params"]["sizes"]
    )
    dropped = (
        INCIDENTAL
        | (SHAPE if chosen else set())
        | ({"memory"} if row["benchmark"] == "sustain" else set())
    )
    dropped |= (
        {"kernel"}
        if result["benchmark"] in ("checkup", "peak") or row["params"].get("kernel") == "cublas"
        else set()
    )
    params = {key: value for key, value in row["params"].items() if key not in dropped}
    return {"benchmark": row["benchmark"], "on": row["device"].partition(":")[0], **params}


def _label(job: Params) -> str:
    words = [
        job["on"],
        job["benchmark"],
        *(job[key] for key in LABELS if job.get(key) not in (None, "cublas", "bandwidth")),
    ]
    if "m" in job:
        words.append(shape_text([job["m"], job["n"], job["k"]]))
    elif "size" in job or "n" in job:
        words.append(units.size(job["size"]) if "size" in job else f"n={job['n']}")
    return " ".join(map(str, words))


def measurements(result: ResultDict) -> dict[tuple[str, int], tuple[str, Values]]:
    """Each one's label and row, by its job and by how many of that job came before it."""
    found = {}
    seen: Counter[str] = Counter()
    for row in result.get("results", [result]):
        if row.get("samples_s"):
            job = _job(result, row)
            key = json.dumps(job, sort_keys=True)
            found[key, seen[key]] = _label(job), row
            seen[key] += 1
    return found


def _uncertainty(row: Row) -> float | None:
    count = len(row["samples_s"])
    if count < 2:
        return None
    factor = T_95[max(least for least in T_95 if least <= count)]
    return float(factor * MEDIAN_ERROR * row["stdev_s"] / math.sqrt(count) / row["median_s"])


def _drift(row: Row) -> float:
    is_loop = row["params"].get("unit") in ("cuda_core", "tensor_core")
    return DRIFT if is_loop or row["benchmark"] == "transfer" else 0


def judge(old: ResultDict, new: ResultDict, threshold: float) -> dict[str, Any]:
    """The ratio is the new speed over the old."""
    figure = next((key for key in ("tflops", "gbps") if old[key] and new[key]), "median_s")
    if old["benchmark"] in ("bandwidth", "vector_add") and old["gbps"]:
        figure = "gbps"
    figure = "median_s" if old["params"].get("op") == "latency" else figure
    ratio = old[figure] / new[figure] if figure == "median_s" else new[figure] / old[figure]
    spreads = [_uncertainty(old), _uncertainty(new)]
    noise = math.hypot(*(LONE_SAMPLE_NOISE if spread is None else spread for spread in spreads))
    noise = math.hypot(noise, _drift(old))
    beyond = abs(ratio - 1) > threshold and abs(math.log(ratio)) > noise
    return {
        "figure": figure,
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
    own = {
        key: value
        for key, value in result["params"].items()
        if key in ("layout", "threads", "tune")
    }
    facts = dict(flattened(system | {"params": own}))
    return {key: value for key, value in facts.items() if not key.endswith(VOLATILE_KEYS)}


def changes(old: ResultDict, new: ResultDict) -> list[dict[str, Any]]:
    before, after = _setting(old), _setting(new)
    return [
        {"what": key, "old": before.get(key), "new": after.get(key)}
        for key in sorted(before.keys() | after.keys())
        if before.get(key) != after.get(key)
    ]
