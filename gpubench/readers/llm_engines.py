"""Tokens a second from llama-bench's table, CSV or JSON, and from `ollama run` and `ollama ps`."""

import csv
import re
from collections import deque
from typing import Any

from gpubench.cards import models
from gpubench.cards.models import KV_BITS, Model
from gpubench.core.errors import InputError
from gpubench.readers.run import NUMBER, Gpu, Line, Reader, Run

_PAIR = r'"(\w{1,40})": ?(?:"([^"]{0,400})"|([\w.+-]{1,30})(?= ?[,}]|$))'
SAME_COUNT, SAME_SIZE, LONGEST_OBJECT, LONGEST_CHAT = 0.01, 0.06, 20_000, 1000
SIZES = {" - Medium": "_M", " - Small": "_S", " - Large": "_L"}
FULL_BATCH = 256
"""With fewer tokens in a step, reading the prompt does not saturate the GPU."""
# The table's names of columns, and those of the other formats.
COLUMNS = {"model": "model_type", "backend": "backends", "ngl": "n_gpu_layers", "t/s": "avg_ts"}
COLUMNS |= {"nkvo": "no_kv_offload", "ncmoe": "n_cpu_moe", "ot": "tensor_buft_overrides"}
COLUMNS |= {"sm": "split_mode", "params": "model_n_params", "size": "model_size"}
COLUMNS |= {"dev": "devices", "pp": "n_prompt", "tg": "n_gen", "d": "n_depth"}
SCALES = {"M": 1e6, "B": 1e9, "MiB": 2**20, "GiB": 2**30}
ON_HOST = ("no_kv_offload", "n_cpu_moe", "tensor_buft_overrides")
Row = dict[str, str]
Answer = dict[str, float]
_RUN = r"(?:(?:[^$#%>]{0,120}[$#%>] ?)?ollama run (?:--verbose )?|>>> /load )(\w[\w./:-]{0,199})"
_LOADED = r"(\w[\w./:-]{0,199}) [0-9a-f]{12} [\d.]+ [KMGT]?B (\d{1,3})%(?:/\d+%)? (CPU|GPU)"
_STATISTIC = rf"((?:prompt )?eval (?:count|rate)): {NUMBER} token(?:s/s|\(s\))$"
LEAST_ANSWER, LEAST_PROMPT = 16, 256
"""The rate of fewer tokens is mostly that of starting."""


def _number(row: Row, key: str, default: float = 0) -> float:
    found = re.match(rf"(-?{NUMBER}\d*(?:[eE]\+?[01]?\d\b)?) ?(\w*)", row.get(key, ""))
    return float(found[1]) * SCALES.get(found[3], 1) if found else default


def _from_table(cells: Row) -> Row:
    """A row of the table, under the names of the other formats."""
    row = {COLUMNS.get(name, name): text for name, text in cells.items()}
    for word, count in re.findall(r"(pp|tg|d) ?(\d{1,7})", row.get("test", "")):
        row[COLUMNS[word]] = count
    return row if re.match(r"\d+\.\d\d", row["avg_ts"]) else {}


def _format(row: Row) -> str | None:
    text = row["model_type"]
    for words, ending in SIZES.items():
        text = text.replace(words, ending)
    named = map(models.format_named, text.replace("Q2_K_M", "Q2_K").split())
    return next(filter(None, named), None)


def _model(row: Row) -> tuple[Model, str] | None:
    """It and its weights' format. The output names only a family, so the count of parameters tells
    the model."""
    parameters, size = _number(row, "model_n_params"), _number(row, "model_size")
    model = min(models.table(), key=lambda each: abs(each.parameters - parameters))
    weights = models.FORMATS.get(_format(row) or "") or models.nearest_format(model, size)
    has_size = abs(models.weight_bytes(model, weights) - size) <= SAME_SIZE * size
    has_count = abs(model.parameters - parameters) <= SAME_COUNT * parameters
    return (model, weights.name) if has_size and has_count else None


def _why_only_shown(row: Row, layers: int, prompt: int, generated: int) -> str | None:
    """The settings with which a row's rate is not the card's. The output counts as a layer."""
    if not re.search("(?i)CUDA|Vulkan", row.get("backends", "CUDA")):
        return "not on the GPU"
    if 0 <= _number(row, "n_gpu_layers", -1) <= layers:
        return "layers on the CPU"
    if any(row.get(key, "").lower() not in ("", "0", "false", "none") for key in ON_HOST):
        return "partly on the CPU"
    if prompt and generated:
        return "both together"
    step = min(prompt, _number(row, "n_batch", prompt), _number(row, "n_ubatch", prompt))
    return "small batch" if prompt and step < FULL_BATCH else None


def _report(run: Run, row: Row) -> str | None:
    """Returns why the row is not judged, or None."""
    prompt, generated, depth = (int(_number(row, k)) for k in ("n_prompt", "n_gen", "n_depth"))
    if "avg_ts" not in row or "model_type" not in row or not (prompt or generated):
        run.cut()
        return "cut"
    named = [Gpu.of(at, name=name) for at, name in enumerate(row.get("gpu_info", "").split(", "))]
    cards, known = named if row.get("gpu_info") else [*run.listed.values()], _model(row)
    split, used = row.get("split_mode", "layer"), re.findall(r"\d{1,3}", row.get("devices", ""))
    cards = [card for card in cards if not used or str(card.number) in used]
    if split == "none":
        cards = cards[int(_number(row, "main_gpu")) :][:1]
    test = "+".join(f"{word}{n}" for word, n in (("pp", prompt), ("tg", generated)) if n)
    caches = [row.get(key, "f16").lower() for key in ("type_k", "type_v")]
    caches = [name if name in KV_BITS else "f16" for name in caches]
    words = [re.sub(r"[^\w .-]", "", row["model_type"])[:40], test]
    if depth:
        words.append(f"after {depth}")
    if set(caches) != {"f16"}:
        words.append(f"{'/'.join(dict.fromkeys(caches))} cache")
    if aside := _why_only_shown(row, known[0].layers if known else 0, prompt, generated):
        run.show(Gpu.all_of(cards), _number(row, "avg_ts"), "tokens/s", ", ".join([*words, aside]))
        return aside
    work: dict[str, Any] = {"context": depth + max(generated // 2, prompt, 1)}
    work |= {"gpus": len(cards) or None, "kv_bits": sum(KV_BITS[name] for name in caches) / 2}
    work["split"] = split if split == "layer" else None  # the others may be as slow, or faster
    if known:
        work |= {"model": known[0].name, "weights": known[1]}
    else:
        work["weights"] = _format(row)
        run.problem("unlisted_model")
    metric = "decode" if generated else "prefill"
    if "CUDA" not in row.get("backends", "CUDA").upper():
        metric, words = f"vulkan_{metric}", [*words, "Vulkan"]
    run.figure(Gpu.all_of(cards), metric, _number(row, "avg_ts"), ", ".join(words), **work)
    return None


def llama_bench(run: Run) -> Reader:
    """Its JSON objects are flat, and other output may come between them."""
    columns, rest, outcomes = list[str](), "", set[str | None]()
    while line := (yield):
        cells = [cell.strip() for cell in line.text.strip("|").split("|")]
        if line.take(r"\| ?model ?\|.{0,400}t/s|(\w+,){1,9}gpu_info,"):
            columns = cells if "t/s" in cells else line.text.split(",")
        elif line.take(r'[\[\]{}",\d]|.*":' if rest else r'[\[{ ]{0,4}"\w+":'):
            *objects, rest = (rest[-LONGEST_OBJECT:] + line.text).split("}")
            for pairs in (re.findall(_PAIR, text) for text in objects):
                outcomes.add(_report(run, {key: word or number for key, word, number in pairs}))
            rest = rest if re.search('[",{]', rest) else ""
        elif columns and line.take(r"\| ?\w(.* [GM]iB|.*[^|]$)" if "t/s" in columns else '"'):
            cells = cells if "t/s" in columns else next(csv.reader([line.text]))
            row = dict(zip(columns, cells, strict=True)) if len(cells) == len(columns) else {}
            outcomes.add(_report(run, _from_table(row) if "t/s" in row else row))
    if rest:
        run.cut()
    elif "layers on the CPU" in outcomes and None not in outcomes:
        run.problem("layers_on_cpu")


def _of_answer(run: Run, tag: str, answer: Answer, is_first: bool, on_cpu: int | None) -> None:
    """After the first answer, the count of the prompt includes what was cached."""
    prompt, count = answer.get("prompt eval count", 0), answer.get("eval count", LEAST_ANSWER)
    work: dict[str, Any] = {"gpus": len(run.listed) or None}
    work["gpu_layers"] = "all" if on_cpu == 0 else None
    try:
        model = models.find(tag)
        work |= {"model": model.tag or model.name, "weights": models.own_weights(model)}
    except InputError:
        run.problem("unlisted_model")
    phases = {
        "prefill": ("prompt eval rate", prompt, is_first and prompt >= LEAST_PROMPT),
        "decode": ("eval rate", prompt + count // 2, count >= LEAST_ANSWER),
    }
    for metric, (key, context, is_telling) in phases.items():
        on, label = Gpu.all_of(run.listed.values()), f"{tag or 'the model'}, {key}"
        if key in answer and is_telling and not on_cpu:
            run.figure(on, metric, answer[key], label, context=int(context), **work)
        elif key in answer:
            run.show(on, answer[key], "tokens/s", label)


def ollama(run: Run) -> Reader:
    """Only the command and the table of `ollama ps` name the model."""
    tag, answer, on_cpu = "", Answer(), dict[str, int]()
    chat: deque[Line] = deque(maxlen=LONGEST_CHAT)
    answers: list[tuple[str, Answer]] = []
    while line := (yield):
        if line.text.startswith("total duration: "):  # so they were the model's own words
            while chat:
                chat.pop().is_taken = True
        elif line.text.startswith("Error: "):
            chat.clear()
        elif chat or line.text.startswith(">>>") or "ollama run " in line.text:
            chat.append(line)
        if found := line.take(_RUN):
            tag = found[1] if ":" in found[1] else f"{found[1]}:latest"
        elif found := line.take(_LOADED):
            on_cpu[found[1]] = int(found[2]) if found[3] == "CPU" else 0
        elif found := line.take(_STATISTIC):
            answer[found[1]] = float(found[2])
            if found[1] == "eval rate":
                answers.append((tag, answer))
                answer = {}
    for tag, percent in on_cpu.items():
        run.show(Gpu.all_of(run.listed.values()), 100 - percent, "%", f"{tag}, on the GPU")
        if percent:
            run.problem("partly_on_cpu", detail=f"{percent}% of {tag}")
    only = next(iter(on_cpu)) if len(on_cpu) == 1 else ""
    for at, (tag, each) in enumerate(answers):
        is_first = at == 0 or tag != answers[at - 1][0]
        _of_answer(run, tag or only, each, is_first, on_cpu.get(tag or only))
    if answer:
        run.cut()
