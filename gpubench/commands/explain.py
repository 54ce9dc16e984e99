"""explain: the diagnosis, for a number or the output of any tool, or for a saved result."""

import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Annotated, Any, cast

from gpubench.cards import datasheets, llm_memory, models, names
from gpubench.cards.ceilings import read_link
from gpubench.core import arguments, units
from gpubench.core.data import grouped
from gpubench.core.dtypes import MATMUL_DTYPES
from gpubench.core.errors import InputError
from gpubench.core.kinds import Kind, Read, Several, WordList, checked, one_dtype
from gpubench.core.quantities import quantity
from gpubench.core.schema import NORMAL, Lenient, Params, ResultDict, Row, Values, copied
from gpubench.judge import fleet, keywords, other_tools, results, tokens
from gpubench.judge.sensors import read_reasons
from gpubench.judge.step import summary as step
from gpubench.measure.trace import analyse
from gpubench.readers import model_files, pasted, traces
from gpubench.report import checkup, parts, reader
from gpubench.report.parts import Block, Heading, Table, joined
from gpubench.report.result import Result, new_result, restored

HEADER = ["Figure", "Value", "Expected"]
TYPED_UNITS = {"gbps": "GB/s", "transfer_gbps": "GB/s from the host"}
TYPED_UNITS |= {"peer_gbps": "GB/s between GPUs", "bus_gbps": "GB/s of bus bandwidth"}
TYPED_UNITS |= {"tokens_per_s": "tokens/s", "prefill_tokens_per_s": "tokens/s of prefill"}
HEADLINE = ("tflops", "gbps", "clock_mhz", "ceiling")
Gbps = Annotated[Any, Read(quantity, ["GB/s"])]
Watts = Annotated[Any, Read(quantity, ["W"], 10_000)]
TokensPerS = Annotated[Any, Several(quantity, ["tokens/s"])]
MOST_CHECKS, MOST_MISSES, MOST_CARDS = 40, 3, 16
_SIZE = r", [\d.]+ [kMGT]?B$"


@checked
def explain(
    file: WordList = None,
    *,
    gpu: Annotated[Any, Several(lambda _, name: names.given(name))] = None,
    dtype: Annotated[Any, one_dtype(MATMUL_DTYPES)] = None,
    tflops: Annotated[Any, Read(quantity, ["TFLOPS"])] = None,
    gbps: Gbps = None,
    transfer_gbps: Gbps = None,
    peer_gbps: Gbps = None,
    bus_gbps: Gbps = None,
    gpus: Annotated[Any, Read(arguments.count, 10**6, 2)] = None,
    expected: Annotated[Any, Read(quantity, ["TFLOPS", "GB/s"])] = None,
    size: Annotated[Any, Several(lambda _, size: list(arguments.shape(size)))] = None,
    buffer_bytes: Annotated[Any, Read(arguments.size)] = None,
    link: Annotated[Any, Several(lambda _, link: "gen{}x{}".format(*read_link(link)))] = None,
    clock_mhz: Annotated[Any, Read(quantity, ["MHz"], 10_000)] = None,
    power_w: Watts = None,
    power_limit_w: Watts = None,
    temp_c: Annotated[Any, Read(quantity, ["C"], 150)] = None,
    reasons: Annotated[Any, Several(lambda _, reasons: read_reasons(reasons))] = None,
    on_battery: bool | None = None,
    model: Annotated[Any, Several(lambda _, model: model_files.find(model))] = None,
    weights: llm_memory.Format = None,
    tokens_per_s: TokensPerS = None,
    prefill_tokens_per_s: TokensPerS = None,
    batch: llm_memory.Batch = None,
    context: llm_memory.Context = None,
    kv: llm_memory.Kv = None,
    split: llm_memory.Split = None,
    gpu_layers: llm_memory.GpuLayers = None,
    cpu_moe_layers: llm_memory.MoeLayers = None,
    host_gbps: llm_memory.HostGbps = None,
) -> Result:
    """Judge another tool's output, or a number from it. It needs no GPU; give what you know.

    Args:
        file: a result or its file; or the output of nvidia-smi, dmesg or a benchmark, in one or
            several files, where - is standard input. Only gpu goes with these, and with a
            language model's output the keywords about the model.
        gpu: the card's name. An unlisted card is judged from its readings alone.
        dtype: the dtype of the measured rate: one of matmul's, or fp4, mxfp8 or fp8_acc16.
        tflops: the measured rate of arithmetic.
        gbps: the measured bandwidth of the GPU's memory.
        transfer_gbps: the measured rate of copies to or from the host.
        peer_gbps: the measured rate of copies from one GPU to another.
        bus_gbps: an all-reduce's bus bandwidth, which nccl-tests calls busbw.
        gpus: how many GPUs took part in the all-reduce. 8 by default.
        expected: the figure that you hoped for.
        size: the matmul's size: n or (m, n, k).
        buffer_bytes: the size of the bandwidth test, the copy or the all-reduce, such as 16MiB.
        link: the PCIe link, such as gen4x16.
        clock_mhz: the SM clock under load.
        power_w: the power drawn under load.
        power_limit_w: the card's power limit.
        temp_c: the temperature under load.
        reasons: nvidia-smi's clock-event reasons, as a mask such as 0x4 or as names.
        on_battery: whether the machine ran on battery.
        model: a language model's name, tag or file, as llm_estimate takes it.
        weights: the format of the model's weights, such as Q4_K_M or bf16.
        tokens_per_s: the rate at which the model generates, over the whole batch.
        prefill_tokens_per_s: the rate at which the model reads a prompt.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    about_model, remarks = tokens.read_keywords(given)
    params = {name: value for name, value in given.items() if name != "file"} | about_model
    if file is None:
        return new_result("explain", params, **keywords.judge(params, model, remarks))
    files = list(file) if isinstance(file, list | tuple) else [file]
    if not files:
        raise InputError("file is empty; give at least one")
    text = " ".join(str(each) for each in files if isinstance(each, str | int))
    if datasheets.matches(text) and not any(os.path.lexists(str(each)) for each in files):
        raise InputError(f"there is no file {arguments.shown(text)}; a card goes in gpu (--gpu)")
    if params.keys() - {"gpu", *about_model}:
        raise InputError("a file takes no other arguments but gpu and those about a model")
    if isinstance(file, dict):
        return restored(_of_saved(file, files, params))
    if not files[1:] and not about_model and (profile := traces.named_by(files[0])):
        return analyse(profile, gpu)
    with ExitStack() as stack:
        opened = [_open(each, stack) for each in files]
        for path, each in opened:
            if pasted.is_saved_result(path, each):
                return restored(_of_saved(reader.read_from(path, each), files, params))
        found = tokens.with_keywords(pasted.read(opened, gpu), params)
        return _explained(params, other_tools.judged(found, model))


def _open(path: Any, stack: ExitStack) -> tuple[str, io.BufferedReader]:
    if path == "-":
        return "standard input", cast(io.BufferedReader, sys.stdin.buffer)
    file = stack.enter_context(arguments.path(path).open("rb"))
    return os.fsdecode(path), file


def _explained(params: Params, values: Values) -> Result:
    empty: dict[str, Any] = dict.fromkeys((*HEADLINE, "typical")) | {"checks": [], "ladder": []}
    return new_result("explain", dict(params), **empty | dict(values))


def _of_saved(file: ResultDict, files: Sequence[object], given: Params) -> Result:
    """Its figures are judged again. The answer keeps them as its `source`, to be judged later."""
    if files[1:] or given:
        raise InputError("a saved result takes no other arguments or files, as it names its card")
    saved = reader.obtain(file)
    if saved.get("source") and saved["benchmark"] == "explain":
        saved = reader.obtain(saved["source"])
    kind = saved["benchmark"]
    params = {key: value for key, value in saved["params"].items() if value is not None}
    if kind == "trace" and "results" in saved:
        return Result(saved, **step.again(saved))
    if saved.get("tools"):
        found = other_tools.migrated(saved) if saved.get("problems") is None else saved
        return _explained(params, other_tools.judged(copied(found, Lenient)))
    if kind == "explain" and "benchmark" not in params:
        model = models.saved_as(params.get("model"))
        remarks = [found for found in saved["findings"] if found["code"] == "other_weights"]
        return new_result("explain", params, **keywords.judge(params, model, remarks))
    values = {key: saved.get(key) for key in ("device", "device_name")} | {"source": saved}
    if kind == "fleet":
        cards = [dict(card) for card in saved.get("results", [saved])]
        values |= fleet.conclude(cards, params.get("expect"))
    elif kind == "explain":  # it lacks its source, so only what was found wrong still counts
        values |= results.concluded([], saved["findings"], asked=True)
    else:
        checks, conclusions = results.again(saved)
        values |= conclusions
        if saved["status"] == "ok" and saved.get("samples_s"):
            values |= {key: saved.get(key) for key in HEADLINE}
            if main := results.main_rate([each.figure for each in checks if not each.figure.rate]):
                values.update(tflops=main.value, clock_mhz=main.mhz, ceiling=main.ceiling)
    return _explained({"benchmark": kind, "dtype": params.get("dtype")}, values)


def _checks(checks: list[Row]) -> list[Block]:
    """The figures of a saved result that are judged; of very many, those that miss their range."""
    rows = [{**check, "figure": check["label"], "expected": check} for check in checks]
    judged = [row for row in rows if row["outcome"] != "shown"]
    missed = [row for row in judged if row["outcome"] != "holds"]
    listed = missed[:MOST_CHECKS] if judged[MOST_CHECKS:] else judged
    summary = f"{len(judged) - len(missed)} of {len(judged)} figures are in their expected ranges."
    if only_shown := len(checks) - len(judged):
        summary += f" {only_shown} more are not judged."
    table = Table(HEADER, [_cells([row]) for row in listed])
    return [table, summary, *parts.bases(listed)] if judged else []


def _ranges(result: ResultDict) -> Iterator[str]:
    """Of typed figures. The clock's is given only if there is no other."""
    ranged = [check for check in result["checks"] or () if check["basis"] and check["unit"]]
    for check in [each for each in ranged if each["metric"] != "clock"] or ranged:
        limits = f"{parts.expected({**check, 'outcome': None})} {check['unit']}"
        yield f"Expected {check['label']}: {limits}, from {check['basis']}."
    if usual := result["typical"]:
        rates = {f"{units.rate_unit(d)} in {d}": span for d, span in usual["tflops"].items()}
        rates |= {"GB/s in memory": usual["gbps"], "GB/s from the host": usual["transfer_gbps"]}
        said = joined(*(f"{units.span(span)} {unit}" for unit, span in rates.items() if span))
        has_basis = any(check["basis"] == usual["basis"] for check in ranged)
        yield f"Typical: {said}." if has_basis else f"Typical: {said} ({usual['basis']})."


def _is_miss(row: Row) -> bool:
    return parts.lookup(row, "expected.outcome") in ("low", "high")


def _is_rate(row: Row) -> bool:
    return bool(row["unit"].endswith(("/s", "OPS")))


def _lines(rows: Sequence[Row]) -> list[list[Row]]:
    """The rows of each line. Of a test with many sizes, the largest and some misses stand."""

    def test_of(row: Row) -> object:
        """Cards share a line only if they are of one model, and are all judged."""
        return re.sub(_SIZE, "", row["figure"]), row["unit"], row["device_name"], not row["verdict"]

    rows = [row for row in rows if row["figure"] and row.get("metric") != "readings"]
    lines = []
    for test in grouped(rows, test_of).values():
        test.sort(key=lambda row: parts.lookup(row, "work.buffer_bytes") or 0)
        *smaller, largest = grouped(test, lambda row: row["figure"]).values()
        lines += [*[line for line in smaller if any(map(_is_miss, line))][-MOST_MISSES:], largest]
    return lines


def _cells(line: Sequence[Row], names_card: bool = False) -> list[str]:
    """The range is that of the first row that is outside its own, or else of the first."""
    row = next(filter(_is_miss, line), line[0])
    values = [each["value"] for each in line if each["value"] is not None]
    value = f"{units.span(values, units.typed)} {row['unit']}".replace(" %", "%") if values else ""
    is_unjudged = _is_rate(row) and not row.get("verdict") and not row.get("expected")
    text = "not judged" if is_unjudged else parts.expected(row.get("expected") or {})
    return [joined(row["figure"], names_card and row["card"]), value.strip() or units.DASH, text]


def _view_of_tools(result: ResultDict) -> list[Block]:
    cards, lines = result.get("cards") or [], _lines(result.get("results") or [])
    counts = Counter(each["name"] or ("GPU" if cards[1:] else each["card"]) for each in cards)
    names = joined(*(f"{n} x {name}" if n > 1 else name for name, n in counts.items()))
    if len(cards) == 1 and cards[0]["name"] and re.match("GPU [1-9]", cards[0]["card"]):
        names += f" ({cards[0]['card']})"
    title = joined(f"Read {joined(*result['tools'])}", names, separator=": ")
    found: list[Block] = [Heading(title)]
    listed = [each for each in cards if len(cards) <= MOST_CARDS or each["verdict"] != NORMAL]
    if cards[1:] and listed:
        cells = [[each["card"], each["name"] or units.DASH, each["verdict"]] for each in listed]
        found.append(Table(["Card", "Name", "Verdict"], cells, labels=3))
    found.append(Table(HEADER, [_cells(line, names_card=len(counts) > 1) for line in lines]))
    ranged = (row for line in lines for row in line if _is_miss(row) or _is_rate(row))
    found += parts.bases(row for row in ranged if row.get("expected"))
    if count := result.get("unread_lines"):
        found.append(f"{count:,} {'line was' if count == 1 else 'lines were'} not understood.")
    return found


def _view(result: ResultDict) -> list[Block]:
    if result.get("tools"):
        return _view_of_tools(result)
    params, ceiling = result["params"], result["ceiling"] or {}
    rates = [f"{units.typed(params[k])} {unit}" for k, unit in TYPED_UNITS.items() if params.get(k)]
    if tflops := params.get("tflops"):
        rate = units.rate(tflops, checkup.gap_dtype(result), digits=None)
        rates.insert(0, joined(rate, checkup.gap_dtype(result), separator=" in "))
    model = joined(params.get("model"), params.get("weights"), separator=" in ")
    what = joined(joined(*rates), model, separator=" of ") or params.get("benchmark") or "Readings"
    blocks: list[Block] = [Heading(joined(what, result["device_name"], separator=" on "))]
    if "benchmark" in params:  # it is of a saved result
        return [*blocks, *_checks(result["checks"] or []), *checkup.gap_table(result)]
    if span := result.get("range_tokens_per_s"):
        limit = units.number(result.get("limit_tokens_per_s"))
        blocks.append(f"Typical in llama.cpp: {units.span(span)}. The limit is {limit}.")
    elif len(rates) == 1 and ceiling.get("percent_of_rated") and not result.get("ladder"):
        rated = units.number(ceiling["rated"])
        blocks.append(f"That is {parts.share(result)} of the rated {rated}.")
    return [*blocks, *checkup.gap_table(result), *_ranges(result)]


def _saved_figures(result: ResultDict) -> list[Row]:
    checks = result.get("source") and result.get("checks")
    return [{"benchmark": "explain", "params": {}, "findings": [], **each} for each in checks or ()]


_NEEDS = "results.card results.tool results.figure results.unit"
KIND = Kind(explain, view=_view, plots=(checkup.gap_bars,), needs=_NEEDS, more_rows=_saved_figures)
