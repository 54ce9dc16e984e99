"""Any judged figure that is made worse loses the pass, and never improves a verdict."""

import copy
import csv
import random
from pathlib import Path

import pytest

import gpubench
from gpubench.core import kinds
from gpubench.core.schema import VERDICTS
from gpubench.judge import results
from gpubench.judge.check import check_all

DATA = Path(__file__).parents[1] / "data"
RECORDINGS = sorted((DATA / "h100").glob("*.json"))
WIDE = {"cached_memory", "device_copy", "warm_fill", "own_decode", "own_prefill", "prefill"}
WIDE |= {"memory_at_any_width", "peak_at_any_width"}
"""Metrics whose figures depend on much that is not known, so that only a tenth is sure to miss."""
RATE_UNITS = {"TFLOPS", "TOPS", "GB/s", "tokens/s"}
NEVER_A_RATE = {"latency"}


def grade(result):
    return VERDICTS.index(result["verdict"])


def rows_of(result):
    """A kernel's sweep is judged by its best variant, which is the result itself."""
    return [result] if "samples_s" in result else result.get("results", [result])


def judged_rows(result):
    """The index and the metric of each row of the GPU that has a range."""
    base = results.on_device(result, result["device"])
    for index, row in enumerate(rows_of(result)):
        if row["status"] == "ok" and row["device"] != "cpu" and "samples_s" in row:
            found = kinds.of(row).figures(row, result, results.during(base, row))
            if (figure := next(iter(found), None)) and not isinstance(figure, dict):
                (check, *_) = check_all([figure])
                if check.range:
                    yield index, figure.metric


def with_slower_row(result, index, factor):
    result = copy.deepcopy(result)
    row = rows_of(result)[index]
    for key in ("tflops", "settled_tflops", "gbps", "bus_gbps", "tokens_per_s"):
        if row.get(key):
            row[key] /= factor
    return result


def measured_on_a_gpu():
    loaded = map(gpubench.load, RECORDINGS)
    return [
        pytest.param(result, id=path.stem)
        for path, result in zip(RECORDINGS, loaded, strict=True)
        if result.get("system") and result.get("device", "cpu") != "cpu"
    ]


@pytest.mark.parametrize("result", measured_on_a_gpu())
def test_a_slower_row_of_a_recording(result):
    rng, before = random.Random(0), gpubench.explain(result)
    for index, metric in judged_rows(result):
        size = rows_of(result)[index]["params"].get("size")
        is_mostly_launch = result["benchmark"] == "sweep" and size <= 1024
        least = 10 if metric in WIDE or (metric == "l2" and size < 4e6) or is_mostly_launch else 3
        factors = sorted([rng.uniform(1, least), least, least * rng.uniform(1, 30)])
        after = [gpubench.explain(with_slower_row(result, index, each)) for each in factors]
        grades = [grade(before), *map(grade, after)]
        assert grades == sorted(grades), (index, metric, factors)
        assert after[1]["verdict"] != "normal", (index, metric)


@pytest.mark.parametrize("name", ["idle-1", "acceptance", "peak", "sparse", "llm", "roofline"])
def test_every_rate_of_the_gpu_has_a_range(name):
    checks = gpubench.explain(DATA / f"h100/{name}.json")["checks"]
    on_gpu = [each for each in checks if each["device"] != "cpu"]
    assert {each["metric"] for each in on_gpu if each["outcome"] != "holds"} <= NEVER_A_RATE
    assert all(each["basis"] for each in on_gpu if each["outcome"] == "holds")


def test_a_fleet_finds_any_one_rate_that_falls_behind():
    card = gpubench.load(DATA / "h100/idle-1.json")
    rows = list(judged_rows(card))
    assert len(rows) == 18
    for index, metric in rows:
        result = gpubench.fleet([card, with_slower_row(card, index, 1.5), card])
        assert [len(row["outliers"]) for row in result["results"]] == [0, 1, 0], (index, metric)
        assert result["findings"][0]["code"] == "slow_card"


def slower_figures_of_a_paste(path, rng, most=12):
    """Checks some of its judged rates, and gives their number."""
    saved = gpubench.explain(path, gpu="H100 SXM" if "cutlass.txt" in path.name else None)
    rates = [
        index
        for index, row in enumerate(saved.get("results", ()))
        if row["unit"] in RATE_UNITS and (row.get("expected") or {}).get("outcome") == "holds"
    ]
    assert gpubench.explain(saved)["verdict"] == saved["verdict"]
    for index in rng.sample(rates, min(most, len(rates))):
        row, grades = saved["results"][index], [grade(saved)]
        least = 10 if row["metric"] in WIDE else 3
        if row["metric"] == "collective" and row["work"]["buffer_bytes"] < 16e6:
            least = 30  # a small message is all latency, which differs that much between machines
        for factor in (rng.uniform(1, least), least, least * rng.uniform(1, 30)):
            rows = [*saved["results"]]
            rows[index] = row | {"value": row["value"] / factor}
            grades.append(grade(gpubench.explain({**saved, "results": rows})))
        assert grades == sorted(grades), (path.name, row["figure"], grades)
        assert grades[2] > 0, (
            path.name,
            row["figure"],
            row["metric"],
            row["value"],
            row["expected"],
        )
    return len(rates)


def test_a_slower_figure_from_any_reader():
    rng = random.Random(0)
    paths = sorted((DATA / "outputs").iterdir())
    assert sum(slower_figures_of_a_paste(path, rng) > 0 for path in paths) >= 9


def test_a_slower_figure_in_real_output(shared):
    rng = random.Random(0)
    paths = sorted([*shared.glob("logs/*.txt"), *shared.glob("pastes/n*.txt")])
    assert sum(slower_figures_of_a_paste(path, rng, most=40) for path in paths) > 100


def published():
    with (DATA / "healthy.csv").open() as file:
        for row in csv.DictReader(file):
            work = {key: row[key] for key in ("gpu", "dtype", "size") if row[key]}
            yield row["figure"], float(row["value"]), work
    with (DATA / "llm_speeds.csv").open() as file:
        for row in csv.DictReader(file):
            work = {key: row[key] for key in ("gpu", "model", "weights", "batch", "context")}
            yield "tokens_per_s", float(row["tokens_per_s"]), work


def test_a_slower_typed_figure():
    rng, passed = random.Random(0), 0
    for key, value, work in published():
        before = gpubench.explain(**work, **{key: value})
        if before["verdict"] != "normal":
            continue
        passed += 1
        is_laptop = before["typical"] and before["typical"]["class"] == "laptop"
        least = 10 if is_laptop else 3  # its power limit is not known
        factors = sorted([rng.uniform(1, least), least, rng.uniform(least, 100)])
        after = [gpubench.explain(**work, **{key: value / each}) for each in factors]
        grades = list(map(grade, after))
        assert grades == sorted(grades), (work, value, factors)
        assert after[1]["verdict"] != "normal", (work, value)
    assert passed > 250


def test_a_worse_figure_or_reading_among_any_others():
    """A figure that was too high may become right as it falls, so those cases are left out."""
    rng, tried = random.Random(0), 0
    cards = {"H100 SXM": (700, 3000, 50), "4090": (160, 900, 25), "L4": (70, 240, 24)}
    readings = {
        "clock_mhz": [400, 900, 1400, 1900],
        "temp_c": [50, 88],
        "reasons": [0, 2, 4, 0x20, 0x80, 0x200],
        "size": [1024, 4095, 8192],
        "link": ["gen4x16", "gen4x4"],
    }
    for _ in range(1500):
        gpu, rates = rng.choice(list(cards.items()))
        given = {key: rng.choice(each) for key, each in readings.items() if rng.random() < 0.4}
        for key, rate in zip(("tflops", "gbps", "transfer_gbps"), rates, strict=True):
            given[key] = rate * rng.choice([1, 1, 0.7, 0.3])
        before = gpubench.explain(gpu=gpu, dtype="bf16", **given)
        if before["verdict"] == "suspect" or "not_used" in str(before["findings"]):
            continue
        tried += 1
        given[rng.choice(["tflops", "gbps", "transfer_gbps"])] /= rng.uniform(1, 10)
        assert grade(gpubench.explain(gpu=gpu, dtype="bf16", **given)) >= grade(before), (
            gpu,
            given,
        )
    assert tried > 500


def healthy_outputs():
    """The project's files of other tools, less the faults that some of them show."""
    mended = {
        "gpu_burn.txt": {"41  (WARNING!)": "0", "FAULTY": "OK"},
        "nvbandwidth.txt": {"12.30": "55.00"},
        "p2p.txt": {"0.02": "26.00"},
    }
    sound = "bandwidth_test.txt clpeak.txt cutlass.txt dmon.txt h100-log.csv llama_bench.txt "
    for name in [*mended, *sound.split(), "llama_bench.json", "nccl.txt"]:
        text = (DATA / "outputs" / name).read_text(encoding="utf-8")
        for fault, right in mended.get(name, {}).items():
            text = text.replace(fault, right)
        yield pytest.param(text, id=name)


@pytest.mark.parametrize("text", list(healthy_outputs()))
def test_a_slower_figure_of_another_tool(text, tmp_path):
    (tmp_path / "out").write_text(text, encoding="utf-8")
    rng, tried = random.Random(0), 0
    result = gpubench.explain(tmp_path / "out", gpu="H100 SXM")
    assert result["verdict"] == "normal"
    for index, row in enumerate(result["results"]):
        is_clock = row.get("metric") == "readings" and "clock_mhz" in row["readings"]
        if not is_clock and not (row.get("metric") and (row["expected"] or {}).get("low")):
            continue
        tried += 1
        is_wide = row["metric"] in WIDE or row["metric"].endswith("at_any_width")
        least = 10 if is_wide or row["work"].get("staged") else 3
        if row["work"].get("buffer_bytes", 1e9) < 16e6:
            least = 100  # it is mostly a latency
        grades = []
        for factor in sorted([rng.uniform(1, least), least, least * rng.uniform(1, 30)]):
            worse = copy.deepcopy(result)
            values = worse["results"][index]["readings"] if is_clock else worse["results"][index]
            values["clock_mhz" if is_clock else "value"] /= factor
            grades.append(grade(gpubench.explain(worse)))
        assert grades == sorted(grades), row["figure"]
        assert grades[1] > 0, row["figure"]
    assert tried


def test_a_size_does_not_explain_a_miss_of_the_range_that_allows_for_it():
    sweep = gpubench.load(DATA / "h100/sweep.json")
    for row in sweep["results"]:
        if row["params"]["m"] == 512:
            row["tflops"] /= 10
    result = gpubench.explain(sweep)
    assert (result["verdict"], result["findings"][0]["code"]) == ("unknown", "unexplained")
